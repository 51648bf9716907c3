"""Progress bars on stderr, with a time estimate for the whole ladder."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from ranklaw.printable import printable

_SECONDS_BETWEEN_LOG_LINES = 30
_SECONDS_OF_SILENCE = 0.5


class LadderProgress:
    """Counts work as tokens times parameters, so that small models predict the large ones."""

    def __init__(self, total_work: float, visible: bool) -> None:
        self._console = Console(stderr=True, quiet=not visible, markup=False, highlight=False)
        self._left, self._done, self._seconds = total_work, 0.0, 0.0

    @contextmanager
    def job(self, name: str, tokens: int, params: int) -> Iterator[Callable[[int, bool], None]]:
        name = printable(name)
        bar = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TextColumn("{task.fields[estimate]}"),
            console=self._console,
            transient=True,
            refresh_per_second=2,
            disable=not self._console.is_terminal or self._console.quiet,
        )
        task = bar.add_task(name, total=tokens, estimate="")
        left_after = self._left - tokens * params
        started = last_update = last_line = time.monotonic()
        scored = 0

        def advance(count: int, reused: bool) -> None:
            nonlocal last_update, last_line, scored
            now = time.monotonic()
            self._left -= count * params
            if not reused:
                scored += count
                self._done += count * params
                self._seconds += now - last_update
            last_update = now
            bar.update(task, advance=count, estimate=self._estimate())
            if bar.disable and now - last_line > _SECONDS_BETWEEN_LOG_LINES:
                last_line = now
                self._say(f"{name}: {bar.tasks[0].percentage:.0f}%")

        try:
            with bar if not bar.disable else nullcontext():
                yield advance
        finally:
            self._left = left_after
        parts = [f"{tokens - scored:,} tokens already in the store"] if scored < tokens else []
        if scored:
            parts.append(f"scored {scored:,} tokens in {time.monotonic() - started:.0f} s")
        self._say(f"{name}: {', '.join(parts)}")

    def _estimate(self) -> str:
        if not self._done or self._left * self._seconds < self._done:
            return ""
        return f"about {timedelta(seconds=round(self._left * self._seconds / self._done))} to go"

    def _say(self, message: str) -> None:
        self._console.print("; ".join(filter(None, [message, self._estimate()])), soft_wrap=True)


@contextmanager
def waiting(activity: str, visible: bool) -> Iterator[Callable[[int], None]]:
    """Says what is going on once it has taken a moment, and counts the documents that are done."""
    console = Console(stderr=True, quiet=not visible, markup=False, highlight=False)
    activity, finished, documents = printable(activity), threading.Event(), 0

    def advance(count: int) -> None:
        nonlocal documents
        documents += count

    def report() -> None:
        pause = _SECONDS_OF_SILENCE
        while not finished.wait(pause):
            console.print(
                f"{activity}: {documents:,} documents" if documents else f"{activity} ..."
            )
            pause = min(16 * pause, _SECONDS_BETWEEN_LOG_LINES)

    threading.Thread(target=report, daemon=True).start()
    try:
        yield advance
    finally:
        finished.set()
