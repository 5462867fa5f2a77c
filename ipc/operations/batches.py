"""Operations on batches."""

from msgspec.structs import replace

from paintonce.ipc import batches
from paintonce.ipc.batches import BatchStatus, Cell, Layout
from paintonce.ipc.operations import Operation
from paintonce.ipc.session import Steps, ask, deadline_after
from paintonce.ipc.wire import Nothing


class BatchOperations:
    @Operation
    def batch_names(self) -> Steps[list[str]]:
        return ask(batches.BATCH_NAMES, Nothing())

    @Operation
    def batch_status(self, name: str, wait: float | None = 0, *, brief: bool = False) -> Steps[BatchStatus]:
        """How a batch stands, after waiting up to `wait` seconds for it to finish or stall. None is for ever."""
        return ask(
            batches.BATCH_STATUS, batches.Watch(name=name, timeout=None, brief=brief), deadline_after(wait)
        )

    @Operation
    def batch_results(self, name: str, *, with_fixes: bool = False) -> Steps[tuple[Layout, list[Cell]]]:
        """A batch's rows, and each cell's painting."""
        layout = yield from ask(batches.BATCH_LAYOUT, batches.BatchRef(name))
        cells: list[Cell] = []
        wanted = batches.Cells(name=name, with_fixes=with_fixes)
        while page := (yield from ask(batches.BATCH_CELLS, wanted)):
            cells += page
            wanted = replace(wanted, start=page[-1].position + 1)
        return layout, cells
