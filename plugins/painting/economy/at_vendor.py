"""How many of a batch's pictures wait at the vendor, for its status."""

from paintonce.ipc.batches import AtVendor
from paintonce.plugins import Host, Reader

_TRACKED = """SELECT tracker, sum(task IS NOT NULL), sent_at, due_at
    FROM submission INDEXED BY submission_tracked CROSS JOIN purchase ON purchase.submission = submission.number
    WHERE tracker IS NOT NULL AND stage IN ('intended', 'accepted') AND (purchase.batch = ?1 OR EXISTS (
        SELECT 1 FROM cell INDEXED BY cell_painting WHERE cell.painting = purchase.painting AND cell.batch = ?1))
    GROUP BY tracker"""


def at_vendor(host: Host, db: Reader, batch: str) -> tuple[AtVendor | None, str]:
    """Also gives the trouble that any of their trackers has met."""
    rows = list(db.execute(_TRACKED, (batch,)))
    trackers = host.jobs.view(db, [tracker for tracker, *_ in rows])
    trouble = next((job.error.message for job in trackers if job.error), "")
    if not (taken := [row for _, *row in rows if row[0]]):
        return None, trouble
    counts, sent, due = zip(*taken, strict=True)
    return AtVendor(sum(counts), min(sent), max(due)), trouble
