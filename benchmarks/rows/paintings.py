"""Buying pictures: the cost, the vendor's pace, the lag, and crashes."""

import os
import random
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from math import ceil
from statistics import mean

from benchmarks import floor, usage
from benchmarks.report import OURS, Figure
from benchmarks.rows import Row, prompts, scaled
from benchmarks.systems import POLL_SECONDS, running
from benchmarks.vendor import Terms, selling
from paintonce.testing import until


def watch(system, vendor, count, silence=40):
    """Wait for that many files or for the requests to stop, and give the most memory seen."""
    began, memory = time.time(), usage.megabytes(system.pids())
    while sum(not name.startswith(".") for name in os.listdir(system.out)) < count:
        assert system.worker.poll() is None, "the worker died"
        assert time.time() < began + 300, "the paintings did not end"
        if time.time() > max(began, vendor.times().get("last", 0)) + silence:
            break
        time.sleep(0.5)
        memory = max(memory, usage.megabytes(system.pids()))
    return memory


def audit(system, vendor, count):
    """Each prompt was paid for once, kept and delivered. Gives the sales, with when each reached the disk."""
    sales = vendor.sales()
    assert sorted(sale.prompt for sale in sales) == sorted(prompts(count)), (
        f"{len(sales)} charges for {count}"
    )
    assert vendor.delivered(system.out) == set(prompts(count)), "files are missing or wrong"
    assert len(os.listdir(system.out)) == len(list(system.store.glob("*.png"))) == count, (
        "stray or unkept files"
    )
    for sale in sales:
        sale.on_disk = (system.out / f"{sale.prompt}.png").stat().st_ctime
    return sales


def paintings(inline, name, scale):
    count = scaled(500, scale)
    # Direct requests go in two waves, each of which the vendor holds for as long as a task takes.
    slots, waves = (ceil(count / 2), 2) if inline else (count, 1)
    terms = Terms(image_bytes=2_000_000, real=True, inline=inline, hold_submits=3 * inline)
    with selling(terms) as vendor, running(name, vendor, slots=slots) as system:
        time.sleep(1)  # start-up is another row's
        cpu, vendor_cpu = usage.cpu_seconds(system.pids()), vendor.cpu_seconds()
        began, producer_cpu = system.ask("paint", prompts(count), 0)
        memory = watch(system, vendor, count)
        time.sleep(0.5)  # the last jobs are recorded after their files appear
        cpu = usage.cpu_seconds(system.pids()) - cpu + producer_cpu
        vendor_cpu = vendor.cpu_seconds() - vendor_cpu
        excess = max(sale.on_disk for sale in audit(system, vendor, count)) - began - 3 * waves
        yield Figure(f"{count} pictures of 2 MB over HTTPS, CPU s", cpu, "<= 0.5x" if inline else "<= 0.33x")
        if name == OURS and not inline:
            least = floor.cpu_seconds(vendor.spare_link(), vendor.address().certificate, count, system.folder)
            yield Figure("the same, beside the floor", cpu, "<= 1.75x", ("the floor", least))
        yield Figure("wall time above the vendor's own, s", excess, "<= 0.4x")
        yield Figure("most memory, MB", memory)
        yield Figure("the simulator's own CPU, s", vendor_cpu)


def memory(name, scale):
    count = scaled(200, scale)
    terms = Terms(image_bytes=6_000_000, real=True, inline=True, hold_submits=3)
    with selling(terms) as vendor, running(name, vendor, slots=count) as system:
        system.ask("paint", prompts(count), 0)
        watch(system, vendor, count)
        audit(system, vendor, count)
        yield Figure(
            f"{count} direct replies of 6 MB at once, peak MB", usage.peak_megabytes(system.pids()), "<= 300"
        )


