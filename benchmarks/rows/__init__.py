"""A row is a generator of figures: one run of one system, at some share of the full size."""

import time
from collections.abc import Callable
from typing import NamedTuple


class Row(NamedTuple):
    run: Callable
    repeat: int = 1
    peers: bool = False
    waits: bool = False  # it uses so little CPU that it can run beside others of its kind


def scaled(count, scale):
    return max(2, round(count * scale))


def milliseconds(action, *arguments, **options):
    began = time.perf_counter()
    action(*arguments, **options)
    return (time.perf_counter() - began) * 1000


def prompts(count):
    return [f"fox{number}" for number in range(count)]


def prompt_file(folder, count):
    path = folder / f"rows{count}.csv"
    path.write_text("\n".join(["prompt", *prompts(count)]))
    return path
