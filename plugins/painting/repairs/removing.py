"""`rm`: forget paintings, but not what they cost."""

from collections.abc import Sequence
from functools import partial

from paintonce.plugins import Host, Transaction, as_json, job_id
from paintonce.plugins.painting import jobs
from paintonce.plugins.painting.records import BATCH_SOURCE, SOURCE
from paintonce.plugins.painting.sql import AMONG, column, first
from paintonce.plugins.painting.studio import Studio


def forget(studio: Studio, tx: Transaction, numbers: Sequence[int], batch: str | None) -> list[int]:
    """Give the jobs that may go. Removing a batch spares the paintings that another batch wants."""
    owners = jobs.paintings_of(tx, numbers)
    listed = as_json(owners.values())
    tx.execute(
        f"DELETE FROM cell INDEXED BY cell_painting WHERE painting {AMONG} AND batch = coalesce(?, batch)",
        (listed, batch),
    )
    spared = set(column(tx, f"SELECT painting FROM cell WHERE painting {AMONG}", (listed,)))
    studio.host.jobs.move(tx, [job for job, painting in owners.items() if painting in spared], "")
    _remove_paintings(studio, tx, [painting for painting in owners.values() if painting not in spared])
    if batch and not first(tx, "SELECT 1 FROM cell WHERE batch = ? LIMIT 1", (batch,)):
        _remove_batch(studio.host, tx, batch)
    return [job for job, painting in owners.items() if painting not in spared]


def _remove_paintings(studio: Studio, tx: Transaction, paintings: Sequence[int]) -> None:
    listed = (as_json(paintings),)
    tx.execute(f"DELETE FROM painting WHERE number {AMONG}", listed)
    tx.execute(f"DELETE FROM delivery WHERE painting {AMONG}", listed)
    tx.execute(f"UPDATE purchase SET trail = NULL, stored = 0 WHERE painting {AMONG}", listed)
    studio.host.files.release(tx, SOURCE, map(job_id, paintings))
    for painting in paintings:
        tx.after_commit(partial(studio.stop_collector, painting))


def _remove_batch(host: Host, tx: Transaction, batch: str) -> None:
    tx.execute("DELETE FROM batch WHERE name = ?", (batch,))
    tx.execute("DELETE FROM budget WHERE kind = 'batch' AND name = ?", (batch,))
    host.files.release(tx, BATCH_SOURCE, [batch])
    host.jobs.resume(tx, [pause for pause in host.jobs.pauses if pause.batch == batch])
