"""Measure pacing and polling in virtual time, against vendors drawn at random from a seed."""

import argparse
from math import ceil
from random import Random
from statistics import fmean, median

from tests.virtual_time import Vendor, batch, normal

KINDS = ("tasks", "bucket", "spacing", "fixed", "sliding")
STEADY = {f"{seconds} s": normal(seconds) for seconds in (5, 10, 20)}
UNSTEADY = {
    "20 s, then 5 s": lambda random, progress: normal(20 if progress < 0.5 else 5)(random, progress),
    "5 s, then 20 s": lambda random, progress: normal(5 if progress < 0.5 else 20)(random, progress),
    "5 s or 20 s": lambda random, progress: normal(random.choice([5, 20]))(random, progress),
    "10 s, one of 600 s": lambda random, progress: 600 if progress == 0.25 else normal(10)(random, progress),
    "1 s to 40 s": lambda random, progress: random.uniform(1, 40),
    "exactly 3 s": lambda random, progress: 3,
}


def limited_batch(kind, random):
    """Paint one batch, with concurrency to spare, at a vendor with this kind of unstated limit."""
    seconds = random.choice([3, 5, 10, 20, 30])
    if kind == "tasks":
        window, limit = 1, random.choice([2, 3, 5, 10, 20, 40])
    else:
        window = 1 if kind == "spacing" else random.choice([1, 10, 60])
        limit = random.choice([1, 2, 5, 10] if window == 1 else [5, 10, 20, 60])
    later = max(1, round(limit * random.choice([1 / 3, 1 / 2, 2, 3]))) if random.random() < 0.25 else None
    in_flight = limit if kind == "tasks" else limit / window * seconds
    return batch(
        Vendor(kind, limit, window, retry_after=random.random() < 0.5, later=later),
        normal(seconds),
        images=max(random.choice([60, 120, 200, 400]), 4 * limit),
        concurrency=max(random.choice([16, 50, 200, 1000]), ceil(2 * in_flight)),
        seed=random.getrandbits(32),
        latency=random.choice([0.02, 0.05, 0.1, 0.2]),
        direct=random.random() < 0.2,
    )


def limited_batches(seed):
    """Forty batches, which take the kinds of limit in turn."""
    random = Random(seed)
    return [limited_batch(kind, random) for kind in KINDS * 8]


def lag_figures(duration, seed):
    """Mean lag, worst lag, and polls as a multiple of a fixed 3 s poll's. The cold start is included."""
    outcome = batch(Vendor(), duration, 180, 16, seed=seed)
    return outcome.lag, outcome.worst_lag, outcome.polls / outcome.plain_polls


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    seed = parser.parse_args().seed
    outcomes = limited_batches(seed)
    groups = {kind: outcomes[index :: len(KINDS)] for index, kind in enumerate(KINDS)} | {"all": outcomes}
    print(
        "| Unstated limit | Time over the ideal: median | mean | worst | Refusals an image: median | mean |"
    )
    print("|---|---|---|---|---|---|")
    for name, group in groups.items():
        times, refusals = [each.slowdown for each in group], [each.refusals for each in group]
        figures = median(times), fmean(times), max(times), median(refusals), fmean(refusals)
        print(f"| {name} |", *(f"{figure:.3f} |" for figure in figures))
    print("\n| Tasks | Ready to seen, s: mean | worst | Polls over a fixed 3 s poll's |\n|---|---|---|---|")
    for name, duration in (STEADY | UNSTEADY).items():
        print(f"| {name} |", *(f"{figure:.2f} |" for figure in lag_figures(duration, seed)))


if __name__ == "__main__":
    main()
