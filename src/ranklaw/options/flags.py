"""An option as a Python keyword and as a flag of the command."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields, replace
from typing import Any, get_args, get_origin

from ranklaw.errors import RanklawError

REQUIRED = inspect.Parameter.empty


@dataclass(frozen=True)
class Flag:
    keyword: str
    type: Any  # Of the value as it is typed.
    help: str
    name: str = ""  # Where it is not the keyword with two dashes.
    parse: Callable[[Any], Any] | None = None  # Its ValueError says how to write the value.
    is_argument: bool = False
    panel: str | None = None  # Its heading in --help. Those without one come first.
    default: Any = None  # As it would be typed.
    # Whether a study's value is meant for it, where another command has a keyword of that name.
    suits: Callable[[object], bool] = lambda _: True

    @property
    def spelling(self) -> str:
        return self.name or "--" + self.keyword.replace("_", "-")

    @property
    def is_repeatable(self) -> bool:
        return any(get_origin(kind) is list for kind in (self.type, *get_args(self.type)))

    def with_default(self, value: Any) -> "Flag":
        """From the keyword's default in Python."""
        if value == () or (self.is_repeatable and value is not REQUIRED):
            return replace(self, default=None)
        typed = ",".join(map(str, value)) if isinstance(value, tuple) else value
        return replace(self, default=typed)

    def read(self, typed: Any) -> Any:
        try:
            return self.parse(typed) if self.parse else typed
        except ValueError as error:
            raise RanklawError(f"{self.spelling} {typed} {error}.") from None

    def typed(self, value: Any) -> Any:
        """This value of the keyword as it would be typed: a text, several, or a switch."""
        if self.type is bool:
            return value
        if isinstance(value, dict):
            value = [f"{key}={item}" for key, item in value.items()]
        items = list(map(str, value if isinstance(value, list | tuple) else [value]))
        return items if self.is_repeatable else ",".join(items)

    def words(self, value: Any) -> list[str]:
        """What to type for this value of the keyword."""
        if value is None or value is False:
            return []
        if self.is_argument:
            return [str(value)]
        if value is True:
            return [self.spelling]
        texts = self.typed(value) if self.is_repeatable else [self.typed(value)]
        return [
            word for text in texts if text != str(self.default) for word in (self.spelling, text)
        ]


def option(default: Any, help: str, **flag: Any) -> Any:
    """A dataclass field that is a flag too. `type` is that of the typed value, where it differs."""
    return field(default=default, metadata={"help": help, **flag})


def flags_of(options: Any, panel: str | None = None) -> list[Flag]:
    flags = []
    for part in fields(options):
        if part.metadata:
            details = {"panel": panel, "type": part.type, **part.metadata}
            flags.append(Flag(part.name, **details).with_default(part.default))
    return flags


def check_choice(name: str, value: object, choices: Any) -> None:
    """`choices` is a Literal. The command checks these itself, and Python does not."""
    if value is not None and value not in get_args(choices):
        raise RanklawError(f"{name} cannot be {value!r}. Use {' or '.join(get_args(choices))}.")


def counts(text: str) -> list[int]:
    try:
        return [int(part) for part in text.split(",")]
    except ValueError:
        raise ValueError("is not a list of whole numbers. Write it as 1,10,100") from None


def shares(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise ValueError("is not a list of numbers. Write it as 0.9,0.95") from None


def pairs(texts: Iterable[str]) -> dict[str, str]:
    if any("=" not in text for text in texts):
        raise ValueError("has no =. Write it as params=HEADER")
    return dict(text.split("=", 1) for text in texts)


def unescaped(text: str) -> str:
    return text.replace(r"\n", "\n").replace(r"\t", "\t")
