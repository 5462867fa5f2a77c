"""Read a batch's files of results, line by line as they arrive, and end each purchase by what its line says."""

import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from paintonce.plugins import Problem, Reader, StorageError, Transaction, job_id
from paintonce.plugins.painting.providers import spool
from paintonce.plugins.painting.providers.accounts import Vendor
from paintonce.plugins.painting.providers.endpoint import MAX_REPLY_BYTES
from paintonce.plugins.painting.providers.network import CUT_SHORT, NetworkError
from paintonce.plugins.painting.purchases import (
    circuit_breaker,
    collect,
    failures,
    pictures,
    records,
    replies,
)
from paintonce.plugins.painting.purchases.pictures import Found
from paintonce.plugins.painting.purchases.records import Purchase, Submission
from paintonce.plugins.painting.purchases.stages import Stage
from paintonce.plugins.painting.requests.paintings import Painting
from paintonce.plugins.painting.services import Services
from paintonce.plugins.transport import (
    Answered,
    BadKey,
    Busy,
    Done,
    Economy,
    Ended,
    Failed,
    Money,
    NoCredit,
    Unclear,
    Unrun,
)

_LAST_DAYS = 7 * 24 * 3600  # before the results expire, in which they may take the last room on the disk
_TWO_PICTURES = (
    "The vendor's batch had two different pictures for this request. Check that it is the right one."
)


class _Verdict(NamedTuple):
    """How a line that gave no picture ends."""

    stage: Stage
    billed: str
    failure: Problem
    cost: Money | None = None


async def take_in(
    services: Services, vendor: Vendor, economy: Economy, submission: Submission, ended: Ended
) -> None:
    """Pictures are stored as they come. Other lines end only when all is read, as a key may come again."""
    reader = _Reader(services, vendor, economy, submission, ended)
    if not await reader.read_files():
        await reader.read_files()  # for lines that are missing, as a cut download can look like a whole one
    lines = await services.host.db.write(reader.end_the_rest, patient=True)
    for line in lines:
        if line.stage is Stage.READY:  # it came as a link, which a resubmit's job would not fetch
            await collect.start(services.host, line.painting)
    if reader.account_fault:
        pauses = services.setup_pauses
        await pauses.add(vendor.painting, pauses.explain(vendor, reader.account_fault))
    charged = [line for line in lines if line.billed != "no"]
    all_for_nothing = len(charged) >= circuit_breaker.PAID_FOR_NOTHING.limit and not any(
        x.results for x in lines
    )
    if all_for_nothing and not ended.cancelled and (failure := charged[0].failure):
        rule, job = circuit_breaker.EMPTY_SUBMISSION, charged[0].job
        await services.circuit_breaker.count(rule, vendor.painting, job, failure)


