"""What all commands share: --json, notes on stderr, and errors without tracebacks."""

import inspect
import io
import json
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from importlib.metadata import version
from typing import Annotated, Any

import typer

from ranklaw.analysis.results import Results
from ranklaw.errors import RanklawError, collected_notes
from ranklaw.printable import printable
from ranklaw.reporting.terminal import show

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

# A command returns its results, then any more that only a person at a terminal is shown.
Command = Callable[..., list[Results[Any]]]
Options = Callable[..., dict[str, Any]]


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"ranklaw {version('ranklaw')}")
        raise typer.Exit


@app.callback()
def _main(
    _: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """Exact token ranks, rank-based scaling laws and forecasts for language models."""


def command(*shared: Options) -> Callable[[Command], Command]:
    """Add a command. It also takes the options of `shared`, and gets their results as keywords."""

    def register(function: Command) -> Command:
        shared_parameters = [parameter for options in shared for parameter in _parameters(options)]

        def compute(given: dict[str, Any]) -> list[Results[Any]]:
            keywords = {}
            for options in shared:
                keywords |= options(**{p.name: given.pop(p.name) for p in _parameters(options)})
            return function(**given, **keywords)

        def call(as_json: bool, **given: Any) -> None:
            _print(_guarded(lambda: compute(given)), as_json)

        _declare(call, [*_parameters(function), *shared_parameters, *_parameters(_output_options)])
        app.command(function.__name__, help=function.__doc__)(call)
        return function

    return register


def _output_options(
    as_json: Annotated[
        bool, typer.Option("--json", help="Print one JSON array of records.")
    ] = False,
) -> None:
    """Every command has these."""


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    """As keywords, which may stand in any order whether or not they have defaults."""
    declared = inspect.signature(function).parameters.values()
    return [p.replace(kind=p.KEYWORD_ONLY) for p in declared if p.kind != p.VAR_KEYWORD]


def _declare(function: Any, parameters: list[inspect.Parameter]) -> None:
    """Typer reads a command's options from its signature and annotations."""
    function.__signature__ = inspect.Signature(parameters)
    function.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}


def say(message: str) -> None:
    print(printable(message, keep="\n"), file=sys.stderr)


def numbers(text: str | None, option: str) -> Any:
    """A list such as 1,10,100, or None for an option that was not given."""
    try:
        return None if text is None else [int(part) for part in text.split(",")]
    except ValueError:
        raise RanklawError(
            f"{option} {text} is not a list of whole numbers. Write it as 1,10,100."
        ) from None


def _guarded(compute: Callable[[], list[Results[Any]]]) -> list[Results[Any]]:
    try:
        # Other libraries print too, and stdout is for results alone.
        with collected_notes(lambda message: say(f"note: {message}")), redirect_stdout(sys.stderr):
            return compute()
    except RanklawError as error:
        say(f"error: {error}")
    except OSError as error:
        say(f"error: {error}. Check the path, its permissions and the free disk space.")
    except KeyboardInterrupt:
        say("Interrupted. Finished shards are safe; repeat the command to resume.")
        raise typer.Exit(130) from None
    raise typer.Exit(1)


def _print(results: list[Results[Any]], as_json: bool) -> None:
    if as_json:
        print(json.dumps(results[0].to_records() if results else [], indent=1, allow_nan=False))
        return
    if isinstance(sys.stdout, io.TextIOWrapper):  # Some consoles have no α.
        sys.stdout.reconfigure(errors="backslashreplace")
    for part in results:
        show(part)
