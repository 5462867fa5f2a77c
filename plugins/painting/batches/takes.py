"""A picture's takes. Each is a painting, and the chosen one is the one that the picture's cells name."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Literal, NamedTuple

from paintonce.plugins import Reader, Transaction, as_json
from paintonce.plugins.painting.sql import AMONG, column, first, update

Verdict = Literal["kept", "rejected"]

_OF_PICTURES = f"""SELECT named.painting, take.painting, take.number, take.verdict, take.redo,
        EXISTS (SELECT 1 FROM cell INDEXED BY cell_painting WHERE cell.painting = take.painting)
            OR EXISTS (SELECT 1 FROM painting JOIN known USING (identity)
                WHERE painting.number = take.painting AND known.painting = take.painting)
    FROM take AS named JOIN take USING (picture) WHERE named.painting {AMONG} ORDER BY take.number"""
_ADD_FIRST = "INSERT OR IGNORE INTO take (painting, picture, number) SELECT value, value, 1 FROM json_each(?)"


class Take(NamedTuple):
    painting: int
    number: int = 1
    verdict: Verdict | None = None
    redo: int | None = None
    is_chosen: bool = True


def of_picture(db: Reader, painting: int) -> list[Take]:
    """All the takes of the picture that this painting is one of, the first first."""
    return of_pictures(db, [painting])[painting]


def of_pictures(db: Reader, paintings: Collection[int]) -> dict[int, list[Take]]:
    found = defaultdict(list)
    for painting, *take in db.execute(_OF_PICTURES, (as_json(paintings),)):
        found[painting].append(Take(*take))
    return {painting: found[painting] or [Take(painting)] for painting in paintings}


def chosen(takes: list[Take]) -> Take:
    """A `paint`'s picture that is wanted in no file goes by its latest take."""
    return next((take for take in takes if take.is_chosen), takes[-1])


def mark(tx: Transaction, painting: int, **values: object) -> None:
    tx.execute(_ADD_FIRST, (as_json([painting]),))
    update(tx, "take", {"painting": painting}, **values)


def set_verdict(tx: Transaction, paintings: Iterable[int], verdict: Verdict | None) -> None:
    tx.execute(_ADD_FIRST, (listed := as_json(paintings),))
    tx.execute(f"UPDATE take SET verdict = ? WHERE painting {AMONG}", (verdict, listed))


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


def is_passed_over(db: Reader, painting: int) -> bool:
    """Whether it is a redo that is neither chosen nor awaited."""
    return any(
        take.painting == painting and take.number > 1 and not take.is_chosen and not is_awaited(db, painting)
        for take in of_picture(db, painting)
    )


def choose_if_awaited(painting: int, tx: Transaction) -> None:
    if is_awaited(tx, painting):
        choose(tx, painting)


def count_kept(db: Reader, identities: Iterable[str]) -> int:
    kept = (
        f"SELECT count(*) FROM known JOIN take USING (painting) WHERE identity {AMONG} AND verdict = 'kept'"
    )
    return int(column(db, kept, (as_json(identities),))[0])
