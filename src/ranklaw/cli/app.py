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

_JSON = inspect.Parameter(
    "as_json",
    inspect.Parameter.KEYWORD_ONLY,
    default=False,
    annotation=Annotated[bool, typer.Option("--json", help="Print one JSON array of records.")],
)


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


def command(shared: Callable[..., dict[str, Any]] | None = None) -> Callable[[Command], Command]:
    """Add a command. It also takes the options of `shared`, and gets its result as keywords."""

    def register(function: Command) -> Command:
        own = [
            p for p in inspect.signature(function).parameters.values() if p.kind != p.VAR_KEYWORD
        ]
        borrowed = inspect.signature(shared).parameters if shared else {}

        def call(as_json: bool, **given: Any) -> None:
            def compute() -> list[Results[Any]]:
                keywords = shared(**{name: given.pop(name) for name in borrowed}) if shared else {}
                return function(**given, **keywords)

            _print(_guarded(compute), as_json)

        parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (*own, *borrowed.values(), _JSON)]
        call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        call.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        app.command(function.__name__.rstrip("_"), help=function.__doc__)(call)
        return function

    return register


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
