"""`rm`: forget paintings, but not what they cost."""

from collections.abc import Sequence

from paintonce.plugins import Host, Transaction, as_json, job_id
from paintonce.plugins.painting.purchases.stages import Stage
from paintonce.plugins.painting.requests.paintings import BATCH_SOURCE, SOURCE, paintings_of
from paintonce.plugins.painting.sql import AMONG, column, first

_TAKES_STILL_WANTED = f"""SELECT own.painting FROM take AS own CROSS JOIN take AS chosen USING (picture)
    CROSS JOIN cell INDEXED BY cell_painting ON cell.painting = chosen.painting WHERE own.painting {AMONG}"""


def forget(host: Host, tx: Transaction, numbers: Sequence[int], batch: str | None) -> list[int]:
    """Give the jobs that may go. Removing a batch spares the paintings that another batch wants."""
    owners = paintings_of(host, tx, numbers)
    listed = as_json(owners.values())
    # A batch goes in steps, and a picture's takes may be in different ones.
    same_picture = (
        f"SELECT other.painting FROM take JOIN take AS other USING (picture) WHERE take.painting {AMONG}"
    )
    leaving = as_json([*owners.values(), *column(tx, same_picture, (listed,))]) if batch else listed
    tx.execute(
        f"DELETE FROM cell INDEXED BY cell_painting WHERE painting {AMONG} AND batch = coalesce(?, batch)",
        (leaving, batch),
    )
    spared = set(column(tx, f"SELECT painting FROM cell WHERE painting {AMONG}", (listed,)))
    spared.update(column(tx, _TAKES_STILL_WANTED, (listed,)) if batch else ())
    host.jobs.move(tx, [job for job, painting in owners.items() if painting in spared], "")
    _remove_paintings(host, tx, [painting for painting in owners.values() if painting not in spared])
    if batch and not first(tx, "SELECT 1 FROM cell WHERE batch = ? LIMIT 1", (batch,)):
        _remove_batch(host, tx, batch)
    return [job for job, painting in owners.items() if painting not in spared]


def _remove_paintings(host: Host, tx: Transaction, paintings: Sequence[int]) -> None:
    listed = (as_json(paintings),)
    purchases = list(tx.execute(f"SELECT submission, collector FROM purchase WHERE painting {AMONG}", listed))
    host.jobs.cancel(tx, [collector for _, collector in purchases if collector])
    tx.execute(f"DELETE FROM painting WHERE number {AMONG}", listed)
    tx.execute(f"DELETE FROM delivery WHERE painting {AMONG}", listed)
    emptied = "stage = ?, stored = 0, submission = NULL, collector = NULL, details = NULL"
    tx.execute(f"UPDATE purchase SET {emptied} WHERE painting {AMONG}", (Stage.REMOVED, *listed))
    unused = "NOT EXISTS (SELECT 1 FROM purchase WHERE submission = submission.number)"
    submissions = as_json(submission for submission, _ in purchases)
    tx.execute(f"DELETE FROM submission WHERE number {AMONG} AND {unused}", (submissions,))
    host.files.release(tx, SOURCE, map(job_id, paintings))


def _remove_batch(host: Host, tx: Transaction, batch: str) -> None:
    tx.execute("DELETE FROM batch WHERE name = ?", (batch,))
    tx.execute("DELETE FROM budget_member WHERE batch = ?", (batch,))
    host.files.release(tx, BATCH_SOURCE, [batch])
    host.jobs.resume(tx, [pause for pause in host.jobs.pauses if pause.batch == batch])
