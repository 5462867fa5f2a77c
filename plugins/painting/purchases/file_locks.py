"""One job at a time writes a file, so that each knows which picture it would replace."""

from collections.abc import Iterable

from paintonce.plugins import Host, JobContext, Snooze, State
from paintonce.plugins.painting.requests import destinations
from paintonce.plugins.painting.requests.paintings import Work


class FileLocks:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._jobs: dict[str, int] = {}  # by the file's name without its ending

    def acquire(self, context: JobContext[Work], files: Iterable[str]) -> None:
        """They last until the job's end, which records the files, is on disk. If one is taken, the job snoozes."""
        stems = {destinations.split(file)[0] for file in files}
        others = {self._jobs[stem] for stem in stems if stem in self._jobs} - {context.number}
        # An attempt that is tried again later has not released its locks.
        if others and any(
            job.state is State.RUNNING for job in self._host.jobs.rows(self._host.db, others).values()
        ):
            raise Snooze(0.1)
        self._jobs |= dict.fromkeys(stems, context.number)

        def release() -> None:
            for stem in stems:
                if self._jobs.get(stem) == context.number:
                    del self._jobs[stem]

        context.on_finish(lambda tx: tx.after_commit(release))
