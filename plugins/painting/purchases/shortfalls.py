"""How what the vendor made falls short of what was asked for: in words for a job, and counted for a batch.

Only paintings that fall short have a row in `shortfall`, so counting a batch decodes nothing.
"""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from paintonce.ipc.batches import Shortfall
from paintonce.plugins import Reader
from paintonce.plugins.painting.purchases.records import Details
from paintonce.plugins.painting.requests.spec import Spec, decode_spec
from paintonce.plugins.transport import Size

_ASPECT_TOLERANCE = 0.05
_COUNT = """SELECT sum(wrong_size), sum(missing), sum(flagged), max(size_note) FROM cell
    CROSS JOIN shortfall USING (painting) WHERE batch = ? AND EXISTS (SELECT 1 FROM shortfall)"""
_BOUGHT = """SELECT number, spec, details FROM purchase CROSS JOIN painting ON number = purchase.painting
    WHERE stored > 0 AND details IS NOT NULL ORDER BY purchase.job"""


class Found(NamedTuple):
    wrong_sizes: list[str]  # a note for each such picture
    missing: int
    flagged: int


def find(spec: Spec, purchase: Details) -> Found:
    results = purchase.results
    sizes = [r.image.size for r in results if r.image and r.image.size and not r.flagged]
    return Found(
        wrong_sizes=[note for size in sizes if (note := _size_note(spec, size))],
        missing=max(spec.n - len(results), 0) if results else 0,
        flagged=sum(result.flagged for result in results),
    )


def notes(spec: Spec, purchase: Details) -> Iterator[str]:
    found, made = find(spec, purchase), len(purchase.results)
    if made and made != spec.n:
        yield f"The vendor made {made} of {spec.n} images. {purchase.note}".strip()
    if found.flagged:
        yield f"The vendor's filter flagged {found.flagged} of {made} images. Those stay in the store, undelivered."
    yield from dict.fromkeys(found.wrong_sizes)


def record(painting: int, spec: Spec, purchase: Details, tx: Reader) -> None:
    wrong_sizes, missing, flagged = found = find(spec, purchase)
    if any(found):
        row = painting, len(wrong_sizes), missing, flagged, max(wrong_sizes, default="")
        tx.execute("REPLACE INTO shortfall VALUES (?, ?, ?, ?, ?)", row)
    else:
        tx.execute("DELETE FROM shortfall WHERE painting = ?", (painting,))


def record_all(db: Reader) -> None:
    """The migration that counts what was bought before there was a table for it."""
    for painting, spec, details in db.execute(_BOUGHT):
        record(painting, decode_spec(spec), msgspec.msgpack.decode(details, type=Details), db)


def of_batch(db: Reader, batch: str) -> list[Shortfall]:
    ((wrong_size, missing, flagged, example),) = db.execute(_COUNT, (batch,))
    counted = [
        Shortfall("wrong_size", wrong_size, f"The vendor chose another size. One example: {example}"),
        Shortfall("missing", missing, "The vendor made fewer pictures than were asked for."),
        Shortfall("flagged", flagged, "The vendor's filter held them back. They stay in the store."),
    ]
    return [each for each in counted if each.count]


def _size_note(spec: Spec, size: Size) -> str:
    width, _, height = (spec.aspect or "").partition(":")
    if spec.size and size != spec.size:
        return f"Asked for {spec.size.text()}, and got {size.text()}."
    if height and abs(size.width * int(height) / (size.height * int(width) or 1) - 1) > _ASPECT_TOLERANCE:
        return f"Asked for the aspect {spec.aspect}, and got {size.text()}."
    return ""
