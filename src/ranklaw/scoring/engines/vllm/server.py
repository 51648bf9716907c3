"""A model as a vLLM server has it: checks that it is ours and stays so, and asks it for ranks."""

from pathlib import PurePosixPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ranklaw.errors import RanklawError
from ranklaw.scoring.engines.vllm.client import Client, RefusedError
from ranklaw.scoring.engines.vllm.replies import (
    Card,
    Cards,
    Completion,
    Position,
    Tokenized,
    Version,
)
from ranklaw.scoring.run.drift import NOISE_IN_16_BITS, is_only_noise
from ranklaw.scoring.run.scores import Scores
from ranklaw.scoring.text.tokenizer import Tokenizer
from ranklaw.scoring.text.window import Window
from ranklaw.store.manifest import Deployment

_PROBE = (
    "The committee met on Tuesday to discuss the budget, and after a long debate it agreed that "
    "the new library would open in the spring. Not everyone was pleased, since the old building "
    "had served the town well for many years."
)
_MOST_PROBE_TOKENS, _MOST_WATCHED_TOKENS = 64, 512
_TOP_SIZES = (20, 5, 1, 0)  # The first is vLLM's default limit, which may have been lowered.
_MINUS_INFINITY = -9999  # As vLLM writes it.


class Server:
    def __init__(
        self, client: Client, card: Card, tokenizer: Tokenizer, vocabulary: int, keep_top: int
    ) -> None:
        self._client, self._card = client, card
        self._vocabulary = vocabulary
        ids = tokenizer.whole([_PROBE])[0].ids.tolist()
        self._probe = ids[: max(4, min(_MOST_PROBE_TOKENS, (card.max_model_len or len(ids)) - 2))]
        self._check_tokens_of_text(ids, tokenizer)
        self.top, positions, self._fingerprint = self._longest_top(keep_top)
        self._check_texts_of_tokens(positions, tokenizer)
        reference = _logprobs(positions, self._probe)
        self._watched = [(self._probe, reference)]
        # A shorter text takes other kernels, and so shows how much this server's rounding can do.
        shorter = self._probe[: len(self._probe) * 3 // 4]
        again = _logprobs(self._complete(shorter, 0), shorter)
        self._noise = max(NOISE_IN_16_BITS, 2 * np.abs(again - reference[: len(again)]).mean())

    def deployment(self) -> Deployment:
        version = self._fingerprint
        if not (version or "").startswith("vllm-"):
            stated = self._client.ask_if_offered("/version", Version)
            version = " ".join(filter(None, [f"vllm-{stated.version}" if stated else "", version]))
        name = PurePosixPath(self._card.id)  # A manifest holds no absolute path.
        served_name = "/".join(name.parts[1:][-2:]) if name.is_absolute() else self._card.id
        return Deployment(*map(self._client.without_key, [version or "unknown", served_name]))

    def check_room(self, context: int) -> None:
        """It reads the last target too, and must have room to write a token."""
        if (limit := self._card.max_model_len) and limit < context + 2:
            raise self._client.failure(
                f"takes at most {limit} tokens",
                f"Use --context {limit - 2} or less, or raise its --max-model-len.",
            )

    def watch(self, window: Window) -> None:
        """Some changes show only on text like the corpus, or far into it."""
        ids = window.ids[:_MOST_WATCHED_TOKENS].tolist()
        if len(ids) > len(self._probe):
            self._watched[1:] = [(ids, _logprobs(self._complete(ids, 0), ids))]

    def check_unchanged(self) -> None:
        """A server may come back with other weights under the same name and configuration."""
        cards = self._client.ask("/v1/models", Cards).data
        if (self._card.id, self._card.root) not in [(card.id, card.root) for card in cards]:
            raise self._changed()
        for ids, before in self._watched:
            if not is_only_noise(_logprobs(self._complete(ids, 0), ids), before, self._noise):
                raise self._changed()

    def score(self, window: Window) -> Scores:
        """A token in the top list has its place there as its rank, which breaks ties fairly."""
        everywhere = self._complete(window.ids.tolist(), self.top)
        positions = [everywhere[place - 1] for place in window.places]
        own = [at[token] for at, token in zip(positions, window.target_ids.tolist(), strict=True)]
        scores: Scores = {
            "rank": np.array([entry.rank for entry in own]),
            "logprob": np.array([entry.logprob for entry in own], np.float32),
        }
        is_possible = (scores["logprob"] > _MINUS_INFINITY) & (scores["logprob"] <= 1e-6)
        is_possible &= (scores["rank"] > 0) & (scores["rank"] <= self._vocabulary)
        if not is_possible.all() or not all(0 <= min(at) <= max(at) < 2**31 for at in positions):
            raise self._client.failure(
                "gives impossible ranks or log-probabilities",
                "Check its --logprobs-mode, which must be raw_logprobs, and its --dtype.",
            )
        return scores | self._of_the_top(positions, scores["logprob"]) if self.top else scores

    def _of_the_top(self, positions: list[Position], logprobs: NDArray[np.float32]) -> Scores:
        if not _have_top(positions, self.top):
            raise self._changed()
        ranked = [sorted(at, key=lambda token: at[token].rank)[: self.top] for at in positions]
        pairs = zip(positions, ranked, strict=True)
        top = np.array([[at[token].logprob for token in own] for at, own in pairs], np.float32)
        equals = (
            np.array([entry.logprob for entry in at.values()], np.float32) for at in positions
        )
        return {
            "top_token_id": np.array([own[0] for own in ranked]),
            "top_logprob": top[:, 0],
            "top_logprobs": top,
            "ties": np.array(
                [(row == own).sum() - 1 for row, own in zip(equals, logprobs, strict=True)]
            ),
        }

    def _longest_top(self, wanted: int) -> tuple[int, list[Position], str | None]:
        """How many top tokens it lists, and its reply to the probe."""
        sizes = [size for size in _TOP_SIZES if size >= wanted] or [wanted]
        for size in sizes:
            try:
                reply = self._ask(self._probe, size)
                break
            except RefusedError:
                if size == sizes[-1] == 0:
                    raise
        else:
            raise self._too_few(wanted)
        positions = self._positions(reply, self._probe)
        size = size if _have_top(positions, size) else 0
        if size < wanted:
            raise self._too_few(wanted)
        return size, positions, reply.system_fingerprint

    def _check_tokens_of_text(self, ids: list[int], tokenizer: Tokenizer) -> None:
        body = {"model": self._card.id, "prompt": _PROBE, "add_special_tokens": False}
        theirs = self._client.ask_if_offered("/tokenize", Tokenized, body)
        if theirs and theirs.tokens != ids:
            raise self._other_tokens(tokenizer)

    def _check_texts_of_tokens(self, positions: list[Position], tokenizer: Tokenizer) -> None:
        targets = self._probe[1:]
        for at, token, text in zip(positions, targets, tokenizer.texts(targets), strict=True):
            if (at[token].decoded_token or text).strip(" ▁Ġ") != text.strip():
                raise self._other_tokens(tokenizer)

    def _complete(self, ids: list[int], top: int) -> list[Position]:
        reply = self._ask(ids, top)
        if reply.system_fingerprint != self._fingerprint:
            raise self._changed()
        return self._positions(reply, ids)

    def _ask(self, ids: list[int], top: int) -> Completion:
        body = {"model": self._card.id, "prompt": [ids], "max_tokens": 1, "prompt_logprobs": top}
        return self._client.ask("/v1/completions", Completion, body)

    def _positions(self, reply: Completion, ids: list[int]) -> list[Position]:
        """What it says of each token but the first."""
        given = reply.choices[0].prompt_logprobs if reply.choices else None
        positions = [
            at for at, token in zip((given or [])[1:], ids[1:], strict=False) if at and token in at
        ]
        if len(given or ()) != len(ids) or len(positions) != len(ids) - 1:
            raise self._client.failure(
                "gives no rank for each token of a prompt",
                "Use vLLM. SGLang, TGI and llama-server give none.",
            )
        return positions

    def _other_tokens(self, tokenizer: Tokenizer) -> RanklawError:
        cause = f"has other tokens than {tokenizer.model_name}"
        return self._client.failure(cause, "Name the model that it serves.")

    def _too_few(self, wanted: int) -> RanklawError:
        cause = f"does not list its top {wanted} tokens"
        return self._client.failure(cause, "Raise its --max-logprobs, or lower --keep-top.")

    def _changed(self) -> RanklawError:
        return self._client.failure(
            "changed while it was being measured, as after a restart with other weights",
            "Nothing since then was stored. Repeat the command.",
        )


def _have_top(positions: list[Position], size: int) -> bool:
    places = set(range(1, size + 1))
    return all(places <= {entry.rank for entry in at.values()} for at in positions)


def _logprobs(positions: list[Position], ids: list[int]) -> NDArray[Any]:
    return np.array([at[token].logprob for at, token in zip(positions, ids[1:], strict=True)])
