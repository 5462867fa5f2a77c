"""When to poll a task."""

import asyncio


class Timing:
    def watch(self, age: float = 0.0) -> "Watch":
        return Watch(0.0 if age > 0 else 1.0)


class Watch:
    def __init__(self, wait: float) -> None:
        self._wait = wait

    async def due(self) -> None:
        await asyncio.sleep(self._wait)

    def running(self) -> None:
        self._wait = 1.0

    def done(self) -> None:
        pass

    def failed(self) -> None:
        self._wait = min(15.0, max(1.0, self._wait * 2))

    def close(self) -> None:
        pass