class _Reader:
    def __init__(
        self, services: Services, vendor: Vendor, economy: Economy, submission: Submission, ended: Ended
    ) -> None:
        self._services, self._vendor, self._economy = services, vendor, economy
        self._submission, self._ended = submission, ended
        lines = self._lines(services.host.db)
        self._jobs = {job_id(line.job): line.job for line in lines}  # by key
        # A line that `recover` opens meanwhile may have gone by already, so it is left for the next reading.
        self._open = {line.job for line in lines if line.is_at_vendor}
        self._unheard = set(map(job_id, self._open))
        self._verdicts: dict[int, _Verdict] = {}
        self._seen: set[str] = set()
        self._buffer = bytearray()
        self.account_fault: BadKey | NoCredit | None = None

    async def read_files(self) -> bool:
        """True if another reading could add nothing: every line has been heard, or the files came whole."""
        self._seen.clear()
        are_whole = True
        for file in self._ended.files if self._unheard else ():
            self._require_room()
            answer = await self._vendor.account.stream(self._economy.download(file), self._receive)
            ends_well = await self._read_line()
            if not (ends_well or answer.is_framed):
                raise NetworkError(CUT_SHORT)
            are_whole = are_whole and ends_well and answer.is_framed
        return are_whole or not self._unheard

    def end_the_rest(self, tx: Transaction) -> Sequence[Purchase]:
        for line in self._lines(tx):
            if line.is_at_vendor and line.job in self._open:
                verdict = self._verdicts.get(line.job) or self._unclear(
                    "its line is missing from the results"
                )
                # A second reading that misses the picture changes nothing about what it cost.
                if line.quote.free or line.results:
                    verdict = verdict._replace(billed=line.billed, cost=line.cost)
                self._services.purchases.advance(tx, line, replace(line, **verdict._asdict()))
        return self._lines(tx)

    def _lines(self, db: Reader) -> list[Purchase]:
        return records.of_submission(db, self._submission.number, self._submission.token)

    def _require_room(self) -> None:
        """These results can wait at the vendor. Those for which the disk's reserve is kept cannot."""
        can_wait = time.time() < (self._submission.expires_at or 0) - _LAST_DAYS
        if self._unheard and can_wait and not self._services.host.files.has_room:
            raise StorageError(
                "its pictures are ready, and wait for room on the disk (`files.keep_free_mb`)."
            )

    async def _receive(self, chunk: bytes) -> None:
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            self._buffer += end
            await self._read_line()
            self._require_room()
        if len(self._buffer) < MAX_REPLY_BYTES:  # a longer line cannot be read, and counts as missing
            self._buffer += rest

    async def _read_line(self) -> bool:
        """False if the buffer holds something that is no line."""
        data, self._buffer = bytes(self._buffer), bytearray()
        if not data or data.isspace():
            return True
        try:
            said = await spool.in_reader(partial(self._economy.read_line, data), len(data))
        except Exception:
            return False
        del data
        repeated = said.key in self._seen
        self._seen.add(said.key)
        line = records.load(self._services.host.db, self._jobs.get(said.key, 0))
        if line and line.submission.token == self._submission.token and (line.is_at_vendor or repeated):
            self._unheard.discard(said.key)
            verdict = await self._judge(line, said)
            if verdict and self._verdicts.setdefault(line.job, verdict)[:2] != verdict[:2]:
                self._verdicts[line.job] = self._unclear("its line came twice, with different endings")
        return True

    async def _judge(self, line: Purchase, said: Answered | Unrun) -> _Verdict | None:
        """None if it has a picture."""
        vendor, transport = self._vendor, self._vendor.account.transport
        if isinstance(said, Unrun):
            return self._not_run(said.reason)
        if not said.response.is_success:
            error = transport.error(said.response)
            if isinstance(error, BadKey | NoCredit):
                self.account_fault = error
            if isinstance(error, Busy | BadKey | NoCredit):
                return self._not_run(error)
            if isinstance(error, Unclear):
                return self._unclear(error)
            return _Verdict(Stage.FAILED, "no", failures.verdict(vendor, error).problem)

        if not (painting := Painting.load(self._services.host.db, line.painting)):
            return None
        order = replace(painting.spec.order(vendor.order.model), economy=True)
        vendor, reading = vendor._replace(painting=painting, order=order), None
        with suppress(Exception):
            read = partial(transport.read_submit, said.response, order)
            reading = await spool.in_reader(read, len(said.response.content))
        reading = reading if isinstance(reading, Done | Failed) else None
        found = await pictures.from_poll(self._services.host.files, vendor, reading, said.response)
        if found.done.pictures:
            await self._store(vendor, line, found)
            return None
        if not (failed := found.failure if isinstance(reading, Done) else reading):
            return self._unclear("its line could not be read")
        return _Verdict(
            Stage.FAILED, failed.billed, failures.verdict(vendor, failed.error).problem, failed.cost
        )

    async def _store(self, vendor: Vendor, line: Purchase, found: Found) -> None:
        services = self._services
        if line.is_at_vendor:
            await replies.record_done(services.purchases, vendor, line, found)
        elif isinstance(again := found.done.pictures[0].source, bytes) and line.results:
            image, _ = await replies.name_image(services.host.files, again)
            if image != line.results[0].image:
                await services.purchases.save(line, guess=_TWO_PICTURES)

    def _not_run(self, reason: object) -> _Verdict:
        said = (
            f"{self._vendor.name} did not paint it, and charged nothing: {self._vendor.account.scrub(reason)}"
        )
        code = failures.STOPPED_AT_VENDOR if self._ended.cancelled else failures.NOT_RUN
        return _Verdict(Stage.CANCELLED, "no", Problem(code, said))

    def _unclear(self, reason: object) -> _Verdict:
        cause = self._vendor.account.scrub("; ".join(filter(None, [self._ended.note, str(reason)])))
        return _Verdict(Stage.LOST, "maybe", failures.unconfirmed(self._vendor.name, cause).problem)
