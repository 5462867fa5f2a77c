"""Gather the next paintings of the queue into a file, upload it, and create the vendor's batch."""

import asyncio
import tempfile
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import IO

import httpx
from msgspec.structs import replace

from paintonce.plugins import (
    BadInput,
    Fail,
    Files,
    JobContext,
    Problem,
    Snooze,
    StorageError,
    Transaction,
    job_id,
)
from paintonce.plugins.painting.economy import routes
from paintonce.plugins.painting.providers.accounts import Vendor
from paintonce.plugins.painting.providers.gate import Gate
from paintonce.plugins.painting.purchases import circuit_breaker, records, replies
from paintonce.plugins.painting.purchases.records import Purchase
from paintonce.plugins.painting.purchases.stages import Stage
from paintonce.plugins.painting.purchases.submit import Intent, OnlySome, intent, reserve, send_once
from paintonce.plugins.painting.requests import outgoing
from paintonce.plugins.painting.requests.paintings import Painting, Work, paintings_of
from paintonce.plugins.painting.services import Services
from paintonce.plugins.transport import BadRequest, Blocked, Economy, Line, Unclear

SNOOZE_SECONDS = 24 * 3600  # the tracker releases a job long before


async def send_lines(gate: Gate, services: Services, context: JobContext[Work], vendor: Vendor) -> Purchase:
    """Gives this job's own line."""
    try:
        if not (vendor.order.model.economy and (economy := vendor.account.transport.economy())):
            raise BadRequest("it has no economy route for this model")
        intents = _next_in_line(services, context.number, vendor, min(economy.max_lines, gate.most_lines))
        intents = await _upload(services, context, economy, await _affordable(services, intents))
        gate.last_lines = len(intents)
        line = await _create(services, context, gate, economy, intents)
    except (BadRequest, Blocked) as refusal:
        await services.host.db.write(partial(routes.pause, services.host, vendor, refusal), patient=True)
        raise Snooze(0) from None
    if line.stage is Stage.INTENDED:
        problem = Problem(Unclear.code, f"{vendor.name} gave no clear answer ({line.note}).")
        await services.circuit_breaker.count(circuit_breaker.UNCONFIRMED, vendor.painting, line.job, problem)
    return line


def _next_in_line(services: Services, job: int, vendor: Vendor, most: int) -> list[Intent]:
    host, intents = services.host, [intent(job, vendor)]
    behind = host.jobs.behind(host.db, job, most - 1)
    owners = paintings_of(host, host.db, behind)
    for number in behind:
        painting = Painting.load(host.db, owners[number])
        if not painting or painting.credentials_id != vendor.painting.credentials_id:
            continue
        # If a picture that was given up has come meanwhile, its job delivers that and buys nothing.
        if not records.for_job(host.db, painting.number, number, buying=True):
            intents.append(intent(number, services.accounts.open(painting, token=str(uuid.uuid4()))))
    return intents


async def _affordable(services: Services, intents: list[Intent]) -> list[Intent]:
    """No line can be taken out of the file later, so the reservation is first tried and rolled back."""

    def attempt(tx: Transaction) -> Snooze:
        if isinstance(outcome := reserve(services, intents, tx), Snooze):
            if outcome.seconds:  # or each of them would gather the others, only to hear the same
                services.host.jobs.snooze(tx, [each.purchase.job for each in intents[1:]], outcome.seconds)
            return outcome
        raise OnlySome(len(intents))

    try:
        raise await services.host.db.write(attempt)
    except OnlySome as some:
        return intents[: some.count]


async def _upload(
    services: Services, context: JobContext[Work], economy: Economy, intents: Sequence[Intent]
) -> list[Intent]:
    """Gives those that went into the file, as lines of one submission."""
    vendor, first = intents[0]
    context.report_progress(None, f"uploading an economy batch to {vendor.name}")
    try:
        with tempfile.TemporaryFile(dir=services.host.paths.data) as file:
            written = await _write(services, economy, intents, file)
            size = file.tell()
            file.seek(0)
            try:
                upload = await economy.upload(file, size, first.submission.token)
            except (ValueError, LookupError, TypeError):  # such as a hotel's login page
                raise Unclear("its answer to an upload could not be read") from None
    except OSError as error:
        raise StorageError(f"An economy batch cannot be written: {error.strerror}.") from None
    now = time.time()
    times = {"sent_at": now, "due_at": now + economy.wait, "expires_at": now + economy.lifetime}
    submission = replace(first.submission, upload=upload, **times)
    return [Intent(vendor, replace(purchase, submission=submission)) for vendor, purchase in written]


async def _write(
    services: Services, economy: Economy, intents: Sequence[Intent], file: IO[bytes]
) -> list[Intent]:
    """A painting that does not fit is passed over. It meets its own fault, or leads, when its turn comes."""
    written: list[Intent] = []
    kind, tokens = "", 0
    for vendor, purchase in intents:
        try:
            line, notes = await _line(services, economy, vendor, purchase.job)
        except BadInput as error:
            if not written:
                raise Fail(error.code, error.message, error.next_step) from None
            continue
        if written and line.kind != kind:
            continue
        kind, tokens = line.kind, tokens + line.tokens
        if written and (file.tell() + len(line.data) >= economy.max_bytes or tokens > economy.max_tokens):
            break
        if not _append(services.host.files, file, line.data):
            if written:
                break
            raise StorageError("An economy batch waits for room on the disk (`files.keep_free_mb`).")
        written.append(Intent(vendor, replace(purchase, input_notes=notes)))
    return written


def _append(files: Files, file: IO[bytes], line: bytes) -> bool:
    """False, with the line taken out again, if it reaches into the room that is kept for results on their way."""
    end = file.tell()
    file.writelines((line, b"\n"))
    file.flush()
    if files.has_room:
        return True
    file.truncate(file.seek(end))
    return False


async def _line(
    services: Services, economy: Economy, vendor: Vendor, job: int
) -> tuple[Line, tuple[str, ...]]:
    if not vendor.order.images:
        return economy.line(job_id(job), vendor.order), ()
    order, notes = await outgoing.with_bytes(vendor.order, vendor.painting.spec, services.host.files)
    return await asyncio.to_thread(economy.line, job_id(job), order), notes


async def _create(
    services: Services, context: JobContext[Work], gate: Gate, economy: Economy, intents: Sequence[Intent]
) -> Purchase:
    host, (vendor, first) = services.host, intents[0]
    upload = first.submission.upload
    assert upload

    def record(tx: Transaction) -> list[Purchase] | Snooze:
        if isinstance(lines := reserve(services, intents, tx), list):
            host.jobs.snooze(tx, [line.job for line in lines[1:]], SNOOZE_SECONDS)
        return lines

    async def read(lines: Sequence[Purchase], response: httpx.Response) -> Purchase:
        task = None
        with suppress(Exception):
            task = economy.read_created(response)
        if not (task and task.id):
            return await services.purchases.save(lines[0], note="the reply could not be read")
        return await replies.record_task(services.purchases, lines[0], task)

    request = economy.create(upload, first.submission.token, vendor.order)
    gate.hold(first.submission.token, vendor.account.timeout)
    try:
        return await send_once(services, context, gate, request, intents, record, read)
    except BaseException:  # also a cancel, or the gate would stay held
        gate.checked(first.submission.token, taken=False)
        if not records.load(host.db, first.job):
            with suppress(Exception):  # the vendor lets it expire in any case
                await economy.delete(upload)
        raise
