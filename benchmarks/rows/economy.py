"""Economy batches: the money, crashes, a huge file of results, and many rows."""

import random
import time
from collections import Counter
from contextlib import contextmanager, suppress
from functools import partial

from benchmarks import usage
from benchmarks.report import Figure
from benchmarks.rows import Row, prompt_file, scaled
from benchmarks.rows.paintings import audit, watch
from benchmarks.systems import running
from benchmarks.vendor import Terms, selling
from paintonce.testing import until


@contextmanager
def buying(name, terms, count, economy=True):
    with selling(terms) as vendor, running(name, vendor) as system:
        rows, system.began = prompt_file(system.folder, count), time.time()
        system.client.batch(rows, models=[system.model], out=system.out / "{prompt}.png", economy=economy)
        yield system, vendor


def money(at, name, scale):
    count, spent = scaled(600, scale), {}
    for economy in False, True:
        with buying(name, Terms((0, 0), image_bytes=0, batches=at), count, economy) as (system, vendor):
            watch(system, vendor, count)
            audit(system, vendor, count)
            spent[economy] = sum(row.money.amount for row in system.client.spend())
            assert spent[economy] == vendor.takings(), "the ledger is not the vendor's"
    direct = "bought directly", float(spent[False])
    yield Figure(f"{count} pictures, USD", float(spent[True]), "<= 0.5x", direct)


def kills(name, scale):
    count, pauses = scaled(600, scale), random.Random(0)
    terms = Terms(hold_submits=0.2, batches="openai")
    with buying(name, terms, count) as (system, vendor):
        kills = scaled(10, scale)
        for number in range(kills):
            # Kills at random would miss the few creations and downloads, so most wait a while for one.
            step, seen = "submit" if number < kills / 2 else "download", vendor.requests()
            with suppress(AssertionError):
                until(lambda: vendor.requests()[step] > seen[step], 1)  # noqa: B023 - called at once
            time.sleep(pauses.uniform(0, 0.2))
            system.kill()
            system.start()
        watch(system, vendor, count)
        charges, delivered = Counter(sale.prompt for sale in vendor.sales()), vendor.delivered(system.out)
        requests = vendor.requests()
    yield Figure(f"{count} paintings, {kills} kills: paid twice", charges.total() - len(charges), "= 0")
    yield Figure("charged and not delivered", len(charges.keys() - delivered), "= 0")
    yield Figure("not bought", count - len(charges))
    yield Figure("creations", requests["submit"])
    yield Figure("downloads of results", requests["download"])


def huge_file(name, scale):
    """One submission of 300 pictures. Base64 makes each of them a line of 6.7 MB."""
    count, terms = scaled(300, scale), Terms((0, 0), image_bytes=5_010_000, batches="openai")
    with buying(name, terms, count) as (system, vendor):
        watch(system, vendor, count)
        peak, sales = usage.peak_megabytes(system.pids()), audit(system, vendor, count)
        assert vendor.requests()["download"] == 1, "the results were not one file, read once"
    yield Figure(f"a result file of {count * terms.image_bytes * 4 / 3e9:.1f} GB, peak MB", peak, "< 300")
    yield Figure("from the batch's start to its last file, s", max(s.on_disk for s in sales) - system.began)


def time_rows(name, count):
    with buying(name, Terms((0, 0), image_bytes=0, batches="openai"), count) as (system, vendor):
        watch(system, vendor, count)
        cpu = usage.cpu_seconds(system.pids())
        return max(sale.on_disk for sale in audit(system, vendor, count)) - system.began, cpu


def rows(name, scale):
    count = scaled(1000, scale)
    few, many = time_rows(name, count), time_rows(name, 10 * count)
    for label, baseline, value in zip(("s", "the daemon's CPU s"), few, many, strict=True):
        yield Figure(
            f"{10 * count:,} rows delivered, {label}", value, "<= 11x", (f"{count:,} rows", baseline)
        )


ROWS = {
    "economy-openai": Row(partial(money, "openai")),
    "economy-gemini": Row(partial(money, "gemini")),
    "economy-kills": Row(kills),
    "economy-file": Row(huge_file),
    "economy-rows": Row(rows),
}
