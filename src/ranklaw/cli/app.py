"""The top of the command: its help, its version, and the choice of a question."""

from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from ranklaw.cli.menu import MENU


class _Commands(TyperGroup):
    def resolve_command(self, call: Any, words: list[str]) -> tuple[str | None, Any, list[str]]:
        """The menu's entries only fill the help. The real command is built once it is chosen."""
        name, entry, rest = super().resolve_command(call, words)
        from ranklaw.cli.commands import command_named

        return name, entry and command_named(str(name), str(entry.help)), rest


app = typer.Typer(
    cls=_Commands, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)
for job, summaries in MENU.items():
    for name, summary in summaries.items():
        app.command(name, help=summary, rich_help_panel=job)(lambda: None)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"ranklaw {version('ranklaw')}")
        raise typer.Exit


_VERSION = typer.Option(
    "--version", callback=_print_version, is_eager=True, help="Print the version."
)


@app.callback(epilog="Start with: ranklaw run")
def _main(_: Annotated[bool, _VERSION] = False) -> None:
    """Exact token ranks, scaling laws and forecasts for language models.

    RBP (relative-based probability) is the share of true tokens that a model ranks in its top k.
    """
