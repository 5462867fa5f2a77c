"""The `JobContext` of a job that runs in this daemon."""

from collections.abc import Callable, Mapping
from typing import Any

import msgspec
import structlog
from structlog.typing import FilteringBoundLogger

from paintonce.daemon.jobs.attempt import MAX_PAYLOAD_BYTES
from paintonce.ipc.jobs import Progress
from paintonce.plugins import Fail, Files, Handler, Transaction, job_id


class Context:
    # Class-level defaults, because most jobs never set these.
    progress: Progress | None = None
    closed = False  # the job has moved on, and this attempt may write no more
    finishers: tuple[Callable[[Transaction], object], ...] = ()
    _input: Any = msgspec.UNSET

    def __init__(
        self,
        handler: Handler[Any, Any],
        number: int,
        attempt: int,
        payload: bytes,
        metadata: bytes | None,
        progressed: Callable[[int], None],
    ) -> None:
        self.handler = handler
        self.number = number
        self.attempt = attempt
        self.metadata: Mapping[str, Any] = msgspec.msgpack.decode(metadata) if metadata else {}
        self._payload = payload
        self._progressed = progressed

    @property
    def id(self) -> str:
        return job_id(self.number)

    @property
    def input(self) -> Any:
        # Decoded inside the attempt, so that an input which no longer fits fails only its own job.
        if self._input is msgspec.UNSET:
            self._input = msgspec.msgpack.decode(self._payload, type=self.handler.input)
        return self._input

    @property
    def log(self) -> FilteringBoundLogger:
        logger: FilteringBoundLogger = structlog.get_logger().bind(job=self.id, type=self.handler.name)
        return logger

    @property
    def files(self) -> Files:
        return self.handler.host.files

    async def patch_metadata(self, **changes: Any) -> None:
        def patch(tx: Transaction) -> None:
            if self.closed:
                raise RuntimeError("This attempt was stopped and may no longer write.")
            (stored,) = next(tx.execute("SELECT metadata FROM job WHERE number = ?", (self.number,)))
            merged = msgspec.msgpack.encode((msgspec.msgpack.decode(stored) if stored else {}) | changes)
            if len(merged) > MAX_PAYLOAD_BYTES:
                raise Fail(
                    "JOB_PAYLOAD_TOO_LARGE", "The metadata is over 1 MiB.", "Put it in the file store."
                )
            tx.execute("UPDATE job SET metadata = ? WHERE number = ?", (merged, self.number))
            tx.after_commit(lambda: setattr(self, "metadata", msgspec.msgpack.decode(merged)))

        await self.handler.host.db.write(patch, patient=True)

    def report_progress(
        self, percent: float | None = None, detail: str = "", *, trouble: bool = False
    ) -> None:
        text = str(detail)[:1000].encode(errors="replace").decode()
        progress = Progress(None if percent is None else float(percent), text, bool(trouble))
        if progress != self.progress:
            self.progress = progress
            self._progressed(self.number)

    def on_finish(self, change: Callable[[Transaction], object]) -> None:
        self.finishers += (change,)
