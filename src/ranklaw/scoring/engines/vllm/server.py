"""A model as a vLLM server has it: checks that it is ours, and asks it for ranks."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from ranklaw.errors import listing, note
from ranklaw.scoring.engines.vllm.client import Client
from ranklaw.scoring.run.scores import Scores
from ranklaw.scoring.text.tokenizer import Tokenizer
from ranklaw.scoring.text.window import Window

_PROBE = (
    "The committee met on Tuesday to discuss the budget, and after a long debate it agreed that "
    "the new library would open in the spring. Not everyone was pleased, since the old building "
    "had served the town well for many years."
)
_PROBE_TOP = 5
_TIES_TO_MENTION = 0.03
_MOST_PROBE_TOKENS = 64

Position = dict[str, dict[str, Any]]  # By token id: its logprob, rank and text.


class Server:
    def __init__(self, client: Client, source: str, tokenizer: Tokenizer, context: int) -> None:
        self._client, self._source = client, source
        card = self._card()
        self._model, self._limit = card["id"], card.get("max_model_len")
        self.check_room(min(context, _MOST_PROBE_TOKENS))
        version = self._probe(tokenizer, min(context, _MOST_PROBE_TOKENS))
        self.identity = [card["id"], card.get("root"), version]

    def check_room(self, context: int) -> None:
        """It reads the last target too, and must have room to write a token."""
        if self._limit and self._limit < context + 2:
            raise self._client.failure(
                f"takes at most {self._limit} tokens",
                f"Use --context {self._limit - 2} or less, or raise its --max-model-len.",
            )

    def score(self, window: Window) -> Scores:
        # With any list of top tokens, one in that list would get its place there, despite ties.
        positions, _ = self._complete(window.ids.tolist(), top=0)
        own = [positions[place - 1][str(window.ids[place])] for place in window.places]
        scores: Scores = {
            "rank": np.array([entry["rank"] for entry in own]),
            "logprob": np.array([entry["logprob"] for entry in own], np.float32),
        }
        # vLLM writes −9999 for minus infinity.
        if not (
            (scores["logprob"] > -9999) & (scores["logprob"] <= 1e-6) & (scores["rank"] > 0)
        ).all():
            raise self._client.failure(
                "gives impossible ranks or log-probabilities",
                "Check its --logprobs-mode, which must be raw_logprobs, and its --dtype.",
            )
        return scores

    def _card(self) -> dict[str, Any]:
        listed = self._client.ask("/v1/models")
        data = listed.get("data") if isinstance(listed, dict) else None
        cards = [card for card in data or () if isinstance(card, dict) and "id" in card]
        wanted = Path(self._source.partition("@")[0]).name.lower()
        for key in "id", "root":  # The root may be a folder in the Hub's cache.
            for card in cards:
                if wanted in re.split("/|--", str(card.get(key)).lower()):
                    return card
        served = listing([str(card.get("root") or card["id"]) for card in cards]) or "no model"
        raise self._client.failure(
            f"serves {served}, and not {self._source}",
            "Name the model that it serves. LABEL=MODEL stores it under another name.",
        )

    def _probe(self, tokenizer: Tokenizer, length: int) -> Any:
        """Checks its tokens and its ties, and gives its version."""
        ids = tokenizer.whole([_PROBE])[0].ids.tolist()
        body = {"model": self._model, "prompt": _PROBE, "add_special_tokens": False}
        theirs = self._client.ask("/tokenize", body, is_optional=True) or {"tokens": ids}
        is_alike, ids = theirs.get("tokens") == ids, ids[:length]
        if is_alike:
            positions, reply = self._complete(ids, _PROBE_TOP)
            pairs = zip(positions, ids[1:], tokenizer.texts(ids[1:]), strict=True)
            is_alike = all(
                (position[str(token)].get("decoded_token") or text).strip(" ▁Ġ") == text.strip()
                for position, token, text in pairs
            )
        if not is_alike:
            raise self._client.failure(
                f"has other tokens than {self._source}", "Name the model that it serves."
            )
        values = [[entry["logprob"] for entry in position.values()] for position in positions]
        if np.mean([len(set(row)) < len(row) for row in values]) > _TIES_TO_MENTION:
            note(
                "The server rounds its logits to 16 bits, so tokens tie, and ties count against "
                """the model. Start it with --hf-overrides '{"head_dtype": "float32"}'."""
            )
        return reply.get("system_fingerprint")

    def _complete(self, ids: list[int], top: int) -> tuple[list[Position], dict[str, Any]]:
        """What it says of each token but the first, and its whole reply."""
        body = {"model": self._model, "prompt": [ids], "max_tokens": 1, "prompt_logprobs": top}
        reply = self._client.ask("/v1/completions", body)
        try:
            positions = reply["choices"][0]["prompt_logprobs"][1:]
            entries = (at[str(token)] for at, token in zip(positions, ids[1:], strict=True))
            if all(isinstance(entry["rank"], int) and "logprob" in entry for entry in entries):
                return positions, reply
        except (LookupError, TypeError, ValueError):
            pass
        raise self._client.failure(
            "gives no rank for each token of a prompt",
            "Use vLLM. SGLang, TGI and llama-server give none.",
        )
