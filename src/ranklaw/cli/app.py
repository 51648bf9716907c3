"""What all commands share: --json, --require, notes on stderr, and errors without tracebacks."""

import inspect
import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Annotated, Any

import typer

from ranklaw.conditions import Condition
from ranklaw.errors import RanklawError, collected_notes, merged
from ranklaw.printable import printable

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

MEASURE, LAW, PLAN = "Measure", "Test the law", "Plan a training run"
SERVE, TASK = "Choose what to serve", "Study a task"
_JOBS = [MEASURE, LAW, PLAN, SERVE, TASK]
_REQUIREMENT_BROKEN, _INTERRUPTED = 3, 130

# A command returns its `Results`, then any more that only a person at a terminal is shown.
Output = list[Any]
Command = Callable[..., Output]
Options = Callable[..., dict[str, Any]]


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"ranklaw {version('ranklaw')}")
        raise typer.Exit


@app.callback(epilog="Start with: ranklaw run")
def _main(
    _: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """Exact token ranks, scaling laws and forecasts for language models.

    RBP (relative-based probability) is the share of true tokens that a model ranks in its top k.
    """


def command(
    job: str, example: str, *shared: Options, is_slow: bool = False
) -> Callable[[Command], Command]:
    """Add a command. It also takes the options of `shared`, and gets their results as keywords.

    A slow command gives its notes as they come, and the others after their answer.
    """

    def register(function: Command) -> Command:
        def call(as_json: bool, require: list[str] | None, **given: Any) -> None:
            with _guarded(is_slow):
                for text in require or ():
                    Condition.parse(text)
                with redirect_stdout(sys.stderr):  # Other libraries print too.
                    keywords: dict[str, Any] = {}
                    for options in shared:
                        keywords |= options(
                            **{p.name: given.pop(p.name) for p in _parameters(options)}
                        )
                    results = function(**given, **keywords)
                _print(results, as_json)
                _enforce(require or [], results)

        parts: list[Callable[..., Any]] = [function, *shared, _output_options]
        _declare(call, [parameter for part in parts for parameter in _parameters(part)])
        name = function.__name__
        text = f"{function.__doc__}\n\nExample: ranklaw {name} {example}"
        app.command(name, help=text, rich_help_panel=job)(call)
        app.registered_commands.sort(key=lambda info: _JOBS.index(str(info.rich_help_panel)))
        return function

    return register


def _output_options(
    as_json: Annotated[
        bool, typer.Option("--json", help="Print one JSON array of records.")
    ] = False,
    require: Annotated[
        list[str] | None,
        typer.Option(
            help="Exit with 3 unless every row meets this, as in 'kl_high<0.02'. Repeatable."
        ),
    ] = None,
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


def numbers(text: str | None, option: str, kind: type = int) -> Any:
    """A list such as 1,10,100, or None for an option that was not given."""
    try:
        return None if text is None else [kind(part) for part in text.split(",")]
    except ValueError:
        kinds, example = ("whole numbers", "1,10,100") if kind is int else ("numbers", "0.9,0.95")
        raise RanklawError(
            f"{option} {text} is not a list of {kinds}. Write it as {example}."
        ) from None


@contextmanager
def _guarded(is_slow: bool) -> Iterator[None]:
    def tell(message: str) -> None:
        say(f"note: {message}")

    try:
        with collected_notes(tell if is_slow else None) as notes:
            try:
                yield
            finally:
                for message in [] if is_slow else merged(notes):
                    tell(message)
        return
    except RanklawError as error:
        say(f"error: {error}")
    except BrokenPipeError:  # The reader, such as `head`, has all that it wants.
        pass
    except OSError as error:
        say(f"error: {error}. Check the path, its permissions and the free disk space.")
    except KeyboardInterrupt:
        say("Interrupted. Finished shards are safe; repeat the command to resume.")
        raise typer.Exit(_INTERRUPTED) from None
    raise typer.Exit(1)


def _print(results: Output, as_json: bool) -> None:
    from ranklaw.reporting.terminal import show

    try:
        if as_json:
            print(json.dumps(results[0].to_records() if results else [], indent=1, allow_nan=False))
        else:
            for part in results:
                show(part)
        sys.stdout.flush()
    except OSError:
        # Python would try to write the rest at exit, and fail again with a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def _enforce(conditions: list[str], results: Output) -> None:
    if conditions and not (results and results[0]):
        raise RanklawError("--require needs rows to check, and there are none. Drop it.")
    broken = {text: len(results[0].breaking(text)) for text in conditions}
    for text in filter(broken.get, broken):
        say(f"failed: {broken[text]} of {len(results[0])} rows break {text}")
    if any(broken.values()):
        raise typer.Exit(_REQUIREMENT_BROKEN)
