"""The command. It parses, calls the library and prints."""

from ranklaw.cli import scoring, analysing  # isort: skip  # noqa: F401  They add the commands.
from ranklaw.cli.app import app


def main() -> None:
    app(prog_name="ranklaw")
