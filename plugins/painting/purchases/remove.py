"""`rm`: forget paintings, but not what they cost."""

from collections.abc import Sequence

from paintonce.plugins import Host, Transaction, as_json, job_id
from paintonce.plugins.painting.batches import takes
from paintonce.plugins.painting.economy import tracker
from paintonce.plugins.painting.economy.at_vendor import TRACKED_LINES
from paintonce.plugins.painting.purchases import claims
from paintonce.plugins.painting.purchases.stages import Stage
from paintonce.plugins.painting.purchases.store import UNUSED
from paintonce.plugins.painting.requests.paintings import BATCH_SOURCE, SOURCE, paintings_of
from paintonce.plugins.painting.sql import AMONG, column, first

_TAKES_WANTED_ELSEWHERE = f"""SELECT own.painting FROM take AS own CROSS JOIN take AS chosen USING (picture)
    CROSS JOIN cell INDEXED BY cell_painting ON cell.painting = chosen.painting
    WHERE own.painting {AMONG} AND cell.batch != ?"""
_OTHER_TAKES = f"""SELECT own.painting, other.painting, job FROM take AS own JOIN take AS other USING (picture)
    JOIN painting ON painting.number = other.painting WHERE own.painting {AMONG} AND other.painting != own.painting"""
_ONE_LINE_OF_EACH = f"SELECT min(job) FROM {TRACKED_LINES} AND painting {AMONG} GROUP BY submission.number"
_STORED = f"SELECT painting FROM purchase WHERE painting {AMONG} AND stored"


def forget(host: Host, tx: Transaction, numbers: Sequence[int], batch: str | None) -> list[int]:
    """Give the jobs that may go. Removing a batch spares the paintings that another batch wants."""
    owners = paintings_of(host, tx, numbers)
    others = list(tx.execute(_OTHER_TAKES, (as_json(owners.values()),)))
    jobs = host.jobs.rows(tx, [job for *_, job in others])
    going_on = [(own, other, jobs[job]) for own, other, job in others if not jobs[job].finished]
    leaving = set(owners.values())
    if batch:
        # A redo that has not ended keeps its picture in the batch, and so the budget that it must fit.
        leaving -= {own for own, _, job in going_on if job.batch == batch}
        owners = {job: painting for job, painting in owners.items() if painting in leaving}
        # A batch goes in steps, and a picture's takes may be in different ones. A failed redo goes alone.
        stored = set(column(tx, _STORED, (as_json(leaving),))) if others else set()
        leaving |= {other for own, other, _ in others if own in stored}
    else:
        for painting in {own for own, *_ in others}:
            _choose_another(tx, painting, leaving, {other for _, other, _ in going_on})
    tx.execute(
        f"DELETE FROM cell INDEXED BY cell_painting WHERE painting {AMONG} AND batch = coalesce(?, batch)",
        (as_json(leaving), batch),
    )
    listed = as_json(owners.values())
    spared = set(column(tx, f"SELECT painting FROM cell WHERE painting {AMONG}", (listed,)))
    spared.update(column(tx, _TAKES_WANTED_ELSEWHERE, (listed, batch)) if batch else ())
    host.jobs.move(tx, [job for job, painting in owners.items() if painting in spared], "")
    _remove_paintings(host, tx, [painting for painting in owners.values() if painting not in spared])
    if batch and not first(tx, "SELECT 1 FROM cell WHERE batch = ? LIMIT 1", (batch,)):
        _remove_batch(host, tx, batch)
    return [job for job, painting in owners.items() if painting not in spared]


def _choose_another(tx: Transaction, painting: int, leaving: set[int], going_on: set[int]) -> None:
    """A picture outlives its chosen take if it has others, or else a rerun would buy it again."""
    every = takes.of_picture(tx, painting)
    left = [take for take in every if take.painting not in leaving]
    if left and takes.chosen(every).painting == painting:
        usable = going_on.union(column(tx, _STORED, (as_json(take.painting for take in left),)))
        best = max(
            left,
            key=lambda take: (
                take.painting in going_on,
                take.painting in usable,
                take.verdict == "kept",
                take.verdict != "rejected",
                take.number,
            ),
        )
        takes.choose(tx, best.painting)


def _remove_paintings(host: Host, tx: Transaction, paintings: Sequence[int]) -> None:
    listed = (as_json(paintings),)
    purchases = list(tx.execute(f"SELECT submission, collector FROM purchase WHERE painting {AMONG}", listed))
    host.jobs.cancel(tx, [collector for _, collector in purchases if collector])
    running = [tracker.orphan(tx, job) for job in column(tx, _ONE_LINE_OF_EACH, listed)]
    tx.execute(f"DELETE FROM painting WHERE number {AMONG}", listed)
    tx.execute(f"DELETE FROM delivery WHERE painting {AMONG}", listed)
    emptied = "stage = ?, stored = 0, submission = NULL, collector = NULL, details = NULL"
    tx.execute(f"UPDATE purchase SET {emptied} WHERE painting {AMONG}", (Stage.REMOVED, *listed))
    submissions = as_json(submission for submission, _ in purchases)
    gone = column(
        tx, f"DELETE FROM submission WHERE number {AMONG} AND {UNUSED} RETURNING number", (submissions,)
    )
    for orphan in running:
        if orphan and orphan.submission.number in gone:
            tracker.stop(host, orphan, tx)
    host.files.release(tx, SOURCE, map(job_id, paintings))


def _remove_batch(host: Host, tx: Transaction, batch: str) -> None:
    tx.execute("DELETE FROM batch WHERE name = ?", (batch,))
    tx.execute("DELETE FROM budget_member WHERE batch = ?", (batch,))
    claims.release_unused(tx, batch)
    host.files.release(tx, BATCH_SOURCE, [batch])
    host.jobs.resume(tx, [pause for pause in host.jobs.pauses if pause.batch == batch])
