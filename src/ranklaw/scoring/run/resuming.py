"""Brings one measurement to completion, scoring only what the store lacks."""

import secrets
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import replace
from itertools import chain, count
from pathlib import Path

from ranklaw.errors import note
from ranklaw.scoring.run.drift import FLOAT32_NOISE, NOISE_IN_16_BITS, is_only_noise
from ranklaw.scoring.run.job import Job
from ranklaw.scoring.run.plan import count_windows, plan_shards, reusable_part, window_ranges
from ranklaw.scoring.run.replies import replies_of
from ranklaw.scoring.run.scored_shards import ScoredShard, scored_shards
from ranklaw.scoring.run.scores import ScoreShards
from ranklaw.store import Manifest, Measurement, shards, writing
from ranklaw.store.caveats import note_caveats
from ranklaw.store.listing import readable_measurements
from ranklaw.store.manifest import DamagedError

_TIES_TO_MENTION = 0.01

Advance = Callable[[int, bool], None]  # Hears of tokens that are done, and if they were reused.


def measure(
    job: Job,
    store: Path,
    score_shards: ScoreShards | None,
    advance: Advance = lambda tokens, reused: None,
    early: Iterable[ScoredShard] = (),
) -> Measurement:
    """`score_shards` is called only if shards are missing. Without it, they stay missing.

    `early` has the first shards, if they were scored while the text was being tokenised.
    """
    stored = readable_measurements(store)
    job.check_ids()
    wanted = job.manifest([other.manifest.corpus for other in stored])

    def fits(other: Measurement) -> bool:
        theirs, ours = set(other.manifest.columns), set(wanted.columns)
        is_known = theirs == ours if job.refresh else theirs <= ours
        is_usable = is_known and not job.rejects(other.manifest)
        if job.is_server and other.folder != job.extends:
            # To ask a server again is to ask how it does now.
            is_usable &= not (job.refresh or other.is_finished())
            is_usable &= other.manifest.folder_name == wanted.folder_name
        return is_usable and bool(reusable_part(job, other.manifest.shards[:1]))

    def is_trusted(other: Measurement) -> bool:
        return other.folder == job.extends or job.trusts(other.manifest)

    candidates, confirmed = list(filter(fits, stored)), set()
    if score_shards and not any(map(is_trusted, candidates)):
        confirmed = {other.folder for other in candidates if _holds_up(other, job, score_shards)}

    def can_supply(other: Measurement) -> bool:
        return fits(other) and (is_trusted(other) or other.folder in confirmed)

    folder = _choose_folder(store, wanted, stored, can_supply, job.is_server)
    with writing.locked(folder):
        donors = list(filter(can_supply, readable_measurements(store)))
        # Its own plan comes first, to win ties: a resumed run must keep its shard boundaries.
        donors.sort(key=lambda other: other.folder != folder)
        manifest = _following(job, wanted, donors)
        note_caveats(manifest)
        measurement = writing.begin(folder, manifest, donors)
        if job.extends and job.extends != folder:
            writing.remove(job.extends)
        missing = measurement.missing_shards()
        advance(manifest.tokens - sum(manifest.shards[index].tokens for index in missing), True)
        if missing and score_shards:
            _score_missing(job, measurement, score_shards, advance, early)
        if job.sample.grader and not measurement.missing_shards():
            writing.write_grades(measurement, job.sample.grader.grade(replies_of(measurement)))
    return measurement


def _holds_up(stored: Measurement, job: Job, score_shards: ScoreShards) -> bool:
    """Whether today's code gives what the first shard holds, but for rounding."""
    first = stored.manifest.shards[0]
    names = [name for name in ("logprob", "ties") if name in job.scores]
    try:
        theirs = shards.read(stored.shard_paths()[0], first, names)
    except (KeyError, DamagedError):
        return False
    (ours,) = score_shards([job.windows.load(range(first.windows))])
    more_ties = 0.0
    if "ties" in names and not job.is_server:
        more_ties = (theirs["ties"].to_numpy() > 0).mean() - (ours["ties"] > 0).mean()
    noise = FLOAT32_NOISE if job.settings.dtype == "float32" else NOISE_IN_16_BITS
    is_alike = is_only_noise(ours["logprob"], theirs["logprob"].to_numpy(), noise)
    if is_alike and more_ties <= _TIES_TO_MENTION:
        return True
    cause = "The server" if job.is_server else "An earlier release"
    note(f"{cause} gave other numbers for {stored}, so it is scored anew.")
    return False


def _choose_folder(
    store: Path,
    wanted: Manifest,
    stored: list[Measurement],
    can_supply: Callable[[Measurement], bool],
    is_server: bool,
) -> Path:
    """The folder that this measurement has already, or else one that no other holds."""
    for other in sorted(stored, key=lambda other: other.manifest.requested, reverse=True):
        if other.manifest.folder_name == wanted.folder_name and can_supply(other):
            return other.folder
    if is_server:
        # Two askings are never the same measurement, so stores that are copied together keep both.
        return store / f"{wanted.folder_name}-{secrets.token_hex(3)}"
    taken = {other.folder.name for other in stored}
    names = chain([wanted.folder_name], (f"{wanted.folder_name}-{n}" for n in count(2)))
    return store / next(name for name in names if name not in taken)


def _following(job: Job, wanted: Manifest, donors: list[Measurement]) -> Manifest:
    """Take the plan and the columns of the donor that fits furthest, so that its shards serve."""
    if not donors:
        return replace(wanted, shards=plan_shards(job, []))
    offers = [reusable_part(job, donor.manifest.shards) for donor in donors]
    reused = max(offers, key=count_windows)
    donor = donors[offers.index(reused)]
    plan = plan_shards(job, reused)
    scored_it_all = donor.manifest.shards == plan and not donor.missing_shards()
    versions = donor.manifest.versions if scored_it_all else wanted.versions
    return replace(wanted, shards=plan, columns=donor.manifest.columns, versions=versions)


def _score_missing(
    job: Job,
    measurement: Measurement,
    score_shards: ScoreShards,
    advance: Advance,
    early: Iterable[ScoredShard],
) -> None:
    manifest, missing = measurement.manifest, measurement.missing_shards()
    tied = tokens = 0

    def write(index: int, shard: ScoredShard) -> None:
        nonlocal tied, tokens
        writing.write_shard(measurement, index, shard.content)
        tied, tokens = tied + shard.tied, tokens + shard.tokens
        advance(shard.tokens, False)

    # A donor may have brought another plan or other columns.
    for index, (shard, planned) in enumerate(zip(early, manifest.shards, strict=False)):
        if index in missing and shard.key == planned.key and manifest.columns == job.columns:
            write(index, shard)
    if missing := measurement.missing_shards():
        parts = window_ranges(manifest.shards)
        scored = scored_shards(job, [parts[i] for i in missing], manifest.columns, score_shards)
        with closing(scored):
            for index, shard in zip(missing, scored, strict=True):
                write(index, shard)
    if tied > _TIES_TO_MENTION * tokens and not job.breaks_ties:
        note(
            f"{measurement}: {tied / tokens:.0%} of true tokens tie with other tokens, and ties "
            "count against the model. Its output head may be untrained or coarsely rounded."
        )
