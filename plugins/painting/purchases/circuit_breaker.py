"""Pausing after the same failure has come several times in a row, so that one fault cannot burn a whole batch."""

import re
import shlex
from collections import Counter, defaultdict
from functools import partial
from typing import NamedTuple

from paintonce.plugins import Host, Pause, Problem, Transaction
from paintonce.plugins.painting.purchases.records import Purchase
from paintonce.plugins.painting.purchases.stages import Stage
from paintonce.plugins.painting.requests.paintings import Painting


class Rule(NamedTuple):
    code: str  # of the pause
    limit: int
    reset_by: tuple[Stage, ...]  # the count starts again when a purchase of the model reaches one of these
    batch_limit: int | None = None  # in a batch, this many pause the batch and not the provider
    billed_only: bool = False
    same_words: bool = False  # only failures with the same message count together
    # As an outage does. The pause lifts when the last picture that tripped it is stored.
    may_pass: bool = False


_RESULT = (Stage.READY, Stage.STORED)
UNCONFIRMED = Rule("REPEATED_UNCONFIRMED", 5, (Stage.ACCEPTED, *_RESULT))
# Every further request would be paid for, and answered in the same way.
UNKNOWN_REPLY = Rule("UNKNOWN_REPLY", 1, ())
REFUSALS = Rule("REPEATED_REFUSALS", 5, _RESULT, batch_limit=5, same_words=True)
# One such answer is about its prompt, and a few in a row can be chance.
PAID_FOR_NOTHING = Rule("REPEATED_NO_IMAGE", 10, _RESULT, batch_limit=10, billed_only=True)
EMPTY_SUBMISSION = Rule("REPEATED_NO_IMAGE", 1, (), batch_limit=1)  # of at least that many lines
OVERDUE = Rule("REPEATED_OVERDUE", 3, _RESULT, batch_limit=3, may_pass=True)
FAILED_POLLS = Rule("REPEATED_FAILED_POLLS", 3, _RESULT, may_pass=True)
DOWNLOADS = Rule("REPEATED_FAILED_SAVES", 5, (Stage.STORED,), may_pass=True)
# A batch has one destination, so one failure there speaks for every row.
DELIVERIES = Rule("REPEATED_FAILED_SAVES", 5, (Stage.DELIVERED,), batch_limit=1)


class CircuitBreaker:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._counts: dict[str, Counter[tuple[Rule, str, str, str]]] = defaultdict(Counter)  # by model

    def reached(self, tx: Transaction, purchase: Purchase) -> None:
        if counts := self._counts.get(purchase.model):
            for key in [key for key in counts if purchase.stage in key[0].reset_by]:
                del counts[key]
        jobs, token = self._host.jobs, _token(purchase.painting)
        if purchase.stage is Stage.STORED and (passed := [p for p in jobs.pauses if p.token == token]):
            jobs.resume(tx, passed)

    async def count(self, rule: Rule, painting: Painting, job: int, failure: Problem) -> None:
        host = self._host
        batch = host.jobs.rows(host.db, [job])[job].batch if rule.batch_limit else ""
        limit = (batch and rule.batch_limit) or rule.limit
        # Ids and numbers differ from one job to the next.
        words = re.sub(r"(?<!HTTP )\b[\w-]*\d[\w-]*", "#", failure.message) if rule.same_words else ""
        key = rule, batch, failure.code, words
        counts = self._counts[painting.model]
        counts[key] += 1
        if counts[key] % limit:
            return
        name = batch or painting.provider
        cause = f"{limit} failures like this one" if limit > 1 else "this failure"
        step = f"When the cause is mended, run `paintonce resume {shlex.quote(name)}`."
        if rule.may_pass:
            step = f"{step} It also goes on by itself if that picture arrives."
        reason = Problem(rule.code, f"{name} is paused after {cause}: {failure.message}", step)
        pause = Pause("" if batch else name, batch, reason, _token(painting.number) if rule.may_pass else "")
        await host.db.write(partial(host.jobs.pause, pause=pause), patient=True)


def _token(painting: int) -> str:
    return f"awaits painting {painting}"
