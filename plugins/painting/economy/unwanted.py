"""Whether a submission is to be stopped, which it is from the moment at which none of its pictures is wanted.

That is recorded, so a later `recover`, rerun or `rm` cannot undo a stop that the vendor has yet to hear.
"""

from msgspec.structs import replace

from paintonce.plugins import Host, Reader, State, Transaction
from paintonce.plugins.painting.purchases import records
from paintonce.plugins.painting.purchases.records import Purchase
from paintonce.plugins.painting.services import Services
from paintonce.plugins.painting.sql import column

# After `resubmit`, a purchase that has its picture makes the other needless, and so does a later one.
_NEEDED = """SELECT painting.job FROM purchase AS line JOIN painting ON painting.number = line.painting
    WHERE line.submission = ? AND NOT EXISTS (SELECT 1 FROM purchase AS other WHERE other.painting = line.painting
        AND (other.stored OR (other.job > line.job AND other.stage = 'accepted')))"""


async def is_to_stop(services: Services, line: Purchase) -> bool:
    """Of the submission that has this line."""
    host, submission = services.host, line.submission

    def record(tx: Transaction) -> None:
        for each in records.of_submission(tx, submission.number, submission.token):
            services.purchases.advance(tx, each, replace(each, stop_wanted=True))

    if line.stop_wanted:
        return True
    if _is_wanted(host, host.db, submission.number):
        return False
    await host.db.write(record, patient=True)
    return True


def _is_wanted(host: Host, db: Reader, submission: int) -> bool:
    jobs = host.jobs.rows(db, column(db, _NEEDED, (submission,)))
    return any(job.state is not State.CANCELLED for job in jobs.values())
