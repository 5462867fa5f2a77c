"""Two batches that have the same pictures in different files, as a sheet and its sorted copy do with `{row}`.

Every job delivers for both batches, so one of them has to give up each file that they disagree about.
"""

from collections.abc import Collection, Mapping

from paintonce.plugins import Reader
from paintonce.plugins.painting.requests import destinations

_OTHERS = """SELECT batch, number < coalesce((SELECT number FROM batch WHERE name = ?2), number + 1),
        painting, destination
    FROM batch CROSS JOIN cell ON batch = name WHERE name != ?2 AND substr(destination, 1, length(?1)) = ?1"""


def displaced(
    db: Reader, batch: str, wanted: Mapping[str, int | None], restored: Collection[str]
) -> list[tuple[int, str]]:
    """The other batches' paintings that lose a file to this run, each with that file.

    `wanted` gives this run's painting for each file, if it exists yet. The later batch has its way, and an earlier one
    only in the files that it has `restored`.
    """
    if not (own := set(filter(None, wanted.values()))):
        return []
    others = list(db.execute(_OTHERS, (destinations.common_start(wanted), batch)))
    theirs = {(other, painting) for other, _, painting, _ in others}
    lost = []
    for other, is_earlier, painting, file in others:
        if wanted.get(file, painting) == painting:
            continue
        moved_away, moved_here = painting in own, (other, wanted[file]) in theirs
        if (moved_away or moved_here) if is_earlier else (moved_away and file in restored):
            lost.append((painting, file))
    return lost
