"""The writes that move a purchase on. Each names the stage it expects, so a late one cannot undo its successor."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from paintonce.plugins import Host, JobRow, StoredFile, Transaction, job_id
from paintonce.plugins.painting.money import ledger, overruns
from paintonce.plugins.painting.money.budgets import Budget, of_purchase
from paintonce.plugins.painting.money.overruns import Listed
from paintonce.plugins.painting.money.spending import SpendingLimits
from paintonce.plugins.painting.providers import spool
from paintonce.plugins.painting.purchases import news, records, wholeness
from paintonce.plugins.painting.purchases.circuit_breaker import CircuitBreaker
from paintonce.plugins.painting.purchases.records import Purchase, Result, Submission
from paintonce.plugins.painting.purchases.stages import MOVES, OPEN, Stage
from paintonce.plugins.painting.requests import destinations
from paintonce.plugins.painting.requests.paintings import SOURCE
from paintonce.plugins.painting.sql import column, first, insert, update

UNUSED = "NOT EXISTS (SELECT 1 FROM purchase WHERE submission = submission.number)"


class PurchaseStore:
    def __init__(self, host: Host, limits: SpendingLimits, circuit_breaker: CircuitBreaker) -> None:
        self._host = host
        self._limits = limits
        self._circuit_breaker = circuit_breaker
        self.files = host.files

    def add(
        self,
        tx: Transaction,
        purchase: Purchase,
        job: JobRow,
        budgets: Sequence[Budget],
        after: Sequence[Purchase],
    ) -> Purchase:
        """Record the intent to buy, as the next line of the submission that those `after` have begun."""
        submission, (provider, _, model) = purchase.submission, purchase.model.partition("/")
        number = after[0].submission.number if after else _add_submission(tx, submission)
        line = {"job": purchase.job, "painting": purchase.painting, "submission": number, "line": len(after)}
        heading = {"day": ledger.today(), "provider": provider, "model": model}
        (batch_number,) = first(tx, "SELECT number FROM batch WHERE name = ?", (job.batch,)) or (None,)
        buyer = {"batch": job.batch, "batch_number": batch_number, "client": job.client}
        insert(tx, "purchase", **line, **heading, **buyer, **_columns(purchase))
        for budget in budgets:
            if budget.kind == "batch":
                insert(tx, "budget_charge", purchase=purchase.job, budget=budget.number)
        self._limits.restate(tx, budgets)
        self._host.jobs.set_underway(tx, purchase.job, True)
        return replace(purchase, submission=replace(submission, number=number))

    async def withdraw(self, *lines: Purchase) -> None:
        """Take back purchases that provably cost nothing, so that their jobs may send again."""

        def delete(tx: Transaction) -> None:
            gone = "DELETE FROM purchase WHERE job = ? AND stage = ? RETURNING submission"
            for line in lines:
                for submission in column(tx, gone, (line.job, line.stage)):
                    tx.execute(f"DELETE FROM submission WHERE number = ? AND {UNUSED}", (submission,))
                    self._host.jobs.set_underway(tx, line.job, False)
                    if line.is_at_vendor:
                        latest = column(tx, "SELECT job FROM painting WHERE number = ?", (line.painting,))
                        self._host.jobs.release(tx, latest)
                    self._limits.reconsider(tx)

        await self._host.db.write(delete, patient=True)

    def advance(self, tx: Transaction, was: Purchase, now: Purchase) -> bool:
        """False if the purchase has left the stage that `was` has. Nothing is written then."""
        assert now.stage is was.stage or now.stage in MOVES[was.stage], (was.stage, now.stage)
        closed = {} if now.stage in OPEN else {"collector": None}
        if not update(tx, "purchase", {"job": was.job, "stage": was.stage}, **_columns(now), **closed):
            return False
        if (submission := now.submission) != was.submission:
            task = msgspec.json.encode(submission.task).decode() if submission.task else None
            changes = {"task": task, "attached": submission.attached, "reply": submission.reply}
            update(tx, "submission", {"number": submission.number}, **changes)
        if now.cost != was.cost:
            overruns.note(tx, now.model, now.reported, now.listed or Listed(now.quote.worst))
        if now.billed == "no" or ledger.units(now.reserved) < ledger.units(was.reserved):
            self._limits.reconsider(tx)
        elif ledger.units(now.reserved) > ledger.units(was.reserved):
            self._limits.restate(tx, self._limits.daily() + of_purchase(tx, now.job))
        if now.stage is not was.stage:
            self._circuit_breaker.reached(tx, now)
        if was.is_at_vendor and (not now.is_at_vendor or (now.failure and not was.failure)):
            news.line_changed(self._host, now, tx)
        for job in column(tx, "SELECT job FROM painting WHERE number = ?", (now.painting,)):
            self._host.jobs.announce(tx, job)
        return True

    async def save(self, was: Purchase, files: Iterable[StoredFile] = (), **changes: Any) -> Purchase:
        """Gives the purchase as it then is: changed or, if another writer was first, as that one left it."""
        now = replace(was, **changes)

        def write(tx: Transaction) -> Purchase:
            if not self.advance(tx, was, now):
                return records.load(tx, was.job) or replace(was, stage=Stage.REMOVED)
            for file in files:
                role = "reply" if file.name == now.submission.reply else "result"
                self.files.refer(tx, file, SOURCE, job_id(now.painting), role)
            return now

        # What was paid for must not be lost, so this waits out a full disk.
        return await self._host.db.write(write, patient=True)

    async def save_files(self, was: Purchase, files: Mapping[StoredFile, bytes], **changes: Any) -> Purchase:
        """The names go to the database before the bytes go to the store, so a crash orphans no file."""
        now = await self.save(was, files, **changes)
        if now.stage is changes.get("stage", was.stage):
            await asyncio.gather(*(self.files.fill(file, data, patient=True) for file, data in files.items()))
        return now

    async def save_results(
        self, was: Purchase, results: Sequence[Result], images: Mapping[StoredFile, bytes], **changes: Any
    ) -> Purchase:
        """Record what the vendor made, with the bytes of any `images` that are new."""
        if images:
            named = await self.save_files(was, images, expected=tuple(results), **changes)
            if named.stage is not was.stage:
                return named
            was, changes = named, {"expected": ()}
        # A flagged image whose link has failed is not wanted enough to wait for.
        stage = Stage.STORED if all(r.image or (r.flagged and not r.link) for r in results) else Stage.READY
        return await self.save(
            was, stage=stage, results=tuple(results), billed=was.billed_if_taken, **changes
        )

    async def check_files(self, purchase: Purchase) -> Purchase:
        """Make a purchase agree with the store, where a file may be missing or, as 0.1.0 took those, cut short."""
        named = purchase.expected or purchase.results
        found = [
            result if not result.image or await self._has(purchase, result.image.name) else replace(result, image=None)
            for result in named
        ]  # fmt: skip
        if tuple(found) == purchase.results or not (
            purchase.results or any(r.image or r.link for r in found)
        ):
            return purchase
        return await self.save_results(purchase, found, {}, expected=named)

    async def _has(self, purchase: Purchase, name: str) -> bool:
        """Whether the image is whole in the store. If a delivered copy is unchanged, that is put back."""
        path, (sha, _, ending) = self.files.path(name), name.partition(".")
        if await _is_whole(path):
            return True
        copies = "SELECT path FROM delivery WHERE painting = ? AND sha256 = ?"
        for copy in column(self._host.db, copies, (purchase.painting, sha)):
            if await asyncio.to_thread(destinations.content_of, copy) == sha:
                data = await asyncio.to_thread(Path(copy).read_bytes)
                await self.files.put(data, ending, patient=True)
                return await _is_whole(path)
        return False


async def _is_whole(path: Path) -> bool:
    try:
        return await spool.in_reader(lambda: wholeness.is_whole(path.read_bytes()), path.stat().st_size)
    except (OSError, MemoryError):
        return path.exists()  # that it cannot be read just now says nothing against it


def _add_submission(tx: Transaction, submission: Submission) -> int:
    names = "token", "sent_at", "upload", "due_at", "expires_at"
    values = {name: getattr(submission, name) for name in names}
    # Until its tracker starts, 0 keeps an economy submission among those that `cancel` looks through.
    values["tracker"] = 0 if submission.upload else None
    return insert(tx, "submission", **values, **msgspec.structs.asdict(submission.origin))


def _columns(purchase: Purchase) -> dict[str, object]:
    price = purchase.price
    return {
        "stage": purchase.stage,
        "billed": purchase.billed,
        "currency": price.currency if price else "",
        "amount": ledger.units(price),
        "reserved": ledger.units(purchase.reserved),
        "estimated": not purchase.reported,
        "stored": len(purchase.good),
        "details": purchase.encode_details(),
    }
