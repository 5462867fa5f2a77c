"""`painting.track`: follow one economy submission at the vendor, for as long as it can have any of its pictures."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from paintonce.plugins import (
    BadInput,
    Host,
    Job,
    JobContext,
    Options,
    Problem,
    Reader,
    RetryPolicy,
    Snooze,
    State,
    StorageError,
    Transaction,
)
from paintonce.plugins.painting.economy import results, routes, unwanted
from paintonce.plugins.painting.providers.accounts import Vendor
from paintonce.plugins.painting.providers.network import NetworkError
from paintonce.plugins.painting.purchases import news, records, replies
from paintonce.plugins.painting.purchases.collect import Collector
from paintonce.plugins.painting.purchases.poll import AGREEING_POLLS
from paintonce.plugins.painting.purchases.records import Purchase, Submission
from paintonce.plugins.painting.purchases.stages import Stage
from paintonce.plugins.painting.requests.paintings import Painting
from paintonce.plugins.painting.requests.spec import Spec
from paintonce.plugins.painting.sql import first, update
from paintonce.plugins.transport import (
    BadKey,
    BadRequest,
    Busy,
    Economy,
    Ended,
    Expired,
    Lost,
    NoCredit,
    Refused,
    Task,
    Unclear,
    VendorError,
    Waiting,
)

_LONGEST_WAIT = 180  # seconds between two looks
_SHORT_WAIT = 5  # for a key, or before a miss is checked
_READ_AT_ONCE = 2  # files of results; each has one line in memory
_LAST_LOOKS = 10  # after the clock says that the vendor can have nothing, as the clock may be wrong
# The vendor does not show the batch or its results. That proves nothing.
_ABSENT = (Lost, Expired, BadRequest)


class Orphan(Struct, frozen=True):
    """A submission whose paintings `rm` has taken, with enough of one of them to find its account."""

    submission: Submission
    painting: Painting


class Tracked(Struct, frozen=True, omit_defaults=True):
    submission: int
    token: str
    orphan: Orphan | None = None  # then it is only to be stopped


class Track(Collector[Tracked]):
    name = "painting.track"
    input = Tracked
    retry = RetryPolicy(attempts=100)

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._reading = asyncio.Semaphore(_READ_AT_ONCE)

    async def execute(self, context: JobContext[Tracked]) -> None:
        if context.input.orphan:
            return await self._stop_orphan(context.input.orphan)
        context.on_finish(partial(self._hand_on, context))
        lines = self._lines(self.host.db, context)
        sample = next((line for line in lines if line.is_at_vendor), lines[0] if lines else None)
        if not sample or not (painting := Painting.load(self.host.db, sample.painting)):
            # `rm` took its lines, and the next submission must not wait for word of this one.
            for traffic in self._services.providers.traffic.values():
                for gate in traffic.gates.values():
                    gate.checked(context.input.token, taken=False)
            return None
        submission = sample.submission
        vendor, trouble, age = self._vendor(painting, submission), "", _age(submission)
        misses, seconds = 0, _wait(age)
        try:
            if await self._look(context, vendor, sample):
                return None
        except Exception as error:
            # Google calls a file that has expired forbidden, as it does a wrong key.
            if not (isinstance(error, _ABSENT) or (isinstance(error, BadKey) and _has_expired(submission))):
                raise Snooze(seconds, self._failed_look(vendor, error)) from None
            problem = _absence(vendor, records.load(self.host.db, sample.job) or sample, error)
            misses = min(context.metadata.get("misses", 0) + 1, AGREEING_POLLS)
            if misses < AGREEING_POLLS:
                trouble, seconds = problem.message, min(seconds, _SHORT_WAIT)
            elif age > vendor.account.timeout:  # from here on, the paintings' own jobs tell of it
                await self.host.db.write(partial(self._doubt, context, problem), patient=True)
            else:
                trouble = problem.message
        if misses != context.metadata.get("misses", 0):
            await context.patch_metadata(misses=misses)
        if _has_expired(submission):
            await context.patch_metadata(last_looks=context.metadata.get("last_looks", 0) + 1)
            if context.metadata["last_looks"] >= _LAST_LOOKS:
                return await self._give_up(context)
        raise Snooze(seconds, trouble)

    def wants_hooks(self, state: State, underway: bool, error: Problem | None) -> bool:
        return state is not State.COMPLETED

    async def on_settled(self, context: JobContext[Tracked], job: Job) -> None:
        await self._give_up(context)

    def _vendor(self, painting: Painting, submission: Submission) -> Vendor:
        try:
            return self._services.accounts.reopen(painting, submission.origin, submission.token)
        except BadInput as error:
            said = f"An economy batch is at the vendor, and cannot be reached: {error}"
            raise Snooze(_SHORT_WAIT, said) from None

    async def _stop_orphan(self, orphan: Orphan) -> None:
        submission, trouble = orphan.submission, ""
        if _has_expired(submission):
            return
        vendor = self._vendor(orphan.painting, submission)
        try:
            if await _stop(submission, vendor):
                return
        except Exception as error:
            trouble = self._failed_look(vendor, error)
        raise Snooze(_wait(_age(submission)), trouble)

    async def _look(self, context: JobContext[Tracked], vendor: Vendor, sample: Purchase) -> bool:
        """True once the batch has ended, and all that it gave is on disk."""
        host, submission = self.host, sample.submission
        gate = vendor.traffic.gates[vendor.painting.spec.model]
        economy = _economy(vendor)
        if not (task := submission.task):
            task = await _find(economy, submission.token)
            if (await replies.record_task(self._services.purchases, sample, task)).stage is Stage.REMOVED:
                return False  # the next look saves it with another line
        await self._accept(context, Unclear.code)
        reading = await economy.poll(task)
        vendor.traffic.outages.answered()
        if not isinstance(reading, Ended):  # then it may be the results that are missing
            await self._accept(context, Lost.code)
        if reading != Waiting(checking=True):
            gate.checked(submission.token, taken=not isinstance(reading, Refused))
        match reading:
            case Waiting():
                await self._cancel_if_unwanted(context, economy, task)
                return False
            case Refused(error):
                await self._take_back(context, vendor, error)
            case Ended():
                context.report_progress(None, f"fetching the pictures of {task.id}")
                # Each line frees some of the budget, which would otherwise go on a submission of one.
                try:
                    async with self._reading:
                        with gate.closed():
                            await results.take_in(self._services, vendor, economy, submission, reading)
                except StorageError:
                    await self._accept(context, Lost.code)
                    raise
                gate.ended(len(self._lines(host.db, context)))
        if all(line.is_settled for line in self._lines(host.db, context)):
            await self._clear_up(economy, submission, reading.files if isinstance(reading, Ended) else [])
        return True

    async def _clear_up(self, economy: Economy, submission: Submission, files: Sequence[str]) -> None:
        gone = set()
        for file in filter(None, [submission.upload, *files]):
            with suppress(Exception):  # the vendor lets it expire in any case
                if await economy.delete(file):
                    gone.add(file)
        if gone.issuperset(files):
            where = {"number": submission.number, "token": submission.token}
            await self.host.db.write(
                lambda tx: update(tx, "submission", where, expires_at=time.time()), patient=True
            )

    async def _cancel_if_unwanted(self, context: JobContext[Tracked], economy: Economy, task: Task) -> None:
        """The vendor can only stop a whole batch, so it is asked to when none of its pictures is wanted."""

        def record(tx: Transaction) -> None:
            for line in self._lines(tx, context):
                self._services.purchases.advance(tx, line, replace(line, stop_sent=True))

        lines = self._lines(self.host.db, context)
        if not lines or any(line.stop_sent for line in lines):
            return
        if await self.host.db.write(partial(unwanted.decide, self._services, lines[-1].job), patient=True):
            with suppress(BadRequest):  # it has ended meanwhile
                await economy.cancel(task)
                await self.host.db.write(record, patient=True)

    async def _take_back(self, context: JobContext[Tracked], vendor: Vendor, error: VendorError) -> None:
        """Nothing ran, so the paintings queue again: after a while, or once the user has mended the cause."""
        services = self._services
        if isinstance(error, Busy):
            vendor.traffic.gates[vendor.painting.spec.model].refused(error.retry_after)
            vendor.traffic.trouble = f"{vendor.name} is busy: {vendor.account.scrub(error)}"
        elif isinstance(error, BadKey | NoCredit):
            await services.setup_pauses.add(vendor.painting, services.setup_pauses.explain(vendor, error))
        else:
            await self.host.db.write(partial(routes.pause, self.host, vendor, error), patient=True)
        await services.purchases.withdraw(*self._lines(self.host.db, context))

    def _failed_look(self, vendor: Vendor, error: Exception) -> str:
        words = vendor.account.scrub(error)
        if isinstance(error, NetworkError):
            vendor.traffic.outages.unreachable(words)
            words = f"cannot reach {vendor.name}: {words}"
        elif isinstance(error, BadKey):
            step = f"Give it a key of the account that has the batch: `paintonce keys set {vendor.name}`."
            words = f"{words.rstrip('.')}. {step}"
        elif not isinstance(error, VendorError | BadInput | StorageError):
            self.host.log.warning("economy_look_failed", exc_info=error)
        return f"A look at an economy batch failed, and will be repeated: {words}"

    async def _accept(self, context: JobContext[Tracked], doubt: str) -> None:
        """The batch is there, which ends the doubt of that code. Its task, saved with one line, holds for all."""

        def behind(db: Reader) -> list[Purchase]:
            return [
                line
                for line in self._lines(db, context)
                if line.is_at_vendor
                and (line.stage is Stage.INTENDED or (line.failure and line.failure.code == doubt))
            ]

        def write(tx: Transaction) -> None:
            for line in behind(tx):
                accepted = replace(line, stage=Stage.ACCEPTED, note="", failure=None)
                self._services.purchases.advance(tx, line, accepted)
                # A job that gave up would still say that nothing is known, and invite a second purchase.
                news.take_up_again(self.host, tx, line.painting, State.FAILED)

        if behind(self.host.db):
            await self.host.db.write(write, patient=True)

    def _doubt(self, context: JobContext[Tracked], problem: Problem, tx: Transaction) -> None:
        """The paintings' jobs fail, so that the user can decide. The search goes on."""
        for line in self._lines(tx, context):
            if line.is_at_vendor and not line.failure:
                self._services.purchases.advance(tx, line, replace(line, failure=problem))

    async def _give_up(self, context: JobContext[Tracked]) -> None:
        over = Problem(
            Lost.code, "The search for its economy batch at the vendor has ended without a result."
        )

        def close(tx: Transaction) -> None:
            for line in self._lines(tx, context):
                if line.is_at_vendor:
                    lost = replace(line, stage=Stage.LOST, failure=line.failure or over)
                    self._services.purchases.advance(tx, line, lost)
            _let_go(tx, context)

        await self.host.db.write(close, patient=True)

    def _hand_on(self, context: JobContext[Tracked], tx: Transaction) -> None:
        """`recover` may have opened a line again while this job was ending."""
        if self.host.jobs.rows(tx, [context.number])[context.number].state is State.COMPLETED:
            reopened = any(line.is_at_vendor for line in self._lines(tx, context))
            _let_go(tx, context)
            if reopened:
                follow(self.host, context.input.submission, tx)

    def _lines(self, db: Reader, context: JobContext[Tracked]) -> Sequence[Purchase]:
        return records.of_submission(db, context.input.submission, context.input.token)


