"""The public interface may grow, but nothing in it may change. Run this file to add to the list."""

import dataclasses
import inspect
from pathlib import Path

import typer

import ranklaw
from ranklaw.cli import app

PINNED = Path(__file__).with_name("data") / "interface.txt"


def interface():
    for name in ranklaw.__all__:
        thing = getattr(ranklaw, name)
        yield name
        if inspect.isfunction(thing) or thing is ranklaw.Corpus:
            yield from arguments(name, thing)
        elif dataclasses.is_dataclass(thing):
            yield from (f"{name}.{field.name}" for field in dataclasses.fields(thing))
        else:
            yield from (f"{name}.{member}" for member in vars(thing) if member[0] != "_")
    for name, command in typer.main.get_command(app).commands.items():
        for parameter in command.params:
            yield f"ranklaw {name} {parameter.opts[0]} = {parameter.default}"


def arguments(name, function):
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        kind = place if parameter.kind == parameter.POSITIONAL_OR_KEYWORD else "keyword"
        default = "" if parameter.default is parameter.empty else f" = {parameter.default!r}"
        yield f"{name}({kind}: {parameter.name}{default})"


def test_the_interface_is_the_pinned_one():
    pinned, current = set(PINNED.read_text().splitlines()), set(interface())
    assert not pinned - current, "released programs rely on these"
    assert not current - pinned, "review these, then pin them by running this file"


if __name__ == "__main__":
    lines = [*PINNED.read_text().splitlines(), *interface()]
    PINNED.write_text("\n".join(sorted(set(lines))) + "\n")
