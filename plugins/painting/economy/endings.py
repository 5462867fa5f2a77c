"""A painting's job must end as its line does, though the line can change before, while or after the job ends."""

from functools import partial
from typing import Any

from msgspec.structs import replace

from paintonce.plugins import Host, State, Transaction
from paintonce.plugins.painting.purchases import records
from paintonce.plugins.painting.purchases.records import Purchase
from paintonce.plugins.painting.purchases.selection import Selected
from paintonce.plugins.painting.purchases.stages import Stage
from paintonce.plugins.painting.requests.paintings import Painting, follow_up
from paintonce.plugins.painting.services import Services
from paintonce.plugins.transport import Lost


def end_line(services: Services, tx: Transaction, line: Purchase, **changes: Any) -> None:
    """Record what became of a line, and have its painting's job act on that."""
    if services.purchases.advance(tx, line, now := replace(line, **changes)):
        tell_job(services.host, now, tx)


def tell_job(host: Host, line: Purchase, tx: Transaction) -> None:
    """What the vendor finished is delivered even after a cancel. A job that gave up waiting gets its true end."""
    if not (painting := Painting.load(tx, line.painting)):
        return
    job = host.jobs.rows(tx, [painting.job])[painting.job]
    has_come = line.stage is Stage.READY or line.has_picture
    was_not_lost = job.code == Lost.code and line.failure and line.failure.code != Lost.code
    if not job.finished:
        host.jobs.release(tx, [painting.job])
    elif (has_come and job.state is not State.COMPLETED) or was_not_lost:
        follow_up(host, tx, painting.number, painting.job, buy=False)


def take_up_again(host: Host, tx: Transaction, painting: int) -> None:
    """A doubt is over. A job that gave up would still say that nothing is known, and invite a second purchase."""
    if (one := Selected.load(host, tx, painting)) and one.job.state is State.FAILED:
        follow_up(host, tx, painting, one.painting.job, buy=False)


def check_doubt(host: Host, line: Purchase, tx: Transaction) -> None:
    """For the transaction in which a job gives up on this line. The tracker may have had news since the job looked."""
    now = records.load(tx, line.job)
    if not now or now.failure != line.failure:
        take_up_again(host, tx, line.painting)


async def after_cancel(host: Host, painting: int) -> None:
    """The cancel may have come between a picture's arrival and its delivery."""
    for line in records.of_painting(host.db, painting):
        if line.submission.upload and line.stage in (Stage.READY, Stage.STORED):
            await host.db.write(partial(tell_job, host, line), patient=True)