def limited(count, limit, is_rate, name, scale):
    count = scaled(count, scale)
    terms = Terms((4, 4), 0.15, limit, is_rate, count // 2, image_bytes=0)
    with selling(terms) as vendor, running(name, vendor, slots=200) as system:
        began, _ = system.ask("paint", prompts(count), 0)
        watch(system, vendor, count)
        sales, requests = audit(system, vendor, count), vendor.requests()
    allowed = "the time allowed", terms.time_allowed([sale.seconds for sale in sales])
    limits = " then ".join(map(str, dict.fromkeys(limit))) + (" submits a second" if is_rate else " tasks")
    took = max(sale.on_disk for sale in sales) - began
    yield Figure(f"{count} paintings, limit of {limits}, s", took, "<= 1.10x", allowed)
    yield Figure("refusals an image", requests["refused"] / count, "<= 0.5")
    yield Figure("polls an image", requests["poll"] / count, "<= 3")


def lag(seconds, spread, target, name, scale):
    """Paintings arrive evenly for a minute at a daemon that knows nothing of the model."""
    count = scaled(180, scale)
    terms = Terms(seconds, spread, change_at=count // 2, image_bytes=0)
    with selling(terms) as vendor, running(name, vendor, slots=count) as system:
        system.ask("paint", prompts(count), 1 / 3)
        watch(system, vendor, count)
        sales, polls = audit(system, vendor, count), vendor.requests()["poll"]
    # The fixed poll is worked out for the same tasks, and so is charged nothing for requests or the disk.
    fixed = f"a fixed {POLL_SECONDS} s poll"
    fixed_lag = mean(-sale.seconds % POLL_SECONDS for sale in sales)
    fixed_polls = mean(ceil(sale.seconds / POLL_SECONDS) for sale in sales)
    lags = [sale.on_disk - sale.at - sale.seconds for sale in sales]
    tasks = f"tasks of {' then '.join(map(str, dict.fromkeys(seconds)))} s, spread {spread:.0%}"
    yield Figure(f"ready to on disk, {tasks}, mean s", mean(lags), target, (fixed, fixed_lag))
    yield Figure("ready to on disk, at worst, s", max(lags), "<= 3.5")
    yield Figure("polls an image", polls / count, "<= 1.5x", (fixed, fixed_polls))


def restart(name, scale):
    count = scaled(50, scale)
    with selling(Terms()) as vendor, running(name, vendor, slots=count) as system:
        system.ask("paint", prompts(count), 0)
        until(lambda: len(vendor.sales()) == count)
        time.sleep(0.5)
        system.kill()
        time.sleep(POLL_SECONDS - 0.5)  # so that every poll is due
        vendor.forget_times()
        began = time.time()
        system.start()
        watch(system, vendor, count)
        audit(system, vendor, count)
        # huey deletes a job as it starts it, so it is not among the peers that lose nothing.
        yield Figure(
            "restart to first poll, s", vendor.times()["poll"] - began, "<= 0.5x", rivals=("dbos", "saq")
        )


def kills(name, scale):
    count, terms, pauses, killed = scaled(600, scale), Terms(hold_submits=0.2), random.Random(0), []
    with selling(terms) as vendor, running(name, vendor, slots=scaled(80, scale)) as system:
        system.ask("paint", prompts(count), 0)
        for number in range(scaled(10, scale)):
            time.sleep(pauses.uniform(0.1, 0.8))
            if number % 2 == 0:
                # Submits come in waves, which kills at random could all miss.
                vendor.forget_times()
                with suppress(AssertionError):
                    until(lambda: "submit" in vendor.times(), 2 * POLL_SECONDS)
            killed.append(time.time())
            system.kill()
            system.start()
        watch(system, vendor, count, silence=2 * POLL_SECONDS)
        sales, delivered, unconfirmed = vendor.sales(), vendor.delivered(system.out), system.unconfirmed()
    charges = Counter(sale.prompt for sale in sales)
    # A reply needs a moment to reach the disk, and a request to reach the vendor.
    cut_off = [{s.prompt for s in sales if -0.1 < at - s.at < terms.hold_submits + 0.1} for at in killed]
    in_flight = set().union(*cut_off)
    yield Figure(f"{count} paintings, {len(killed)} kills: charged", len(sales))
    yield Figure("delivered", len(delivered))
    yield Figure("paid twice", len(sales) - len(charges), "= 0")
    yield Figure("paid for and not delivered", len(charges.keys() - delivered))
    yield Figure("neither delivered nor reported", count - len(delivered | unconfirmed), "= 0")
    yield Figure("kills that met a submit in flight", sum(map(bool, cut_off)))
    if name == "paintonce":
        yield Figure("unconfirmed, in flight at a kill", len(unconfirmed & in_flight))
        yield Figure("unconfirmed, killed between intent and sending", len(unconfirmed - charges.keys()))
        yield Figure("unconfirmed, though answered", len(unconfirmed & charges.keys() - in_flight), "= 0")


WAITING = {
    "limit-tasks-small": partial(limited, 30, (2, 2), False),
    "limit-tasks-large": partial(limited, 600, (40, 40), False),
    "limit-tasks-falling": partial(limited, 120, (20, 5), False),
    "limit-tasks-rising": partial(limited, 120, (5, 20), False),
    "limit-rate-small": partial(limited, 120, (2, 2), True),
    "limit-rate-large": partial(limited, 1200, (20, 20), True),
    "limit-rate-falling": partial(limited, 240, (10, 3), True),
    "lag-short": partial(lag, (5, 5), 0.15, "<= 0.75"),
    "lag-medium": partial(lag, (10, 10), 0.15, "<= 0.75"),
    "lag-long": partial(lag, (20, 20), 0.15, "<= 0.75"),
    "lag-slowing": partial(lag, (6, 15), 0.15, "<= 1x"),
    "lag-quickening": partial(lag, (15, 6), 0.15, "<= 1x"),
    "lag-varying": partial(lag, (8, 8), 0.6, "<= 1x"),
}
ROWS = {
    "paintings-link": Row(partial(paintings, False), repeat=3, peers=True),
    "paintings-inline": Row(partial(paintings, True), repeat=3, peers=True),
    "paintings-memory": Row(memory),
    **{name: Row(run, waits=True) for name, run in WAITING.items()},
    "restart": Row(restart, repeat=3, peers=True),
    "kills": Row(kills, peers=True),
}
