"""The command. It parses, calls the library and prints."""

from ranklaw.cli import scoring, analysing  # isort: skip  # noqa: F401  They add the commands.
from ranklaw.cli.app import app
from ranklaw.host import prepare_process


def main() -> None:
    prepare_process()
    # Globs are ours to expand, on Windows too.
    app(prog_name="ranklaw", windows_expand_args=False)
