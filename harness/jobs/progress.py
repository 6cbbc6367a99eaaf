"""Shows on stderr what is being measured and how long is left."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.live import Live
from rich.text import Text

from harness.measure.rounds import Progress
from harness.report.figures import printable


class _Display:
    def __init__(self, live: Live | None) -> None:
        self._live = live

    def show(self, round_number: int, activity: str, left_s: float) -> None:
        minutes, seconds = divmod(round(left_s), 60)
        left = f"about {minutes}:{seconds:02} left" if left_s else "past the time budget, finishing this round"
        line = f"Round {round_number}: {activity} ({left})"
        if self._live:
            self._live.update(Text(line), refresh=True)
        elif round_number == 1 or activity == "starting":
            self.say(line)

    def say(self, line: str) -> None:
        print(printable(line), file=sys.stderr)


@contextmanager
def progress_display() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield _Display(None)
        return
    # Redrawn only between cells, since a refreshing thread would compete with what is being timed.
    with Live(console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False) as live:
        yield _Display(live)
