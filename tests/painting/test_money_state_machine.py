"""Random histories of batches on a real daemon, judged by the vendor's own record of its sales.

The vendor holds back its answer to every submit until a step lets it go, so each sale is made while the model
knows exactly what had been agreed and stopped. `make money` runs it for long.
"""

import hashlib
import os
import shutil
import sys
import tempfile
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import count
from pathlib import Path

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from paintonce.testing import Daemon, Drop, Hold, until
from tests.painting.conftest import Shop
from tests.simulators.bfl import BflSimulator

AT_ONCE = 2
SKUS = range(8)
UNFINISHED = ["pending", "delayed", "running"]
picks, skus = st.integers(0, 20), st.sets(st.sampled_from(SKUS), min_size=4)
prices = st.sampled_from([1, 2, 3])  # cents, as are all amounts here


@dataclass
class Sheet:
    names: list[str]  # the last is today's
    folder: str
    rows: dict[int, str]  # the prompt of each SKU
    wanted: set[str] = field(default_factory=set)  # what it has asked for, and not cancelled
    paused: bool = False

    @property
    def name(self):
        return self.names[-1]


@dataclass
class Submit:
    prompt: str
    listed: int
    cost: int
    hold: Hold | None
    counted: float = 0  # its worst case when it was sent, and its cost once the daemon has heard that


