"""A picture's takes. Each is a painting, and the chosen one is the one that the picture's cells name."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from paintonce.plugins import Reader, Transaction, as_json
from paintonce.plugins.painting.sql import AMONG, column, first, update

Verdict = Literal["kept", "rejected"]

_OF_PICTURE = """SELECT take.painting, take.number, take.verdict, take.redo,
        EXISTS (SELECT 1 FROM cell INDEXED BY cell_painting WHERE cell.painting = take.painting)
    FROM take AS named JOIN take USING (picture) WHERE named.painting = ? ORDER BY take.number"""


class Take(NamedTuple):
    painting: int
    number: int = 1
    verdict: Verdict | None = None
    redo: int | None = None
    is_chosen: bool = True


def of_picture(db: Reader, painting: int) -> list[Take]:
    """All the takes of the picture that this painting is one of, the first first."""
    return [Take(*row) for row in db.execute(_OF_PICTURE, (painting,))] or [Take(painting)]


def chosen(takes: list[Take]) -> Take:
    """A picture that is wanted nowhere, as its row has changed, goes by its latest take."""
    return next((take for take in takes if take.is_chosen), takes[-1])


def mark(tx: Transaction, painting: int, **values: object) -> None:
    tx.execute("INSERT OR IGNORE INTO take (painting, picture, number) VALUES (?1, ?1, 1)", (painting,))
    update(tx, "take", {"painting": painting}, **values)


def add(tx: Transaction, painting: int, after: int, number: int, batch: str) -> None:
    """A new take, which is to follow the chosen one."""
    mark(tx, after, redo=painting)
    tx.execute(
        """INSERT INTO take (painting, picture, number, batch, claim)
        SELECT ?1, picture, ?2, ?3, ?1 FROM take WHERE painting = ?4""",
        (painting, number, batch, after),
    )


def choose(tx: Transaction, painting: int) -> None:
    """Its files are still to be delivered."""
    others = as_json(take.painting for take in of_picture(tx, painting))
    tx.execute(
        f"UPDATE cell INDEXED BY cell_painting SET painting = ? WHERE painting {AMONG}", (painting, others)
    )
    tx.execute(f"UPDATE take SET redo = NULL WHERE painting {AMONG}", (others,))
    same_identity = "identity = (SELECT identity FROM painting WHERE number = ?1)"
    tx.execute(f"UPDATE known SET painting = ?1 WHERE {same_identity}", (painting,))


def is_awaited(db: Reader, painting: int) -> bool:
    """Whether it is a redo that becomes chosen once it is stored."""
    return bool(first(db, "SELECT 1 FROM take WHERE redo = ?", (painting,)))


def choose_if_awaited(painting: int, tx: Transaction) -> None:
    if is_awaited(tx, painting):
        choose(tx, painting)


def count_kept(db: Reader, identities: Iterable[str]) -> int:
    kept = (
        f"SELECT count(*) FROM known JOIN take USING (painting) WHERE identity {AMONG} AND verdict = 'kept'"
    )
    return int(column(db, kept, (as_json(identities),))[0])
