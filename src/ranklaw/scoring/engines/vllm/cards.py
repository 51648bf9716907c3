"""Which of a server's models is the one that the user named. Where that is in doubt, none is."""

from pathlib import Path, PurePosixPath

from ranklaw.errors import listing
from ranklaw.scoring.engines.hf.checkpoint import Checkpoint
from ranklaw.scoring.engines.vllm.client import Client
from ranklaw.scoring.engines.vllm.replies import Card, Cards


def find_card(client: Client, checkpoint: Checkpoint, served_name: str | None) -> Card:
    cards = client.ask("/v1/models", Cards).data
    if served_name is None:
        found = [card for card in cards if _is_of(card.root or card.id, checkpoint)]
        if base := checkpoint.base:  # An adapter is another model on another base.
            bases = [card.id for card in cards if _is_of(card.root or card.id, base)]
            found = [card for card in found if card.parent in (None, *bases)]
    else:
        found = [card for card in cards if card.id == served_name]
    if len({card.root for card in found}) != 1:  # One model may go by several names.
        served = [f"{c.root} as {c.id}" if c.root not in (None, c.id) else c.id for c in cards]
        raise client.failure(
            f"serves {listing(served) or 'no model'}, and not clearly "
            f"{served_name or checkpoint.source}",
            "Name the model that it serves. If one of those is this model, say which with "
            "--served-name.",
        )
    card = found[0]
    if card.max_model_len is None:  # An adapter has the limit of its base.
        card.max_model_len = next((c.max_model_len for c in cards if c.id == card.parent), None)
    return card


def _is_of(root: str, checkpoint: Checkpoint) -> bool:
    parts, folder = PurePosixPath(root).parts, checkpoint.folder.resolve()
    if not checkpoint.on_hub:
        # The server may have started in another folder. A lone name, such as "final", says little.
        ends_alike = len(parts) > 1 and folder.parts[-len(parts) :] == parts
        return ends_alike or ("\0" not in root and Path(root).resolve() == folder)
    repository, _, revision = checkpoint.source.lower().partition("@")
    if "snapshots" in parts[-2:-1]:  # A folder in the Hub's cache, named for its commit.
        return parts[-3:] == checkpoint.folder.parts[-3:]
    if revision not in ("", "main"):  # Its list does not tell a revision.
        return False
    is_a_copy = (
        root.startswith(("/", "."))
        and parts[-1:]
        and parts[-1].lower() == repository.rpartition("/")[2]
    )
    return root.lower() == repository or bool(is_a_copy)
