"""The live line on a terminal. Only this module loads tqdm."""

import itertools
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

from paintonce.cli import layout, output

_USUAL_COLUMNS = 80
_BAR_COLUMNS = len("|| ") + 16
_CLOCK_COLUMNS = len("23:59:59 left: ")


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float, float | None], None]]:
    # Left alone, tqdm starts a thread and makes a lock between processes. One line needs neither.
    tqdm.monitor_interval = 0
    tqdm.set_lock(threading.RLock())
    spinner = itertools.cycle("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏" if sys.stderr.encoding.startswith("utf") else "|/-\\")
    started = False

    def draw(description: str, done: float, total: float | None) -> None:
        nonlocal started
        if total and not started:
            bar.initial, started = done, True  # what was done before we looked must not count as speed
        columns = os.get_terminal_size(sys.stderr.fileno()).columns or _USUAL_COLUMNS
        # A line that reaches the last column wraps on some terminals.
        bar.ncols = max(columns - 1, 1)
        room = bar.ncols - len("| ")
        words = layout.cut(output.clean(description).replace("\n", " "), room)
        gauges = _gauges(room - layout.width(words), total, done > bar.initial)
        bar.bar_format = f"{next(spinner)} {gauges}{{desc}}"
        bar.n, bar.total = done, total
        bar.set_description_str(words)

    with (
        tqdm(file=sys.stderr, leave=False, bar_format="{desc}", nrows=2) as bar,
        output.live_line(bar.clear),
    ):
        yield draw


def _gauges(room: int, total: float | None, has_moved: bool) -> str:
    """As many as fit in the room that the words, which say what was spent, have left."""
    clock = "{remaining} left: " if total and has_moved else "{elapsed} "
    if total and room >= _BAR_COLUMNS + _CLOCK_COLUMNS:
        return "|{bar:16}| " + clock
    return clock if room >= _CLOCK_COLUMNS else ""
