"""`acme.checksums`: hashes files, and after a crash goes on from the last one that it finished."""

import hashlib

from anyio import to_thread
from msgspec import Struct

from paintonce.plugins import Fail, Handler, JobContext, RetryPolicy


class Paths(Struct, forbid_unknown_fields=True):
    paths: list[str]


class Digests(Struct):
    sha256: dict[str, str]


class Checksums(Handler[Paths, Digests]):
    name = "acme.checksums"
    input = Paths
    output = Digests
    retry = RetryPolicy(attempts=5)

    def concurrency(self, queue: str) -> int:
        return 2

    async def execute(self, context: JobContext[Paths]) -> Digests:
        paths = context.input.paths
        done = dict(context.metadata.get("done", {}))
        for path in paths:
            if path not in done:
                context.report_progress(100 * len(done) / len(paths), path)
                # Every job shares one event loop, so blocking work goes to a thread.
                done[path] = await to_thread.run_sync(_digest, path, abandon_on_cancel=True)
                await context.patch_metadata(done=done)
        return Digests(done)


def _digest(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except FileNotFoundError:
        raise Fail("NO_SUCH_FILE", f"There is no file {path}.", "Give an absolute path.") from None
