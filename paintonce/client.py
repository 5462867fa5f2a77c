"""`Client`: the blocking client of `paintonce.ipc`, with the methods that read prompt files."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Unpack

from paintonce.ipc import batches
from paintonce.ipc.arguments import AnyPath, RunOptions, many, new_key
from paintonce.ipc.batches import Plan, Reading, Recipe, Templates
from paintonce.ipc.client import BaseClient
from paintonce.ipc.errors import BadInput
from paintonce.ipc.operations import Operation
from paintonce.ipc.paths import Paths
from paintonce.ipc.session import Steps, ask
from paintonce.ipc.tables import Table

if TYPE_CHECKING:
    from paintonce.reports.export import Export

Rows = AnyPath | Table | Sequence[Mapping[str, object]]


class FileOperations:
    paths: Paths

    @Operation
    def batch(
        self,
        rows: Rows,
        *,
        prompt: str = "{prompt}",
        models: Sequence[str] = (),
        seeds: Sequence[int | str] = (),
        n: int | str = 1,
        size: str | None = None,
        aspect: str | None = None,
        negative: str | None = None,
        images: Sequence[str] = (),
        mask: str | None = None,
        params: Mapping[str, str] | None = None,
        out: AnyPath | None = None,
        fit: str | None = None,
        name: str | None = None,
        source: AnyPath | None = None,
        take: int = 1,
        repeat: int = 1,
        fill_down: Sequence[str] = (),
        where: Sequence[str] = (),
        html: Literal["strip", "keep"] | None = None,
        priority: int = -1,
        encoding: str | None = None,
        format: str | None = None,
        worksheet: str | None = None,
        **options: Unpack[RunOptions],
    ) -> Steps[Plan]:
        """Plan a batch from a file or from rows and, unless `dry_run`, start it. It buys only what is new."""
        templates = Templates(
            prompt=prompt,
            models=many(models),
            seeds=[str(seed) for seed in seeds],
            n=str(n),
            size=size,
            aspect=aspect,
            negative=negative,
            images=many(images),
            mask=mask,
            params=dict(params or {}),
        )
        source = rows if isinstance(rows, str | os.PathLike) else source
        request = batches.Batch(
            table=Table([], [], []),
            folder=os.getcwd(),
            templates=templates,
            source=None if source is None else os.path.realpath(source),
            reading=Reading(encoding=encoding, format=format, worksheet=worksheet),
            name=name,
            out=None if out is None else os.path.expanduser(out),
            fit=fit,
            take=take,
            repeat=repeat,
            fill_down=many(fill_down),
            where=many(where),
            html=html,
            priority=priority,
            **_for_the_wire(options),
        )
        request.table = read_rows(rows, request)
        return ask(batches.BATCH, request)

    @Operation
    def rerun(
        self,
        name: str,
        rows: Rows | None = None,
        *,
        source: AnyPath | None = None,
        **options: Unpack[RunOptions],
    ) -> Steps[Plan]:
        """Run a batch again with its own options, from its file as it is now or from newer rows."""
        recipe = yield from ask(batches.BATCH_RECIPE, batches.BatchRef(name))
        changes = _for_the_wire(options)
        if source := rows if isinstance(rows, str | os.PathLike) else source:
            changes |= {"source": os.path.realpath(source), "reading": reading_for(source, recipe)}
        return (
            yield from ask(
                batches.RERUN, batches.Rerun(name=name, table=reread(rows, recipe), changes=changes)
            )
        )

    @Operation
    def export(
        self,
        name: str,
        out: AnyPath | None = None,
        *,
        takes: Literal["chosen", "all", "kept"] = "chosen",
        fill: str | None = None,
        url_prefix: str | None = None,
        format: str | None = None,
    ) -> Steps["Export"]:
        """A batch's rows with their results, or with the pictures' addresses in the column `fill`. `out` saves it."""
        from paintonce.reports import export

        path = None if out is None else Path(out).expanduser()
        export.check_output(path, format)
        result = yield from export.gather(name, takes, fill, url_prefix)
        if path:
            result.save(path, format, self.paths.data / "exports")
        return result


class Client(BaseClient, FileOperations):
    """Talks to the user's daemon, starting it if need be. Safe across threads and inside an event loop."""


def read_rows(rows: Rows | bytes, recipe: Recipe, reading: Reading | None = None) -> Table:
    # The readers would slow the start of every other command.
    from paintonce.tables import as_table, read_table

    if not isinstance(rows, str | bytes | os.PathLike):
        return as_table(rows, recipe.columns())
    told = reading or recipe.reading
    source = rows if isinstance(rows, bytes) else Path(rows)
    return read_table(
        source, columns=recipe.columns(), encoding=told.encoding, format=told.format, worksheet=told.worksheet
    )


def reread(rows: Rows | bytes | None, recipe: Recipe) -> Table | None:
    """The rows for a rerun. None stands for those of the last run, if they came from no file."""
    if rows is None and (rows := recipe.source) and not os.path.exists(rows):
        raise BadInput(
            f"The batch's file, {recipe.source}, has gone.", "Name the file after the batch's name."
        )
    reading = reading_for(rows, recipe) if isinstance(rows, str | os.PathLike) else None
    return None if rows is None else read_rows(rows, recipe, reading)


def reading_for(file: AnyPath, recipe: Recipe) -> Reading:
    """What was said of a CSV file does not hold for a workbook."""
    return (
        recipe.reading if Path(file).suffix.lower() == Path(recipe.source or "").suffix.lower() else Reading()
    )


def _for_the_wire(options: RunOptions) -> dict[str, Any]:
    budget = options.get("budget")
    return {**options, "budget": budget and many(budget), "ticket": options.get("ticket") or new_key()}
