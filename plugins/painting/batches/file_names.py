"""The file name of each cell of a batch."""

import os
from collections.abc import Sequence
from functools import lru_cache

from paintonce.ipc.batches import Batch, split_template
from paintonce.ipc.tables import column_key
from paintonce.plugins.painting.batches.templates import RowTemplates
from paintonce.plugins.painting.requests import destinations
from paintonce.plugins.painting.requests.spec import Spec


class Namer:
    def __init__(self, batch: Batch, form: RowTemplates) -> None:
        self._batch = batch
        self._form = form
        self._into_folder = _names_folder(batch.folder, form.out.text)
        self._repeats: dict[tuple[str, str], int] = {}

    def name(
        self, number: int, row: Sequence[str], provider: str, spec: Spec, identity: str, repeat: int
    ) -> str:
        """Rows that ask for the same picture under the same name are numbered."""
        batch, out = self._batch, self._form.out
        model = f"{provider}-{spec.model.rpartition('/')[2]}"
        seed = "" if spec.seed is None else str(spec.seed)
        # After the row's own cells come the `OUT_FIELDS`.
        path = out.fill(
            [*row, spec.prompt, model, seed, str(batch.take), str(number + 1), str(repeat)], destinations.safe
        )
        if self._into_folder:
            path = f"{path}/{self._own_name(row, spec.prompt, model, seed)}"
        if batch.take > 1 and "take" not in out.names:
            path = _with_suffix(path, f"-take{batch.take}")
        if repeat > 1 and "repeat" not in out.names:
            path = _with_suffix(path, f"-r{repeat}")
        if len(path.encode()) > destinations.MAX_NAME_BYTES:
            path = "/".join(map(destinations.shorten, path.split("/")))
        folder, slash, name = path.rpartition("/")
        path = _in_full(batch.folder, folder + slash) + name
        alike = self._repeats[path, identity] = self._repeats.get((path, identity), 0) + 1
        return _with_suffix(path, f"_{alike}") if alike > 1 else path

    def key(self) -> tuple[list[int], bool] | None:
        """The columns that name a row's file, and whether its number does. None if its request names it."""
        out = self._form.out
        names = set(map(column_key, out.names))
        if self._into_folder or "prompt" in names:
            return None
        return [index for index in out.indexes if index < len(self._batch.table.columns)], "row" in names

    def _own_name(self, row: Sequence[str], prompt: str, model: str, seed: str) -> str:
        # From the row's own cells, so that sorting the sheet or changing an option keeps the name.
        cells = "\0".join(sorted(map(row.__getitem__, self._form.used_columns)))
        name = f"{destinations.slug(prompt)}-{destinations.digest(cells or prompt)}"
        if len(self._batch.templates.models) > 1:
            name += f"-{destinations.slug(model)}"
        if len(self._batch.templates.seeds) > 1:
            name += f"-s{seed}"
        return name


@lru_cache(256)
def _in_full(base: str, folder: str) -> str:
    """With its final slash."""
    return os.path.join(os.path.normpath(os.path.join(base, folder)), "")


def _names_folder(base: str, out: str) -> bool:
    """Whether `out` leaves the files' names to us. Raises if it ends in a format that we do not write."""
    last = out.rpartition("/")[2]
    if len(split_template(last)) == 1:
        return destinations.is_folder(os.path.join(base, out))
    if not last.endswith("}"):
        # Only to have the ending checked.
        destinations.is_folder(f"/name{last.rpartition('}')[2]}")
    return False


def _with_suffix(path: str, suffix: str) -> str:
    stem, ending = destinations.split(path)
    return f"{stem}{suffix}{ending}"
