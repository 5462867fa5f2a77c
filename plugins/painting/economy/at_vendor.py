"""How many of a batch's pictures wait at the vendor, for its status and its plan."""

from collections.abc import Collection, Iterator

from paintonce.ipc.batches import AtVendor
from paintonce.plugins import Host, Reader, as_json
from paintonce.plugins.painting.batches import sharing
from paintonce.plugins.painting.purchases import records
from paintonce.plugins.painting.sql import AMONG, column

_TAKES = f"SELECT take.painting FROM take AS own JOIN take USING (picture) WHERE own.painting {AMONG}"
TRACKED_LINES = """submission INDEXED BY submission_tracked
    CROSS JOIN purchase ON purchase.submission = submission.number
    WHERE tracker IS NOT NULL AND stage IN ('intended', 'accepted')"""
_TRACKED = f"""SELECT tracker, min(job), sum(task IS NOT NULL), sent_at, due_at FROM {TRACKED_LINES}
    AND (purchase.batch = ?1 OR EXISTS (
        SELECT 1 FROM cell INDEXED BY cell_painting WHERE cell.painting = purchase.painting AND cell.batch = ?1))
    GROUP BY tracker"""
_PAINTINGS = f"SELECT painting FROM {TRACKED_LINES} AND task IS NOT NULL"


def at_vendor(host: Host, db: Reader, batch: str) -> tuple[AtVendor | None, str]:
    """Also gives the trouble that any of their trackers has met."""
    rows = list(db.execute(_TRACKED, (batch,)))
    trackers = host.jobs.view(db, [tracker for tracker, *_ in rows])
    trouble = next((job.error.message for job in trackers if job.error), "")
    # Where one line has a failure they all have, as the vendor does not show their submission.
    taken = [row for _, job, *row in rows if row[0] and (line := records.load(db, job)) and not line.failure]
    if not taken:
        return None, trouble
    counts, sent, due = zip(*taken, strict=True)
    return AtVendor(sum(counts), min(sent), max(due)), trouble


def paintings(db: Reader) -> set[int]:
    return set(column(db, _PAINTINGS))


def vendor_wait_notes(db: Reader, wanted: Collection[int], economy: bool) -> Iterator[str]:
    """A plan counts these paintings as bought, though no picture has come yet."""
    if count := len(paintings(db).intersection(wanted)):
        said = (
            f"The vendor has {count:,} of these pictures in an economy batch, so this run does not buy them."
        )
        other_way = (
            "To buy them at once, `cancel` the batch, `wait` for it and run it again. The vendor may bill those "
            "that it has painted, and not every vendor hands them over after a cancel."
        )
        yield said if economy else f"{said} {other_way}"


def count_unwanted(host: Host, db: Reader, batch: str, wanted: Collection[int]) -> int:
    """The batch's pictures at the vendor that a run cancels if it wants only these paintings' pictures."""
    if not (away := paintings(db)):
        return 0
    away -= {*wanted, *column(db, _TAKES, (as_json(wanted),))}
    jobs = host.jobs.rows(db, column(db, f"SELECT job FROM painting WHERE number {AMONG}", (as_json(away),)))
    own = [number for number, job in jobs.items() if job.batch == batch and not job.finished]
    return len(own) - len(sharing.wanted_elsewhere(host, db, batch, own))
