"""When a submit or a poll may go out to one provider."""

import asyncio
from typing import NamedTuple


class Limits(NamedTuple):
    """Documented or configured ceilings. Pacing starts there and slows only on a refusal."""

    tasks: int | None = None
    per_second: float | None = None


class Pacer:
    def __init__(self, limits: Limits, polls_per_second: float | None) -> None:
        self._limits = limits
        self._poll_gap = 1 / polls_per_second if polls_per_second else 0.0
        self._next_poll = self._next_submit = 0.0
        self._open: dict[str, int] = {}

    async def turn(self, model: str, limits: Limits, rank: tuple[int, int]) -> "Turn":
        now = asyncio.get_running_loop().time
        while (
            now() < self._next_submit
            or self._open.get(model, 0) >= (limits.tasks or 1e9)
            or sum(self._open.values()) >= (self._limits.tasks or 1e9)
        ):
            await asyncio.sleep(0.02)
        self._next_submit = now() + max(
            1 / (each.per_second or float("inf")) for each in (limits, self._limits)
        )
        return self.resumed(model, limits)

    def resumed(self, model: str, limits: Limits) -> "Turn":
        self._open[model] = self._open.get(model, 0) + 1
        return Turn(self, model)

    async def before_poll(self) -> None:
        now = asyncio.get_running_loop().time()
        wait = self._next_poll - now
        self._next_poll = max(now, self._next_poll) + self._poll_gap
        if wait > 0:
            await asyncio.sleep(wait)

    def poll_refused(self, retry_after: float | None) -> None:
        self._next_poll = _after(retry_after)


class Turn:
    def __init__(self, pacer: Pacer, model: str) -> None:
        self._pacer, self._model, self._closed = pacer, model, False

    def accepted(self) -> None:
        pass

    def succeeded(self) -> None:
        pass

    def refused(self, retry_after: float | None) -> None:
        self._pacer._next_submit = _after(retry_after)
        self.close()

    def unreachable(self) -> None:
        self.refused(None)

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._pacer._open[self._model] -= 1


def _after(seconds: float | None) -> float:
    return asyncio.get_running_loop().time() + (min(seconds, 600) if seconds and seconds > 0 else 0.5)
