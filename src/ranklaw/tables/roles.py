"""The roles that a table's columns play, and which column plays each."""

import re
from collections.abc import Collection, Iterable

from ranklaw.errors import RanklawError
from ranklaw.files.header import plain_name, words_of
from ranklaw.options.reading import Reading
from ranklaw.traits import PROGRESS_AXES, SIZE_AXES, SWEPT

RESULTS = ("rbp", "neg_log_rbp", "cross_entropy", "bits_per_byte", "accuracy", "accuracy_norm")
MEASURES = (*RESULTS, "mu", "sigma")
AXES = (*SIZE_AXES, *PROGRESS_AXES, "compute")
NAMES = ("model", "family", "corpus")
LABELS = (*NAMES, "id", "revision", "status")  # These stay text, whatever they look like.
ROLES = (*AXES, *LABELS, *SWEPT, "seed", "max_steps", "k", "chance", "examples", *MEASURES)

# Columns of ranklaw's own. Each row has the first two: where it stands, and its file's run.
PLACE, FILE = "@place", "@file"
RUN, RUN_NAME = "@run", "@run name"
EVALUATED = "@evaluated"  # The model that an evaluation loaded, whose name tells its family.
PROTOCOL = "@protocol "  # Results that differ in a column that begins so are of different corpora.

LOGGED_RATE = "@rate"  # The learning rate at each step, where `learning_rate` may be the peak.
ACCUMULATION = "gradient_accumulation"
FAILURE_FLAGS, SUCCESS_FLAGS = ("failed", "crashed", "diverged"), ("finished", "completed")

# What trackers call a role. The trainer's step comes first, since it survives a resume.
_OTHER_NAMES = {
    "model": ("run", "run_name", "name", "tags.mlflow.runName", "dir_name", "run_id", "run_uuid"),
    "id": ("run_id", "run_uuid", "run", "run_name", "name"),
    "max_steps": ("total_steps", "num_training_steps", "max_iters"),
    "step": ("global_step", "train/global_step", "trainer/global_step", "_step", "iter", "epoch"),
    "seed": ("random_seed",),
    "training_tokens": ("num_input_tokens_seen", "train/num_input_tokens_seen"),
    "compute": ("flops", "training_flops"),
}
# Roles with too many spellings to list: the ends of their headers, the best first. The peak rate
# and the whole batch come before the others, which may be the last rate or one device's share.
_RATE, _BATCH = r"(lr|learning_rate)(_group0)?", r"(batch(_size)?(_in_tokens|_tokens)?|bsz|bs)"
_ENDINGS = {
    "learning_rate": [
        rf"(peak|max|base|init|initial)_{_RATE}|{_RATE}_(peak|max)",
        rf"^((optim|optimizer|training|trainer|args)_)?{_RATE}",
        rf"^train_{_RATE}",
    ],
    "batch_size": [
        rf"(global|total|effective)_(train_)?{_BATCH}",
        rf"^((data|train|training|trainer|args)_)?{_BATCH}",
        rf"(per_device|per_gpu|micro|device)_(train_)?{_BATCH}",
    ],
    "active_params": [r"(active|activated)_param(s|eters)|param(s|eters)_active"],
    "status": [r"^((run|job|trial|task)_)?(state|status)"],
    ACCUMULATION: [r"grad(ient)?_accum(ulation)?(_steps)?"],
}
_SECTION = re.compile(r"(metrics|params|config|summary|hparams)[./]")  # Before a tracker's header.
# Words by which to suggest a column. No result is ever read on the strength of them.
_HINTS = {
    "params": "param size",
    "total_params": "param size",
    "training_tokens": "token total",
    "cross_entropy": "loss entropy nll value",
    "bits_per_byte": "bpb bits",
    "accuracy": "acc match",
    "accuracy_norm": "norm acc",
}
# Columns that say who ran something, when or where, and nothing of how it was trained.
_BOOKKEEPING = {
    "id", "uuid", "uri", "url", "note", "notes", "mlflow",
    "comment", "comments", "description", "user", "owner", "author", "host", "hostname",
    "node", "machine", "gpu", "cluster", "job", "commit", "hash", "seed", "trial", "repeat",
    "repetition", "replicate", "replica", "rep", "index", "unnamed", "date", "day",
    "timestamp", "created", "updated", "started", "finished", "runtime", "duration", "elapsed",
    "seconds", "hours", "metrics", "summary",
}  # fmt: skip


