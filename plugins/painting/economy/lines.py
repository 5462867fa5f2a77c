"""An economy painting's own job, until its line has ended.

The first job in the queue sends a submission for itself and those behind it. They all then snooze, and take no
place, until the submission's tracker releases them. From there on each is an ordinary painting.
"""

import time
from functools import partial

from paintonce.plugins import Fail, Host, JobContext, Snooze, State, Transaction
from paintonce.plugins.painting.economy import tracker
from paintonce.plugins.painting.economy.sending import SNOOZE_SECONDS, send_lines
from paintonce.plugins.painting.purchases import failures, news, records
from paintonce.plugins.painting.purchases.records import Purchase
from paintonce.plugins.painting.purchases.stages import Stage
from paintonce.plugins.painting.purchases.submit import count_resend, submit
from paintonce.plugins.painting.requests.paintings import Painting, Work
from paintonce.plugins.painting.services import Services

_MOST_RESENDS = 2


async def ended_line(
    services: Services, context: JobContext[Work], painting: Painting, line: Purchase | None
) -> Purchase:
    host = services.host
    if not line:
        gate = services.providers.traffic[painting.provider].gates[painting.spec.model]
        with gate.closed():
            _, line = await submit(services, context, painting, gate, partial(send_lines, gate))
        if line.stage is Stage.REMOVED:  # the tracker heard of a refusal before this job had its answer
            raise Snooze(0)
    elif line.results and not line.is_at_vendor and not context.metadata.get("reread"):
        line = await _reopen_if_gone(services, context, line)
    if line.is_at_vendor:
        # The tracker has doubts, and goes on looking. The user may prefer to buy it again.
        if line.failure:
            context.on_finish(partial(_check_doubt, host, line))
            raise Fail(line.failure.code, line.failure.message)
        await host.db.write(partial(tracker.follow, host, line.submission.number), patient=True)
        raise Snooze(SNOOZE_SECONDS)
    may_resend = line.failure and line.failure.code == failures.NOT_RUN and line.job == context.number
    if may_resend and await count_resend(context, "unrun") <= _MOST_RESENDS:
        await services.purchases.withdraw(line)
        raise Snooze(0)
    return line


def _check_doubt(host: Host, line: Purchase, tx: Transaction) -> None:
    """For the transaction in which the job gives up. The tracker may have had news since the job looked."""
    now = records.load(tx, line.job)
    if not now or now.failure != line.failure:
        news.take_up_again(host, tx, line.painting, State.FAILED)


async def _reopen_if_gone(services: Services, context: JobContext[Work], line: Purchase) -> Purchase:
    """A picture that has gone from the store is read again from the results, if the vendor still has those."""
    line = await services.purchases.check_files(line)
    gone = any(not (result.image or result.link or result.flagged) for result in line.results)
    if not gone or time.time() > (line.submission.expires_at or 0):
        return line
    line = await services.purchases.save(line, stage=Stage.ACCEPTED, failure=None)
    await context.patch_metadata(reread=True)  # last, so that a crash cannot use up the one reading
    return line
