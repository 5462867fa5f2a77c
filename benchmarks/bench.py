"""Measure paintonce beside huey, DBOS and saq. Progress goes to stderr, and Markdown to stdout."""

import argparse
import resource
import signal
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

from benchmarks.report import OURS, Report
from benchmarks.rows import economy, growth, jobs, paintings, serving, wide
from benchmarks.systems import SYSTEMS

ROWS = paintings.ROWS | jobs.ROWS | growth.ROWS | economy.ROWS | serving.ROWS | wide.ROWS
# Starting all at once would put the start-up of one daemon into the figures of the next.
STAGGER_SECONDS = 1.5


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.bench", description=__doc__)
    groups = list(dict.fromkeys([*(name.split("-")[0] for name in ROWS), *ROWS]))
    parser.add_argument(
        "--only", nargs="+", choices=groups, default=groups, metavar="ROW", help=", ".join(groups)
    )
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=list(SYSTEMS))
    parser.add_argument("--repeat", type=int, help="runs of each row; by default 3, or 1 of a long row")
    parser.add_argument(
        "--scale", type=float, default=1, help="share of the full sizes; the targets are set for 1"
    )
    return parser.parse_args()


def measure(name, options, delay=0):
    """The figures of a row's sound runs, and the names of its runs that failed."""
    time.sleep(delay)
    row, figures, failed = ROWS[name], [], []
    # The systems take turns, so that a slow spell of the machine falls on all of them.
    for system in options.systems * (options.repeat or row.repeat):
        if row.peers or system == OURS:
            began = time.monotonic()
            try:
                figures += [(name, system, figure) for figure in row.run(system, options.scale)]
            except Exception:
                traceback.print_exc()
                failed.append(f"{name} on {system}")
            print(f"{name} on {system}: {time.monotonic() - began:.0f} s", file=sys.stderr)
    return figures, failed


def main():
    options = parse_arguments()
    for name in options.systems:
        if SYSTEMS[name].missing:
            sys.exit(f"{name} needs {SYSTEMS[name].missing}, or leave it out with --systems.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    chosen = [name for name in ROWS if {name, name.split("-")[0]} & set(options.only)]
    waiting = [name for name in chosen if ROWS[name].waits]
    results = {name: measure(name, options) for name in chosen if name not in waiting}
    with ThreadPoolExecutor(len(ROWS)) as pool:
        runs = {
            name: pool.submit(measure, name, options, i * STAGGER_SECONDS) for i, name in enumerate(waiting)
        }
    results |= {name: run.result() for name, run in runs.items()}
    report = Report(options.systems)
    for name in chosen:
        for entry in results[name][0]:
            report.add(*entry)
    print(report.markdown())
    if failed := [run for _, runs in results.values() for run in runs]:
        sys.exit(f"These runs failed, and are left out: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
