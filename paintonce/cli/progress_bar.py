"""The live line on a terminal. Only this module loads rich."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    SpinnerColumn,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)
from rich.table import Column

from paintonce.cli import output


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float, float | None], None]]:
    text = TextColumn(
        "{task.description}", markup=False, table_column=Column(ratio=1, no_wrap=True, overflow="ellipsis")
    )
    console = Console(stderr=True)
    # On a narrow terminal the words, which say what was spent, get the room.
    wide = BarColumn(16), TimeElapsedColumn(), text, TimeRemainingColumn(compact=True)
    columns = SpinnerColumn(), *(wide if console.width >= 80 else [text])
    with Progress(*columns, console=console, transient=True, expand=True, speed_estimate_period=300) as bar:
        task = bar.add_task("", total=None)
        started = False

        def draw(description: str, done: float, total: float | None) -> None:
            nonlocal started
            if not started:
                # What was done before we looked must not count as speed.
                bar.reset(task, completed=int(done))
                started = True
            bar.update(
                task, description=output.clean(description).replace("\n", " "), completed=done, total=total
            )

        yield draw