class Machine(RuleBasedStateMachine):
    def __init__(self, daemon, totals):
        super().__init__()
        self.daemon, self.client, self.totals = daemon, daemon.client, totals
        self.vendor = BflSimulator().__enter__()
        self.vendor.chaos = self._meet
        self.shop = Shop(daemon, self.vendor, Path(tempfile.mkdtemp(dir=daemon.folder)), concurrency=AT_ONCE)
        self.numbers, self.killed, self.timed = count(), False, False
        self.sheets = []  # the first has the budget
        self.submits, self.judged, self.replies_to_lose = [], 0, 0
        self.overruns = defaultdict(lambda: 1)  # by listed price, the largest factor that was reported
        self.approved, self.asked, self.shared = {}, Counter(), set()
        self.budget, self.budgeted = 0, []
        self.redos = {}  # the prompt of each, and that of its row

    def _meet(self, call):
        if call.step != "submit":
            return None
        lost = self.replies_to_lose > 0
        self.replies_to_lose -= lost
        submit = Submit(call.json["prompt"], self.listed, self.vendor.credits, None if lost else Hold())
        self.submits.append(submit)
        return submit.hold or Drop()

    @property
    def held(self):
        return [each for each in self.submits if each.hold and not each.hold.released.is_set()]

    @property
    def worst(self):
        return self.listed * self.overruns[self.listed]

    def _hear(self, submit):
        submit.counted = submit.cost
        self.overruns[submit.listed] = max(self.overruns[submit.listed], submit.cost / submit.listed)

    def _sheet(self, pick):
        return self.sheets[pick % len(self.sheets)]

    def _new_name(self):
        return f"{self.shop.name}-{next(self.numbers)}"

    def _run(self, sheet, budget=None):
        rows = [{"sku": sku, "prompt": prompt} for sku, prompt in sheet.rows.items()]
        out = self.shop.out / sheet.folder / "{sku}.png"
        prompts = set(sheet.rows.values())
        redos = {redo for redo, prompt in self.redos.items() if prompt in prompts}
        sheet.wanted, sheet.paused = prompts | (redos & sheet.wanted), False
        self.approved |= dict.fromkeys(redos, self.worst)
        for prompt in sheet.wanted:
            self.approved[prompt], self.asked[prompt] = self.worst, self.asked[prompt] or 1
        self.shop.batch(rows, name=sheet.name, out=out, budget=budget and [f"{Decimal(budget) / 100} USD"])

    def _stop(self, sheet):
        """A cancel waits for the answers to what has left, so they are let go once it has taken effect."""
        sheet.wanted = set()
        with ThreadPoolExecutor(1) as aside:
            cancel = aside.submit(self.client.cancel_many, batch=sheet.name)
            running = {"batch": sheet.name, "state": "running"}
            until(lambda: cancel.done() or any(job.cancel_requested for job in self.client.jobs(**running)))
            stopped = {job.prompt for job in self.client.jobs(**running) if job.cancel_requested}
            self._let_go([each for each in self.held if each.prompt in stopped])
            cancel.result()

    def _let_go(self, submits):
        for submit in submits:
            self.sales_are_as_agreed()
            self._hear(submit)
            submit.hold.release()

    def _is_quiet(self):
        jobs = self.client.jobs(queue=self.shop.name, state=UNFINISHED, limit=None)
        running = sum(job.state == "running" for job in jobs)
        moving = sum(not job.paused for job in jobs)
        return running == len(self.held) and running in (AT_ONCE, moving)

    def _list_at(self, price):
        self.listed = self.vendor.credits = price
        self.shop.configure(prices={self.vendor.model: f"0.0{price} USD"})

    @initialize(rows=skus, price=prices, budget=st.integers(2, 24), shared=skus | st.none())
    def batch(self, rows, price, budget, shared=None):
        self._list_at(price)
        self.budget, self.budgeted = budget, []
        self.sheets.insert(0, Sheet([self._new_name()], "main", {sku: f"mug {sku}" for sku in rows}))
        self._run(self.sheets[0], budget)
        if shared:
            self.sales_are_as_agreed()
            self.overlap(shared)

    @rule(pick=picks, more=st.integers(0, 4))
    def rerun(self, pick, more):
        sheet = self._sheet(pick)
        raising = more and sheet is self.sheets[0]
        self.budget += more if raising else 0
        self._run(sheet, self.budget if raising else None)

    @rule(pick=picks, rows=skus, changed=skus)
    def edit(self, pick, rows, changed):
        sheet, word = self._sheet(pick), next(self.numbers)
        kept = {sku: prompt for sku, prompt in sheet.rows.items() if sku not in changed}
        sheet.rows = {sku: kept.get(sku, f"mug {sku} in {word}") for sku in rows}
        self._run(sheet)

    @rule(pick=picks)
    def rename(self, pick):
        (sheet := self._sheet(pick)).names.append(self._new_name())
        self._run(sheet)

    @precondition(lambda self: len(self.sheets) < 2)
    @rule(rows=skus)
    def overlap(self, rows):
        name = self._new_name()
        self.sheets.append(
            Sheet([name], name, {sku: self.sheets[0].rows.get(sku, f"jug {sku}") for sku in rows})
        )
        # The other batch may buy these with no budget at all.
        self.shared.update(self.sheets[-1].rows.values())
        self._run(self.sheets[-1])

    # These two let some work move on at once, as the next run of a sheet would approve the new price.
    @rule(price=st.sampled_from([4, 3, 2, 1]), answers=st.sampled_from([1, 2, 0]))
    def change_the_price(self, price, answers):
        self._list_at(price)
        self.sales_are_as_agreed()
        self.answer(answers)

    @rule(factor=st.sampled_from([2, 4]), answers=st.sampled_from([3, 0]))
    def charge_more_than_is_listed(self, factor, answers):
        self.vendor.credits = self.listed * factor
        self.answer(answers)

    @rule()
    def lose_a_reply(self):
        self.replies_to_lose = 1

    @precondition(lambda self: self.held)
    @rule(most=st.integers(1, 6))
    def answer(self, most):
        for _ in range(most):
            self._let_go(self.held[:1])
            self.sales_are_as_agreed()

    @rule(pick=picks)
    def pause(self, pick):
        self.client.pause((sheet := self._sheet(pick)).name)
        sheet.paused = True

    @rule(pick=picks)
    def resume(self, pick):
        (sheet := self._sheet(pick)).paused = False
        self.client.resume(self.shop.name)
        self.client.resume(sheet.name)

    @rule(pick=picks)
    def cancel(self, pick):
        self._stop(self._sheet(pick))

    @rule(pick=picks)
    def resubmit(self, pick):
        sheet = self._sheet(pick)
        quote = self.client.quote_resubmit(batch=sheet.name)
        for job in self.client.jobs(quote.ids):
            self.approved[job.prompt] = self.worst
            self.asked[job.prompt] += 1
            sheet.wanted.add(job.prompt)
        for _ in range(2):
            self.client.resubmit(quote.ids, batch=sheet.name, approved_price=quote.price)

    def _pictures(self):
        """The first sheet's bought pictures: each row's prompt, and its file."""
        sheet = self.sheets[0]
        files = {prompt: self.shop.out / sheet.folder / f"{sku}.png" for sku, prompt in sheet.rows.items()}
        bought = {job.prompt for job in self.client.jobs(queue=self.shop.name, state="completed", limit=None)}
        return [(prompt, file) for prompt, file in files.items() if prompt in bought and file.exists()]

    @rule(most=st.integers(1, 3))
    def redo(self, most):
        waiting = {job.prompt for job in self.client.jobs(queue=self.shop.name, state=UNFINISHED, limit=None)}
        for prompt, file in self._pictures()[:most]:
            quote = self.client.quote_redo(file, add=(words := f"again {next(self.numbers)}"))
            if quote.takes and all(self.redos.get(each) != prompt for each in waiting):
                self.redos[redo := f"{prompt} {words}"] = prompt
                self.approved[redo], self.asked[redo] = self.worst, 1
                self.sheets[0].wanted.add(redo)
                self.totals.update(redos=1)
                for _ in range(2):
                    self.client.redo(quote)

    @rule()
    def keep(self):
        for prompt, file in self._pictures()[:1]:
            self.client.keep(file)
            self.sheets[0].wanted -= {redo for redo, of in self.redos.items() if of == prompt}

    @rule(rows=skus, budget=st.integers(2, 16))
    def remove_and_start_again(self, rows, budget):
        self._stop(sheet := self.sheets[0])
        self.sales_are_as_agreed()
        del self.sheets[0]
        for name in sheet.names:
            self.client.remove(batch=name)
        # What `rm` has forgotten is new again, as it warns.
        jobs = self.client.jobs(queue=self.shop.name, limit=None)
        self.asked.update(self.asked.keys() - {job.prompt for job in jobs})
        # Its files are the user's from now on, in the other batch's folder too, and would be in the way.
        known = {file.sha256 for job in jobs for file in job.files}
        for path in self.shop.files:
            if hashlib.sha256(path.read_bytes()).hexdigest() not in known:
                path.unlink()
        shutil.rmtree(self.shop.out / sheet.folder, ignore_errors=True)
        self.batch(rows, self.listed, budget)

    @precondition(lambda self: not self.killed)  # a start takes as long as twenty other steps
    @rule()
    def kill(self):
        self.killed, self.timed = True, False
        self.daemon.kill()
        for submit in self.held:
            submit.hold.release()
        self.daemon.start()

    @invariant()
    def sales_are_as_agreed(self):
        self.client.resume()  # any commit, so that the daemon has acted on a changed config
        until(self._is_quiet)
        for submit in self.submits[self.judged :]:
            prompt, submit.counted = submit.prompt, self.worst
            self.judged += 1
            assert any(prompt in each.wanted and not each.paused for each in self.sheets), "sent after a stop"
            assert self.worst <= self.approved[prompt], "dearer than was approved"
            assert sum(each.prompt == prompt for each in self.submits) <= self.asked[prompt], "bought twice"
            if prompt not in self.shared and prompt in self.sheets[0].wanted:
                self.budgeted.append(submit)
                assert sum(each.counted for each in self.budgeted) <= self.budget, "past the budget"
        until(lambda: self.vendor.charges == len(self.submits))  # it charges a moment after `_meet`
        # A daemon learns from its first task how soon to poll. Were that one cancelled, the next would wait 3 s.
        if self.held and not self.timed:
            self.timed = True
            self.answer(1)

    @invariant()
    def no_batch_loses_rows_to_another(self):
        cancelled = {
            job.prompt for job in self.client.jobs(queue=self.shop.name, state="cancelled", limit=None)
        }
        for sheet in self.sheets:
            assert not (sheet.wanted & cancelled) - {each.prompt for each in self.submits}, "lost a row"

    def teardown(self):
        try:
            if self.sheets and not sys.exception():
                self._finish()
        finally:
            self._clean_up()

    def _finish(self):
        """Hypothesis leaves many rules out of each history. These meet whatever state it has reached."""
        self.answer(2)
        self.redo(2)
        self.sales_are_as_agreed()
        self.change_the_price(self.listed + 1, answers=1)
        self.rename(0)
        self.sales_are_as_agreed()
        for other in self.sheets[1:]:
            self._stop(other)
            self.sales_are_as_agreed()
            self.no_batch_loses_rows_to_another()
        while self.held:
            self.answer(1)

    def _clean_up(self):
        self.totals.update(sales=len(self.submits), histories=1)
        self.client.pause(self.shop.name)
        for submit in self.held:
            submit.hold.release()
        self.client.cancel_many(queue=self.shop.name)
        self.client.remove(queue=self.shop.name)
        self.vendor.__exit__()
        shutil.rmtree(self.shop.folder)


def test_nothing_is_spent_that_was_not_agreed(tmp_path):
    histories, totals = int(os.environ.get("HISTORIES", 7)), Counter()
    quick = settings(
        max_examples=histories,
        stateful_step_count=25,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    with Daemon(tmp_path) as daemon:
        daemon.start()
        machine = seed(int(os.environ.get("SEED", 1)))(lambda: Machine(daemon, totals))
        run_state_machine_as_test(machine, settings=quick)
    print(dict(totals))
    assert totals["sales"] > 2 * histories and totals["redos"]
