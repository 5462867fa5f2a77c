"""What becomes of a painting's job when a collector or a tracker learns something of its purchase."""

from paintonce.plugins import Host, JobRow, State, Transaction
from paintonce.plugins.painting.purchases.records import Purchase
from paintonce.plugins.painting.purchases.stages import Stage
from paintonce.plugins.painting.requests.paintings import follow_up
from paintonce.plugins.painting.sql import column
from paintonce.plugins.transport import Lost

_STILL_AWAITED = "UPDATE cell INDEXED BY cell_painting SET awaited = ? WHERE painting = ? AND awaited = ?"


def take_up_again(host: Host, tx: Transaction, painting: int, *ends: State) -> None:
    """Give the painting a job that cannot buy, if its latest has ended in one of these ways."""
    for number, job in _latest(host, tx, painting).items():
        if job.state in ends:
            new = follow_up(host, tx, painting, number, buy=False)
            if job.state is State.FAILED:  # the batches that were waiting for it still are
                tx.execute(_STILL_AWAITED, (new, painting, number))


def picture_came(host: Host, tx: Transaction, painting: int, *ends: State) -> None:
    """It is delivered after these ends. A resubmit that waits need not buy now, so no pause may hold it."""
    for number, job in _latest(host, tx, painting).items():
        if job.is_waiting:
            host.jobs.set_underway(tx, number, True)
            host.jobs.release(tx, [number])
    take_up_again(host, tx, painting, *ends)


def line_changed(host: Host, line: Purchase, tx: Transaction) -> None:
    """What an economy batch finished is delivered even after a cancel. A job that gave up gets its true end."""
    if line.stage is Stage.READY or line.has_picture:
        picture_came(host, tx, line.painting, State.FAILED, State.CANCELLED)
    for number, job in _latest(host, tx, line.painting).items():
        if job.code == Lost.code and line.failure and line.failure.code != Lost.code:
            follow_up(host, tx, line.painting, number, buy=False)
        host.jobs.release(tx, [number])


def _latest(host: Host, tx: Transaction, painting: int) -> dict[int, JobRow]:
    return host.jobs.rows(tx, column(tx, "SELECT job FROM painting WHERE number = ?", (painting,)))
