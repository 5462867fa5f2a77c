"""Figures, their targets, and the Markdown that shows them."""

import operator
import os
import platform
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import median

OURS = "paintonce"
WAYS = ("CLI", "Python", "socket", "MCP", "longest stall")
COMPARISONS = {"<": operator.lt, "<=": operator.le, "=": operator.eq, ">=": operator.ge}


@dataclass
class Figure:
    label: str  # more is better if it ends in "jobs/s"
    value: float | list[float]
    target: str = ""  # "<= 3" bounds the value, and "<= 3x" its ratio to the baseline or the best rival
    baseline: tuple[str, float | list[float]] | None = None
    rivals: tuple[str, ...] | None = None  # the peers that the target names; by default, all
    column: str | None = None  # puts it in the table of commands


class Report:
    def __init__(self, systems):
        self._systems = systems
        self._figures = {}
        self._samples = defaultdict(lambda: defaultdict(list))

    def add(self, row, system, figure):
        key = row, figure.label
        self._figures[key] = figure
        for column, value in filter(None, [(figure.column or system, figure.value), figure.baseline]):
            self._samples[key][column] += value if isinstance(value, list) else [value]

    def markdown(self):
        compared = [self._compare(key) for key, figure in self._figures.items() if not figure.column]
        timed = {key[1]: self._samples[key] for key, figure in self._figures.items() if figure.column}
        commands = [[label, *(_spread(samples[way]) for way in WAYS)] for label, samples in timed.items()]
        parts = [
            _table(["Row", "Figure", *self._systems, "Ratio", "Target", "Met"], compared),
            _table(["Command, ms", *WAYS], commands),
            f"Medians, with the range in brackets. {_hardware()}",
        ]
        return "\n\n".join(filter(None, parts))

    def _compare(self, key):
        figure, samples = self._figures[key], self._samples[key]
        others = {name: median(values) for name, values in samples.items()}
        ours = others.pop(OURS, None)
        pick = max if figure.label.endswith("jobs/s") else min
        rivals = [name for name in others if name in (figure.rivals or others)]
        best, rival = (pick(names, key=others.get, default=None) for names in (others, rivals))
        ratios = {
            name: ours / others[name] for name in (best, rival) if ours is not None and others.get(name)
        }
        shown = "; ".join(f"{ratio:.2f}x {name}" for name, ratio in ratios.items())
        if figure.baseline:
            shown += f": {_spread(samples[figure.baseline[0]])}"
        target, met = figure.target, ""
        if target:
            comparison, bound = target.split()
            measured = ratios.get(rival) if bound.endswith("x") else ours
            if measured is not None:
                met = "yes" if COMPARISONS[comparison](measured, float(bound.rstrip("x"))) else "**no**"
            target += f" {' or '.join(figure.rivals)}" if figure.rivals else ""
        return [*key, *(_spread(samples.get(name)) for name in self._systems), shown, target, met]


def _spread(values):
    if not values:
        return ""
    middle, low, high = (
        f"{x:,.0f}" if x >= 100 else f"{x:.3g}" for x in (median(values), min(values), max(values))
    )
    return middle if low == high else f"{middle} ({low}-{high})"


def _table(head, rows):
    lines = [head, ["---"] * len(head), *rows] if rows else []
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _hardware():
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{len(os.sched_getaffinity(0))} cores of {named[1] if named else platform.machine()}, "
        f"{memory:.0f} GiB, Linux {platform.release()}, Python {platform.python_version()}."
    )