def follow(host: Host, submission: int, tx: Transaction) -> int | None:
    """Have the submission's tracker look now, or start one. Gives its job, unless the submission has gone."""
    query = "SELECT tracker, token FROM submission WHERE number = ? AND upload IS NOT NULL"
    if not (row := first(tx, query, (submission,))):
        return None
    tracker, token = row
    if (job := host.jobs.rows(tx, [tracker or 0]).get(tracker)) and not job.finished:
        host.jobs.release(tx, [tracker])
    else:
        (tracker,) = host.jobs.add(tx, Track.name, [Tracked(submission, token)], Options(), underway=True)
        update(tx, "submission", {"number": submission}, tracker=tracker)
    return int(tracker)


def orphan(db: Reader, purchase: int) -> Orphan | None:
    """What `stop` will need once the purchase is removed. None if the vendor has nothing left to stop."""
    line = records.load(db, purchase)
    if not line or line.stop_sent or line.results or not (painting := Painting.load(db, line.painting)):
        return None
    return Orphan(line.submission, replace(painting, spec=Spec(painting.spec.model, prompt="")))


def stop(host: Host, orphan: Orphan, tx: Transaction) -> None:
    """Nobody would fetch its pictures, but the vendor would go on and bill them."""
    tracked = Tracked(orphan.submission.number, orphan.submission.token, orphan)
    host.jobs.add(tx, Track.name, [tracked], Options(), underway=True)


