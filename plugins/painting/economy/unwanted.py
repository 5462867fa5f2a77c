"""Whether a submission is to be stopped, which it is from the moment at which none of its pictures is wanted.

That is recorded, so a later `recover`, rerun or `rm` cannot undo a stop that the vendor has yet to hear.
"""

from msgspec.structs import replace

from paintonce.plugins import State, Transaction
from paintonce.plugins.painting.purchases import records
from paintonce.plugins.painting.services import Services
from paintonce.plugins.painting.sql import column

# After `resubmit`, a purchase that has its picture makes the other needless, and so does a later one.
_NEEDED = """SELECT painting.job FROM purchase AS line JOIN painting ON painting.number = line.painting
    WHERE line.submission = ? AND NOT EXISTS (SELECT 1 FROM purchase AS other WHERE other.painting = line.painting
        AND (other.stored OR (other.job > line.job AND other.stage = 'accepted')))"""


def decide(services: Services, job: int, tx: Transaction) -> bool:
    """Whether the submission that has this job's line is to be stopped."""
    line = records.load(tx, job)
    if not line or line.stop_wanted:
        return bool(line)
    jobs = services.host.jobs.rows(tx, column(tx, _NEEDED, (line.submission.number,)))
    if any(each.state is not State.CANCELLED for each in jobs.values()):
        return False
    for each in records.of_submission(tx, line.submission.number, line.submission.token):
        services.purchases.advance(tx, each, replace(each, stop_wanted=True))
    return True
