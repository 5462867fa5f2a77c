"""Noticing a failure that keeps coming, so that one fault cannot burn a whole batch."""

from collections import Counter, defaultdict
from typing import NamedTuple


class Topic(NamedTuple):
    code: str  # of the pause
    step: str
    limit: int
    of_batch: bool  # the pause falls on the job's batch if it has one, and otherwise on its provider


UNCONFIRMED = Topic("REPEATED_UNCONFIRMED", "submit", 5, of_batch=False)
REFUSALS = Topic("REPEATED_REFUSALS", "verdict", 5, of_batch=True)
# One such answer is about its prompt, and a few in a row can be chance.
PAID_FOR_NOTHING = Topic("REPEATED_NO_IMAGE", "verdict", 10, of_batch=True)
POLLS = Topic("REPEATED_FAILED_POLLS", "poll", 3, of_batch=False)
DOWNLOADS = Topic("REPEATED_FAILED_SAVES", "download", 5, of_batch=False)
DELIVERIES = Topic("REPEATED_FAILED_SAVES", "delivery", 5, of_batch=True)
# A batch has one destination, so one failure there speaks for every row.
BATCH_DELIVERIES = DELIVERIES._replace(limit=1)


class Streaks:
    def __init__(self) -> None:
        self._counts: dict[tuple[str, str], Counter[tuple[Topic, str, str]]] = defaultdict(Counter)

    def succeeded(self, model: str, step: str) -> None:
        self._counts.pop((model, step), None)

    def reached(self, model: str, topic: Topic, batch: str, gist: str) -> bool:
        """Count a failure, and say whether there have now been too many like it since the step last worked."""
        counts = self._counts[model, topic.step]
        counts[topic, batch, gist] += 1
        return counts[topic, batch, gist] % topic.limit == 0
