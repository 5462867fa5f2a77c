"""How soon `paintonce review` shows pictures and answers a key, for 1,000 rows and for 100,000."""

import argparse
import time

from benchmarks.report import OURS, Figure, Report
from benchmarks.rows import milliseconds
from benchmarks.systems import running
from tests.browser.chromium import DESKTOP, chromium
from tests.reviewing import Studio, reviewing

PAINTED = 60  # the other rows wait at a paused provider, as in the benchmark of `sheet`
RUNS = 5
# From the start of navigation until the first line of the grid has its thumbnails.
NOTE_FIRST_PICTURES = """
document.addEventListener("load", () => {
  const line = [...document.querySelectorAll(".tile img")].slice(0, 5);
  if (line.length === 5 && line.every((image) => image.naturalWidth)) window.firstPictures ??= performance.now();
}, true);"""
# From a key's event until the frame that shows its effect has been drawn.
TIME_A_KEY = """(key) => new Promise((done) => {
  const began = performance.now();
  document.getElementById("grid").dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
  requestAnimationFrame(() => setTimeout(() => done(performance.now() - began)));
})"""


def make_batch(system, held, count):
    name = f"rows{count}"
    rows = [
        {"sku": f"S{n}", "prompt": f"{name} hills {n}", "model": "sketch" if n < PAINTED else held}
        for n in range(count)
    ]
    system.client.batch(rows, name=name, models=["{model}"], out=f"{system.out}/{name}/{{sku}}.png")
    assert system.client.batch_status(name, 600).states["completed"] == PAINTED
    return name


def measure(system, browser, name):
    """Milliseconds, with a new server and an empty browser cache."""
    began = time.perf_counter()
    with reviewing(system.daemon, name, "--no-open") as review:
        link = (time.perf_counter() - began) * 1000
        with browser.new_context(**DESKTOP, bypass_csp=True) as context:
            page = context.new_page()
            page.add_init_script(NOTE_FIRST_PICTURES)
            page.goto(review.link)
            first = page.wait_for_function("window.firstPictures").json_value()
            page.wait_for_selector("#figures >> text=done")
            keys = [page.evaluate(TIME_A_KEY, key) for key in ["ArrowDown", "x", "p", "ArrowUp", "u"] * 4]
            return {"link": [link], "first": [first], "key": keys}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.review", description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    rows = parser.parse_args().rows
    with Studio() as vendor, running(OURS) as system, chromium() as browser:
        held = system.daemon.use(vendor, "held")
        system.client.pause("held")
        names = [make_batch(system, held, count) for count in (1000, rows)]
        runs = [[measure(system, browser, name) for name in names] for _ in range(RUNS)]
        sheet = milliseconds(system.command, "sheet", names[1])

    def times(size, what):
        return [value for run in runs for value in run[size][what]]

    report = Report([OURS])
    for figure in [
        Figure(
            f"{rows:,} rows: first pictures, ms", times(1, "first"), "<= 2x", ("1,000", times(0, "first"))
        ),
        Figure("the same, beside `sheet`", times(1, "first"), "<= 0.1x", ("sheet", sheet)),
        Figure("a key to its frame, ms", times(1, "key"), "<= 33", ("1,000", times(0, "key"))),
        Figure("the command to its link, ms", times(1, "link"), "", ("1,000", times(0, "link"))),
    ]:
        report.add("review", OURS, figure)
    print(report.markdown())


if __name__ == "__main__":
    main()
