"""What a user must know of a measurement, when it is made and whenever it is read."""

from ranklaw.errors import note
from ranklaw.store.manifest import Manifest

_MOST_UNKNOWN = 0.001
_NEVER_LEAKED = {"gpt2", "gpt_neox", "llama", "opt", "qwen2", "qwen3"}


def has_bits_per_byte(manifest: Manifest) -> bool:
    """One cheap token can stand for any amount of text that the tokenizer does not know."""
    return manifest.corpus.unknown_share <= _MOST_UNKNOWN


def has_split_examples(manifest: Manifest) -> bool:
    """Whether some answers were scored in a window that had lost most of their prompt."""
    corpus, windows = manifest.corpus, sum(shard.windows for shard in manifest.shards)
    is_old_task = corpus.is_task and corpus.cut_prompts is None
    return is_old_task and windows > corpus.documents - corpus.skipped


def could_have_leaked(manifest: Manifest) -> bool:
    is_shared = manifest.corpus.is_task and not manifest.settings.plain
    is_prone = manifest.model.architecture not in _NEVER_LEAKED
    return manifest.scoring_version == 2 and is_shared and is_prone


def has_mistaken_divergence(manifest: Manifest) -> bool:
    has_other_rows = manifest.base and manifest.base.vocab_size != manifest.model.vocab_size
    return manifest.scoring_version == 2 and bool(has_other_rows)


def doubt(manifest: Manifest) -> str | None:
    """Why an earlier release may have got this measurement wrong."""
    model = manifest.model
    if could_have_leaked(manifest):
        return "could let one choice leak into the next in this architecture"
    if has_mistaken_divergence(manifest):
        return "mistook divergence between heads of different sizes"
    if has_split_examples(manifest):
        return "split long examples, so that their answers saw little of the prompt"
    is_delicate = model.quantization or model.source == "memory"
    if manifest.scoring_version == 1 and (is_delicate or manifest.settings.dtype != "float32"):
        return "could round or misload such a model"
    return None


def note_caveats(manifest: Manifest) -> None:
    corpus = manifest.corpus
    if reason := doubt(manifest):
        subject = f"{manifest.model.name} on {corpus.name}"
        note(
            f"{subject} is doubtful, since an earlier release {reason}. Repeat the command that "
            "scored it.",
            about=subject,
            is_omission=True,
        )
    if corpus.task_versions and not corpus.grading:
        note(
            f"{corpus.name}: an earlier release scored it without the task's own metrics, so any "
            "accuracy is plain, and every example weighs the same.",
            about=corpus.name,
        )
    if corpus.cut_prompts:
        note(
            f"{corpus.name}: {corpus.cut_prompts} example(s) exceed the context of "
            f"{manifest.settings.context} tokens, and were cut from the left.",
            about=corpus.name,
        )
    if corpus.unrendered:
        lost = dict(corpus.unrendered)
        turns = lost.pop("whole turns", 0)
        amounts = ", ".join(f"{count:,} characters of {kind}" for kind, count in lost.items())
        rest = f" {turns:,} assistant turn(s) are empty for it, and do not count." if turns else ""
        note(
            f"{corpus.name}: the chat template of {manifest.model.name} leaves out "
            f"{amounts or 'some text'}, so the model never reads that.{rest}",
            about=manifest.model.name,
        )
    if corpus.unknown_share:
        outcome = "is a little low" if has_bits_per_byte(manifest) else "is null"
        note(
            f"{corpus.name}: {corpus.unknown_share:.2%} of the text is unknown to the tokenizer, "
            f"which flatters the model. Bits per byte {outcome}.",
            about=corpus.name,
        )