async def follow_painting(host: Host, painting: int) -> None:
    """Its job has ended. The tracker must be at work, and may now have nobody left to wait for."""
    for purchase in records.of_painting(host.db, painting):
        if purchase.is_at_vendor:
            await host.db.write(partial(follow, host, purchase.submission.number), patient=True)


def _economy(vendor: Vendor) -> Economy:
    if not (economy := vendor.account.transport.economy()):
        raise BadInput(f"{vendor.name} no longer has an economy route.", "Put its earlier settings back.")
    return economy


async def _find(economy: Economy, label: str) -> Task:
    """After a lost reply. Lists lag and are in no promised order, so every page is read at every look."""
    after, seen = None, set[str | None]()
    while after not in seen:
        seen.add(after)
        page = await economy.page(after)
        if task := page.tasks.get(label):
            return task
        after = page.next
    raise Lost("the account's list does not show it")


async def _stop(submission: Submission, vendor: Vendor) -> bool:
    economy = _economy(vendor)
    task = submission.task or await _find(economy, submission.token)
    try:
        await economy.cancel(task)
    except _ABSENT:  # it has ended, unless this is another account's key
        return vendor.origin == submission.origin
    return True


def _absence(vendor: Vendor, line: Purchase, error: Exception) -> Problem:
    words = vendor.account.scrub(error).rstrip(".")
    if task := line.submission.task:
        code, said = Lost.code, f"{vendor.name} does not show its batch {task.id}, or its results: {words}."
    else:
        code = Unclear.code
        said = (
            f"{vendor.name} gave no clear answer to an economy batch ({line.note or 'no reply was recorded'}), and "
            f"it was not found: {words}. It may never have arrived, but a list can lag, so it was not sent again."
        )
    if vendor.origin != line.submission.origin:
        said += " The key has changed since it was sent: put the earlier one back."
    return Problem(code, said)


def _let_go(tx: Transaction, context: JobContext[Any]) -> None:
    update(tx, "submission", {"tracker": context.number}, tracker=None)


def _has_expired(submission: Submission) -> bool:
    return time.time() > (submission.expires_at or 0)


def _age(submission: Submission) -> float:
    return abs(time.time() - submission.sent_at)  # the clock may have been put back


def _wait(age: float) -> float:
    return min(max(age / 5, 1), _LONGEST_WAIT)
