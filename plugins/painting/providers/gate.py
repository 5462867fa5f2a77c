"""When a model's next economy submission may go, and how large it may be.

They go one at a time, each after the vendor has checked the one before, so that a full queue wastes one upload.
A refusal halves the size and backs off, because the vendor's queue may be smaller than a whole submission.
"""

import math
import sys
import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

_LONGEST_BACKOFF = 600  # seconds
_LONGEST_RECONNECT = 30


class Gate:
    def __init__(self) -> None:
        self.most_lines = sys.maxsize
        self.last_lines = 1
        self._holds: dict[Hashable, float] = {}  # until when, by the monotonic clock
        self._failures = 0

    def room(self) -> tuple[int, float]:
        """How many submissions may start, and the seconds until time alone changes that."""
        left = max(self._holds.values(), default=0) - time.monotonic()
        return (0, left) if left > 0 else (1, math.inf)

    def hold(self, reason: Hashable, seconds: float) -> None:
        self._holds[reason] = time.monotonic() + seconds

    @contextmanager
    def closed(self) -> Iterator[None]:
        self.hold(reason := object(), math.inf)
        try:
            yield
        finally:
            del self._holds[reason]

    def accepted(self) -> None:
        """The 200 shows little, as a full queue may be reported after it."""

    def refused(self, retry_after: float | None) -> None:
        self.most_lines = max(self.last_lines // 2, 1)
        self._back_off(retry_after or 0, _LONGEST_BACKOFF)

    def unreachable(self) -> None:
        self._back_off(0, _LONGEST_RECONNECT)

    def checked(self, token: str, *, taken: bool) -> None:
        """The vendor has given its word on the submission for which the gate was held."""
        if self._holds.pop(token, None) and taken:
            self._failures, self.most_lines = 0, min(2 * self.most_lines, sys.maxsize)

    def ended(self, lines: int) -> None:
        """That many lines have left the vendor's queue."""
        self._failures, self.most_lines = 0, max(self.most_lines, lines)
        self._holds.pop("backoff", None)

    def _back_off(self, at_least: float, at_most: float) -> None:
        self.hold("backoff", min(max(2 ** min(self._failures, 20), at_least), at_most))
        self._failures += 1
