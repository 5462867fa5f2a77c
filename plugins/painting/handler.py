"""`painting.generate`, one handler for every vendor: where the daemon's calls enter the plugin."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from paintonce.plugins import (
    BadInput,
    Caller,
    Check,
    Handler,
    Host,
    Job,
    JobContext,
    Methods,
    Problem,
    Reader,
    State,
    Transaction,
)
from paintonce.plugins.painting import advice, views
from paintonce.plugins.painting.admission import Admission
from paintonce.plugins.painting.batches import Batches
from paintonce.plugins.painting.catalog import Catalog
from paintonce.plugins.painting.records import JOB_TYPE, Painting, Work
from paintonce.plugins.painting.repairs import removing
from paintonce.plugins.painting.repairs.recovering import Recovering
from paintonce.plugins.painting.repairs.resubmitting import Resubmitting
from paintonce.plugins.painting.settings import Settings
from paintonce.plugins.painting.studio import Studio
from paintonce.plugins.painting.work import aftermath, running
from paintonce.plugins.painting.work.painter import Painter


class Generate(Handler[Work, None]):
    name = JOB_TYPE
    input = Work
    output = type(None)
    migrations = (Path(__file__).with_name("schema.sql").read_text("utf-8"),)
    settings = Settings
    grace = None  # a submit that has left must be heard out; it has a deadline of its own
    enqueue_with = "painting.paint"
    keep = True
    batch_members = """SELECT painting.job AS number FROM cell JOIN painting ON painting.number = cell.painting
        WHERE cell.batch = :batch"""

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._studio = Studio(host)
        self._catalog = Catalog(self._studio)
        self._batches = Batches(self._studio)

    async def execute(self, context: JobContext[Work]) -> None:
        painter = self._painter(context)
        assert painter  # a painting is removed only once its job has ended
        await running.paint(painter)

    def wants_hooks(self, state: State, underway: bool, error: Problem | None) -> bool:
        if not underway or error is None:
            return False
        return state is State.CANCELLED or error.code in advice.STILL_FETCHABLE

    async def on_cancel(self, context: JobContext[Work]) -> None:
        if painter := self._painter(context):
            await aftermath.cancel_task(painter)

    async def on_settled(self, context: JobContext[Work], job: Job) -> None:
        if painter := self._painter(context):
            await aftermath.collect_late(painter, job)

    def _painter(self, context: JobContext[Work]) -> Painter | None:
        painting = Painting.load(self.host.db, context.input.painting or context.number)
        return Painter(self._studio, context, painting) if painting else None

    def queues(self) -> Iterable[str]:
        return self._studio.providers.names()

    def concurrency(self, queue: str) -> int:
        try:
            return self._studio.providers.get(queue).concurrency
        except BadInput:
            return 16  # the jobs must run to collect what they bought, or to say what is wrong

    def describe(self, db: Reader, jobs: Mapping[int, Job]) -> None:
        views.describe(db, self.host.files, jobs)

    def forget(self, tx: Transaction, numbers: Sequence[int], batch: str | None) -> Sequence[int]:
        return removing.forget(self._studio, tx, numbers, batch)

    def methods(self) -> Methods:
        studio = self._studio
        parts = Admission(studio), Recovering(studio), Resubmitting(studio), self._catalog, self._batches
        return {method: serve for part in parts for method, serve in part.methods().items()}

    async def start(self) -> None:
        await self._batches.finish_admissions()
        self.refresh(None)

    def refresh(self, newcomer: Caller | None) -> None:
        self._studio.review(newcomer)
        if not newcomer:
            self.host.db.write(self._studio.budgets.reconsider, patient=True)

    def checks(self, caller: Caller) -> list[Check]:
        return self._catalog.checks(caller)

    async def close(self) -> None:
        await self._studio.accounts.network.close()
