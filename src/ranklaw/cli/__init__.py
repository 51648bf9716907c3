"""The command. It parses, calls the library and prints."""

import io
import sys

from ranklaw.cli.app import app
from ranklaw.process_setup import prepare_process


def main() -> None:
    prepare_process()
    if isinstance(sys.stdout, io.TextIOWrapper):  # Some consoles have no α.
        sys.stdout.reconfigure(errors="backslashreplace")
    # Globs are ours to expand, on Windows too.
    app(prog_name="ranklaw", windows_expand_args=False)
