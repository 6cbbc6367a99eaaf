"""Shows on stderr what is being measured and how long is left."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.live import Live
from rich.text import Text

from harness.measure.schedule import Progress


@contextmanager
def progress_display() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield _print_each_round
        return
    # Redrawn only between cells, since a refreshing thread would compete with what is being timed.
    with Live(console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False) as live:
        yield lambda number, activity, left_s: live.update(Text(_line(number, activity, left_s)), refresh=True)


def _print_each_round(number: int, activity: str, left_s: float) -> None:
    if number == 1 or activity == "starting":
        print(_line(number, activity, left_s), file=sys.stderr)


def _line(number: int, activity: str, left_s: float) -> str:
    minutes, seconds = divmod(round(left_s), 60)
    left = f"at most {minutes}:{seconds:02} left" if left_s else "past the time budget, finishing this round"
    return f"Round {number}: {activity} ({left})"