class Roles:
    """Knows --column, and so which of a file's many columns are worth keeping."""

    def __init__(self, expected: Collection[str], reading: Reading) -> None:
        self.chosen = dict(reading.columns)
        self.known = list(dict.fromkeys([*expected, *ROLES]))
        if name := min(self.chosen.keys() - set(self.known), default=None):
            raise RanklawError(
                f"--column {name}=... names no role. Put one of these first: "
                f"{', '.join(self.known)}."
            )
        self.patterns = {
            role: re.compile("(.*)".join(map(re.escape, header.split("*"))), re.IGNORECASE)
            for role, header in self.chosen.items()
            if "*" in header
        }
        self.filtered = [condition.key for condition in reading.conditions]
        names = [name for role in self.known for name in self._names(role)]
        self._needed = {plain_name(name) for name in [*names, *self.filtered, *SUCCESS_FLAGS]}

    def needs(self, header: str) -> bool:
        """A history may have a hundred columns, and a million rows."""
        if header.startswith("@") or _spellings(header) & self._needed or may_be_setting(header):
            return True
        if any(_by_ending(role, [header]) for role in _ENDINGS):
            return True
        return any(pattern.fullmatch(header) for pattern in self.patterns.values())

    def headers_of(self, role: str, headers: Collection[str]) -> list[str]:
        """Those that could play it, the best first."""
        names = map(plain_name, self._names(role))
        found = (h for name in names for h in sorted(headers, key=len) if name in _spellings(h))
        if role in _ENDINGS and role not in self.chosen:
            return _by_ending(role, headers)
        return list(dict.fromkeys(found))

    def _names(self, role: str) -> list[str]:
        return [self.chosen[role]] if role in self.chosen else [role, *_OTHER_NAMES.get(role, ())]


def _by_ending(role: str, headers: Iterable[str]) -> list[str]:
    plain = {
        re.sub(r"\W+", "_", plain_name(_SECTION.sub("", h))): h
        for h in sorted(headers, key=len, reverse=True)
    }
    own_name = [] if role in SWEPT else [f"^{role}"]  # A plain learning_rate may be the last one.
    endings = [rf"(^|_)({ending})$" for ending in [*own_name, *_ENDINGS[role]]]
    found = (
        h for ending in endings for name, h in reversed(plain.items()) if re.search(ending, name)
    )
    return list(dict.fromkeys(found))


def may_be_setting(header: str) -> bool:
    """Trackers put what they measure under a section, as in train/loss."""
    is_measured = "/" in _SECTION.sub("", header) or header.startswith(("@", "_"))
    is_a_time = header.lower().endswith(("time", "_at"))
    return not (is_measured or is_a_time) and _BOOKKEEPING.isdisjoint(words_of(header))


def likeliest(role: str, headers: Iterable[str]) -> list[str]:
    """The headers that sound like the role, best first."""
    words = _HINTS.get(role, role).lower().split()

    def merit(header: str) -> int:
        return sum(word in header.lower() for word in words)

    def is_held_out(header: str) -> bool:
        return "val" in header.lower().replace("value", "")

    return sorted(filter(merit, headers), key=lambda h: (merit(h), is_held_out(h)), reverse=True)


def _spellings(header: str) -> set[str]:
    section = _SECTION.match(header)
    return {plain_name(header), plain_name(header[section.end() if section else 0 :])}
