"""The one table of failure codes: whether the picture may still be fetched, and what the user can do."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from paintonce.ipc.jobs import NextStep
from paintonce.plugins import Fail
from paintonce.plugins.painting.providers.accounts import Vendor
from paintonce.plugins.painting.purchases.circuit_breaker import (
    DELIVERIES,
    DOWNLOADS,
    PAID_FOR_NOTHING,
    REFUSALS,
    UNCONFIRMED,
    UNKNOWN_REPLY,
    Rule,
)
from paintonce.plugins.painting.purchases.records import Purchase
from paintonce.plugins.transport import BadRequest, Blocked, Expired, Lost, Quote, Unclear, VendorError

Verb = Literal["recover", "attach", "resubmit"]


class Failure(NamedTuple):
    fetchable: bool  # the purchase stays open, and `painting.collect` goes on looking
    verbs: tuple[Verb, ...]  # the free ones first
    rules: tuple[Rule, ...] = ()  # the circuit breaker's
    remedy: str | None = ""  # what to do first. None: the error says so itself


NOT_RUN, STOPPED_AT_VENDOR = "NOT_RUN", "STOPPED_AT_VENDOR"
_CHANGE = "The same request will probably be refused again, so change it first."
_RERUN = "A rerun of its batch paints it."
_TRUST = (
    "If you trust it, as behind a VPN or proxy with made-up addresses, set allow_private_results = true "
    "under [providers.{provider}] in the config."
)
FAILURES = {
    "SUBMIT_UNCONFIRMED": Failure(True, ("recover", "attach", "resubmit"), (UNCONFIRMED,)),
    "TASK_OVERDUE": Failure(True, ("recover",)),
    "TASK_LOST": Failure(True, ("recover", "attach", "resubmit"), (PAID_FOR_NOTHING,)),
    "RESULT_EXPIRED": Failure(True, ("recover", "resubmit"), (DOWNLOADS,)),
    "DOWNLOAD_FAILED": Failure(True, ("recover",), (DOWNLOADS,)),
    "LINK_REFUSED": Failure(True, ("recover",), (DOWNLOADS,), _TRUST),
    "ACCOUNT_CHANGED": Failure(True, ("recover",)),
    "DELIVERY_FAILED": Failure(True, ("recover",), (DELIVERIES,), "Make that folder writable, or make room."),
    "JOB_CANCELLED": Failure(True, ("recover", "attach")),
    "PICTURE_MISSING": Failure(
        False, ("recover", "resubmit"), (), "If you have a backup, put its files back."
    ),
    "CONTENT_BLOCKED": Failure(False, ("resubmit",), (PAID_FOR_NOTHING,), _CHANGE),
    "VENDOR_REFUSED": Failure(False, ("resubmit",), (REFUSALS, PAID_FOR_NOTHING), _CHANGE),
    "VENDOR_FAILED": Failure(False, ("resubmit",), (REFUSALS, PAID_FOR_NOTHING)),
    "NO_IMAGE": Failure(False, ("resubmit",), (PAID_FOR_NOTHING,)),
    NOT_RUN: Failure(False, ("resubmit",), (), _RERUN),
    STOPPED_AT_VENDOR: Failure(False, ("resubmit",), (), _RERUN),
    "NO_LONGER_FREE": Failure(False, ("resubmit",)),
    "MODEL_RETIRED": Failure(False, (), remedy=None),
    "PRICE_RAISED": Failure(False, ("resubmit",)),
}
# Such as the JobManager's own codes, which say nothing of the vendor.
_OTHER = Failure(True, ("recover", "resubmit"), remedy=None)

_VERDICTS: dict[type[VendorError], str] = {
    Blocked: "blocked it",
    BadRequest: "refused it",
    Lost: "has lost the task",
    Expired: "no longer has the result",
}
_WORDS: dict[Verb, str] = {
    "recover": "To fetch it: `paintonce recover {target}` (free).",
    "attach": "If its task is on the vendor's dashboard: `paintonce recover {job} --task TASK_ID` (free).",
    "resubmit": "To buy it again: `paintonce resubmit {target}` (costs money; asks first).",
}
_FREE_RESUBMIT = "To paint it again: `paintonce resubmit {target}` (free)."


def lookup(code: str) -> Failure:
    return FAILURES.get(code, _OTHER)


def rules(code: str, purchase: Purchase | None) -> list[Rule]:
    """The circuit breaker's rules under which this failure counts."""
    if purchase and purchase.unknown_shape and code == Unclear.code:
        return [UNKNOWN_REPLY]
    billed = purchase and purchase.billed != "no"
    return [rule for rule in lookup(code).rules if billed or not rule.billed_only]


def is_free(approved: Quote, code: str | None) -> bool:
    """Whether painting it again costs nothing, as far as is known. `resubmit` still asks if that has changed."""
    return approved.free and code != "NO_LONGER_FREE"


def next_steps(
    verbs: Sequence[Verb], job: str, best: Purchase | None, *, has_tasks: bool, free: bool
) -> list[NextStep]:
    """Those of the verbs that can do anything for this painting."""
    useful = {
        "recover": best and best.is_recoverable,
        "attach": best and best.needs_task_id and has_tasks,
        "resubmit": not (best and best.has_picture),
    }
    return [
        NextStep(verb, job, costs_money=verb == "resubmit" and not free) for verb in verbs if useful[verb]
    ]


def in_words(steps: Sequence[NextStep], selector: str = "") -> str:
    """For a shell. `selector` picks several jobs, in the place of each step's own target."""
    return " ".join(
        _words(step).format(target=selector or step.target, job="JOB" if selector else step.target)
        for step in steps
    )


def _words(step: NextStep) -> str:
    return _FREE_RESUBMIT if step.verb == "resubmit" and not step.costs_money else _WORDS[step.verb]


def verdict(vendor: Vendor, error: VendorError, *, key_changed: bool = False) -> Fail:
    said = f"{vendor.name} {_VERDICTS.get(type(error), 'made no image')}: {vendor.account.scrub(error)}"
    said += "" if said.endswith((".", "!", "?", "。")) else "."
    if isinstance(error, BadRequest):
        said += f" {vendor.provider.unlisted_note(vendor.order.model.name)}"
    elif isinstance(error, Lost) and key_changed:
        said += " The key has changed since it was sent: put the earlier one back."
    return Fail(error.code, said.strip())


def unconfirmed(provider: str, cause: str, *, free: bool = False) -> Fail:
    said = f"{provider} gave no clear answer ({cause or 'no reply was recorded'})."
    risk = "" if free else " The request may be billed, so it was not sent again."
    return Fail(Unclear.code, said + risk)
