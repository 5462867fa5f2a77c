"""The live line on a terminal. Only this module loads tqdm."""

import itertools
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

from paintonce.cli import output

_WIDE_COLUMNS = 80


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
        columns = os.get_terminal_size(sys.stderr.fileno()).columns or _WIDE_COLUMNS
        # A line that reaches the last column wraps on some terminals.
        bar.ncols = max(columns - 1, 1)
        bar.bar_format = f"{next(spinner)} {_gauges(columns, total, done > bar.initial)}{{desc}}"
        bar.n, bar.total = done, total
        bar.set_description_str(output.clean(description).replace("\n", " "))

    with (
        tqdm(file=sys.stderr, leave=False, bar_format="{desc}", nrows=2) as bar,
        output.live_line(bar.clear),
    ):
        yield draw


def _gauges(columns: int, total: float | None, has_moved: bool) -> str:
    # On a narrow terminal the words, which say what was spent, get the room.
    if columns < _WIDE_COLUMNS:
        return ""
    if not total:
        return "{elapsed} "
    return "|{bar:16}| {elapsed}, {remaining} left: " if has_moved else "|{bar:16}| {elapsed} "
