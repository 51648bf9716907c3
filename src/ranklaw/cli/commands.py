"""A command for each question, with --json, --require, notes on stderr and no tracebacks."""

import inspect
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from ranklaw.api.reports import REPORT, RUN
from ranklaw.cli.corpora import CORPUS_FLAGS, with_corpora
from ranklaw.cli.study import defaults_from
from ranklaw.conditions import conditions_of
from ranklaw.errors import Note, RanklawError, ScoringError, collected_notes, merged
from ranklaw.options.flags import Flag
from ranklaw.printable import printable
from ranklaw.questions import QUESTIONS
from ranklaw.questions.common.question import Output, Question
from ranklaw.reporting.markdown import inert, markdown
from ranklaw.reporting.terminal import show

COMMANDS = {question.name: question for question in [RUN, *QUESTIONS, REPORT]}

_REQUIREMENT_BROKEN, _INTERRUPTED = 3, 130
_KEYWORD = inspect.Parameter.KEYWORD_ONLY
_OUTPUT = "For any command"
_STUDY_HELP = "A TOML file of Python's keywords. A flag overrides them."

_OUTPUT_FLAGS = [
    Flag("json", bool, "Print one JSON array of records.", default=False),
    Flag("markdown", bool, "Print Markdown, as for a pull request.", default=False),
    Flag("full", bool, "Show every row and column of a long table.", default=False),
    Flag(
        "require",
        list[str] | None,
        "Exit with 3 unless every row meets this, as in 'kl_high<0.02'. Repeatable.",
    ),
]


def flags_of_command(question: Question) -> list[Flag]:
    return question.flags + CORPUS_FLAGS if question.scores else question.flags


def command_named(name: str, summary: str) -> Any:
    question = COMMANDS[name]
    flags = flags_of_command(question)

    def read_study(call: typer.Context, path: Path | None) -> None:
        if path:
            with _guarded(is_slow=False, is_gate=False):
                known = _all_keywords()
                call.default_map = defaults_from(path, flags + _OUTPUT_FLAGS, known)

    def command(call: typer.Context, require: list[str] | None, **typed: Any) -> None:
        with _guarded(question.scores, is_gate=bool(require)) as notes:
            conditions_of(require or ())  # A mistake shows before the work, and not after it.
            form = _form(call, typed)
            keywords = {
                flag.keyword: flag.read(typed[flag.keyword])
                for flag in flags
                if _was_typed(call, flag) and typed[flag.keyword] not in (None, [])
            }
            with redirect_stdout(sys.stderr):  # Other libraries print too.
                output = question.answer(with_corpora(keywords) if question.scores else keywords)
            _print(output, form, typed["full"])
            if failures := _failures(require or [], output, notes):
                say("\n".join(f"failed: {failure}" for failure in failures))
                if form == "markdown":  # A comment must not look like a pass.
                    print(
                        "".join(f"\n**Failed:** {inert(failure)}.\n" for failure in failures),
                        end="",
                    )
                raise typer.Exit(_REQUIREMENT_BROKEN)

    # Typer reads a command's options from its signature and annotations.
    parameters = [
        _parameter(flag) for flag in [*flags, *(replace(f, panel=_OUTPUT) for f in _OUTPUT_FLAGS)]
    ]
    study = typer.Option(
        help=_STUDY_HELP, callback=read_study, is_eager=True, rich_help_panel=_OUTPUT
    )
    parameters += [
        inspect.Parameter(
            "study", _KEYWORD, default=None, annotation=Annotated[Path | None, study]
        ),
        inspect.Parameter("call", _KEYWORD, annotation=typer.Context),
    ]
    vars(command)["__signature__"] = inspect.Signature(parameters)
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    alone = typer.Typer(add_completion=False)
    alone.command(name, help=f"{summary}\n\nExample: ranklaw {name} {question.example}")(command)
    return typer.main.get_command(alone)


def _all_keywords() -> set[str]:
    own = (flag for question in COMMANDS.values() for flag in flags_of_command(question))
    return {flag.keyword for flag in [*own, *_OUTPUT_FLAGS]}


def _form(call: typer.Context, typed: dict[str, Any]) -> str | None:
    """One that was typed overrides a study's."""
    forms = [form for form in ("json", "markdown") if typed[form]]
    origins = {form: getattr(call.get_parameter_source(form), "name", "") for form in forms}
    if len(forms) > len(set(origins.values())):
        raise RanklawError("--json and --markdown exclude each other. Keep one.")
    return min(forms, key=lambda form: origins[form] != "COMMANDLINE", default=None)


def _was_typed(call: typer.Context, flag: Flag) -> bool:
    """Defaults are left to the function."""
    origin = call.get_parameter_source(flag.keyword)
    return origin is not None and origin.name != "DEFAULT"


def _parameter(flag: Flag) -> inspect.Parameter:
    if flag.is_argument:
        details = typer.Argument(help=flag.help)
    else:
        details = typer.Option(flag.spelling, help=flag.help, rich_help_panel=flag.panel)
    annotation = Annotated[flag.type, details]  # type: ignore[name-defined]
    return inspect.Parameter(flag.keyword, _KEYWORD, default=flag.default, annotation=annotation)


def say(message: str) -> None:
    print(printable(message, keep="\n"), file=sys.stderr)


@contextmanager
def _guarded(is_slow: bool, is_gate: bool) -> Iterator[list[str]]:
    def tell(message: str) -> None:
        say(f"note: {message}")

    try:
        with collected_notes(tell if is_slow else None) as notes:
            try:
                yield notes
            finally:
                if not is_slow:
                    for message in merged(notes):
                        tell(message)
        return
    except RanklawError as error:
        say(f"error: {error}")
        if is_gate and (isinstance(error, ScoringError) or _omits(notes)):
            raise typer.Exit(_REQUIREMENT_BROKEN) from None
    except BrokenPipeError:  # The reader, such as `head`, has all that it wants.
        pass
    except OSError as error:
        say(f"error: {error}. Check the path, its permissions and the free disk space.")
    except KeyboardInterrupt:
        say("Interrupted. Finished shards are safe; repeat the command to resume.")
        raise typer.Exit(_INTERRUPTED) from None
    raise typer.Exit(1)


def _print(output: Output, form: str | None, is_full: bool) -> None:
    try:
        if form == "markdown":
            parts = (markdown(part, is_full) for part in output.tables if part)
            print(output.markdown or "\n".join(parts), end="")
        elif form == "json":
            print(json.dumps(output.rows.to_records(), indent=1, allow_nan=False))
        else:
            for part in output.tables:
                show(part, is_full)
        sys.stdout.flush()
    except OSError:
        # Python would try to write the rest at exit, and fail again with a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def _omits(notes: list[str]) -> bool:
    return any(isinstance(message, Note) and message.is_omission for message in notes)


def _failures(conditions: list[str], output: Output, notes: list[str]) -> list[str]:
    if conditions and not output.rows:
        raise RanklawError("--require needs rows to check, and there are none. Drop it.")
    failures = []
    for text, condition in zip(conditions, conditions_of(conditions), strict=True):
        rows = output.gated(condition.key) if output.gated else output.rows
        if broken := rows.breaking(text):
            nulls = len(broken.where(**{condition.key: None}))
            cause = f", {nulls} of them by having no {condition.key}" if nulls else ""
            failures.append(f"{len(broken)} of {len(rows)} rows break {text}{cause}")
    if conditions and _omits(notes):
        failures.append("some measurements are missing or doubtful, so --require cannot hold")
    return failures
