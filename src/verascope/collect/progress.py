"""Progress with time left: a bar in a terminal, and a line now and then in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

_SECONDS_BETWEEN_LINES = 30


@contextmanager
def progress_bar(label: str, total: int) -> Iterator[Callable[[int], None]]:
    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    if console.is_terminal:
        name = TextColumn("{task.description}", markup=False)
        time_left = TimeRemainingColumn(elapsed_when_finished=True)
        with Progress(
            name, BarColumn(), MofNCompleteColumn(), time_left, console=console, speed_estimate_period=300
        ) as bar:
            task = bar.add_task(label, total=total)
            yield lambda count: bar.advance(task, count)
        return
    started = shown = time.monotonic()
    done = 0

    def advance(count: int) -> None:
        nonlocal done, shown
        done, now = done + count, time.monotonic()
        if done and (done == total or now - shown > _SECONDS_BETWEEN_LINES):
            shown, left = now, timedelta(seconds=round((now - started) * (total - done) / done))
            console.print(f"{label}: {done}/{total}, " + (f"{left} left" if left else f"{now - started:.0f} s"))

    yield advance
