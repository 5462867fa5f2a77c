"""What the six tools do."""

import asyncio
import time
from contextlib import suppress

from mcp.types import CallToolResult

from paintonce import AsyncClient, BadInput, DaemonUnavailable, Job, Money, NotFound, Paused, WaitTimeout
from paintonce.ipc.arguments import PictureOptions
from paintonce.ipc.repeats import came_to_nothing
from paintonce.mcp import arguments, repeats
from paintonce.mcp.answers import Facts, answer, describe, previews
from paintonce.mcp.folder import Folder


class Tools:
    def __init__(self, client: AsyncClient, budget: list[str], folder: Folder) -> None:
        self._client = client
        self._budget = budget
        self._folder = folder

    async def paint(self, call: arguments.Paint) -> CallToolResult:
        deadline = _deadline(call.wait_seconds)
        job, joined = await self._start_or_join(call)
        job = await self._follow(job, deadline)
        if (pause := job.paused) and not joined:
            # Left in the queue, it would spend later, when nobody expects it.
            job = await self._client.cancel(job.id)
            if came_to_nothing(job):
                raise Paused(f"{pause.message} Nothing is left queued.", pause.next_step, code=pause.code)
        return await self._show(job, call.preview, {"joined": joined})

    async def wait(self, call: arguments.Wait) -> CallToolResult:
        deadline = _deadline(call.wait_seconds)
        return await self._show(await self._follow(await self._own(call.id), deadline), call.preview, {})

    async def list(self, call: arguments.List) -> CallToolResult:
        jobs = await self._client.jobs(
            client=self._client.name, state=call.state, limit=call.limit, before=call.before
        )
        return answer({"jobs": [describe(job, self._folder) for job in jobs]})

    async def cancel(self, call: arguments.Cancel) -> CallToolResult:
        job = await self._own(call.id)
        return answer(describe(await self._client.cancel(job.id), self._folder))

    async def models(self, call: arguments.Models) -> CallToolResult:
        models = [
            {
                "name": model.name,
                "default": model.default,
                "price": "free" if model.free else model.price or "unknown",
                "max_n": model.max_count,
                "sizes": model.sizes,
                "supports": model.supports,
            }
            for model in await self._client.models()
            if model.ready and not model.retired and call.text.lower() in model.name.lower()
        ]
        return answer({"models": models, **await self._allowance()})

    async def estimate(self, call: arguments.Estimate) -> CallToolResult:
        estimate = await self._client.estimate(call.prompt, **self._look(call))
        price = estimate.price
        expected = _total(price.expected) if price.paid else "free"
        worst = _total(price.worst) if price.paid else "free"
        return answer({"model": estimate.model, "price": expected, "worst": worst, **await self._allowance()})

    async def _start_or_join(self, call: arguments.Paint) -> tuple[Job, bool]:
        client, look, out = self._client, self._look(call), self._folder.destination(call.out)
        found = await repeats.look_up(client, self._folder, call, look, out)
        if isinstance(found, Job):
            return found, True
        look["model"] = found.model
        job = await client.paint(
            call.prompt,
            out=out,
            key=found.key,
            metadata=found.metadata,
            refuse_if_paused=True,
            daily_budget=self._budget,
            replace_own_only=True,
            **look,
        )
        return job, False

    def _look(self, call: arguments.Estimate) -> PictureOptions:
        return PictureOptions(
            model=call.model or None,
            n=call.n,
            size=call.size,
            aspect=call.aspect,
            seed=call.seed,
            negative=call.negative or None,
            images=[self._folder.resolve(path) for path in call.images],
            mask=self._folder.resolve(call.mask) if call.mask else None,
            params=call.params,
        )

    async def _own(self, id: str) -> Job:
        """Another client's job looks the same as no job."""
        with suppress(BadInput):
            job = await self._client.get(id)
            while job.replaced_by:
                job = await self._client.get(job.replaced_by)
            if job.client == self._client.name:
                return job
        raise NotFound(f"You have no job {id[:40]!r}.", "Call list to see your jobs.")

    async def _follow(self, job: Job, deadline: float) -> Job:
        """The job at its end or at the deadline. If the daemon falls silent, the agent still gets the id."""
        seconds = max(deadline - time.monotonic(), 0)
        with suppress(TimeoutError, DaemonUnavailable):
            async with asyncio.timeout(seconds + 2):
                with suppress(WaitTimeout):
                    return await self._client.wait(job.id, seconds, until_paused=True)
                return await self._client.get(job.id)
        return job

    async def _show(self, job: Job, preview: bool, more: Facts) -> CallToolResult:
        facts = describe(job, self._folder) | more
        result = answer(facts, failed=facts["error"] is not None)
        if preview:
            result.content += await asyncio.to_thread(previews, facts)
        return result

    async def _allowance(self) -> Facts:
        spent = await self._client.spend(client=self._client.name, since="today")
        return {
            "daily_budget": self._budget or "none, so only free models serve",
            "spent_today": [
                {"amount": str(line.money or "unknown"), "billed": line.billed} for line in spent
            ],
        }


def _total(amounts: list[Money]) -> str:
    return " + ".join(map(str, amounts)) or "unknown"


def _deadline(wait_seconds: float) -> float:
    return time.monotonic() + min(wait_seconds, arguments.LONGEST_WAIT)
