"""The parts of vLLM's replies that are read. Anything of another shape is refused."""

import msgspec


class Card(msgspec.Struct):
    id: str
    root: str | None = None  # The name or the folder that it was loaded from.
    parent: str | None = None  # Of an adapter.
    max_model_len: int | None = None


class Cards(msgspec.Struct):
    data: list[Card]


class Version(msgspec.Struct):
    version: str


class Tokenized(msgspec.Struct):
    tokens: list[int]


class Entry(msgspec.Struct):
    logprob: float
    rank: int
    decoded_token: str | None = None


Position = dict[int, Entry]  # By token id: the true token, and the likeliest ones.


class Choice(msgspec.Struct):
    prompt_logprobs: list[Position | None] | None = None


class Completion(msgspec.Struct):
    choices: list[Choice]
    system_fingerprint: str | None = None  # Its version, and a hash of its configuration.
