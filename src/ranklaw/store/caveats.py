"""What a user must know of a measurement, when it is made and whenever it is read."""

from ranklaw.errors import note
from ranklaw.store.manifest import Manifest

_MOST_UNKNOWN = 0.001


def has_bits_per_byte(manifest: Manifest) -> bool:
    """One cheap token can stand for any amount of text that the tokenizer does not know."""
    return manifest.corpus.unknown_share <= _MOST_UNKNOWN


def has_split_examples(manifest: Manifest) -> bool:
    """Whether some answers were scored in a window that had lost most of their prompt."""
    corpus, windows = manifest.corpus, sum(shard.windows for shard in manifest.shards)
    is_old_task = corpus.is_task and corpus.cut_prompts is None
    return is_old_task and windows > corpus.documents - corpus.skipped


def note_caveats(manifest: Manifest) -> None:
    corpus = manifest.corpus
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
    if has_split_examples(manifest):
        note(
            f"{corpus.name}: an earlier release split examples that exceed the context, so their "
            "answers saw little of the prompt. Repeat the command that scored it.",
            about=corpus.name,
        )
    if corpus.unknown_share:
        outcome = "is a little low" if has_bits_per_byte(manifest) else "is null"
        note(
            f"{corpus.name}: {corpus.unknown_share:.2%} of the text is unknown to the tokenizer, "
            f"which flatters the model. Bits per byte {outcome}.",
            about=corpus.name,
        )
