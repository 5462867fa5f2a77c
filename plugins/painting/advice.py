"""How a painting's job fails. Every failure names the next command, and says whether that is free."""

import re
import shlex

from paintonce.plugins import Fail, Problem
from paintonce.plugins.painting.records import Purchase
from paintonce.plugins.transport import BadRequest, Blocked, Expired, Lost, VendorError

UNCONFIRMED = "SUBMIT_UNCONFIRMED"
# After these the vendor may still have the result, so the daemon goes on trying in the background.
STILL_FETCHABLE = {"DOWNLOAD_FAILED", "ACCOUNT_CHANGED", Lost.code, Expired.code}
_VERDICTS: dict[type[VendorError], str] = {
    Blocked: "blocked it",
    BadRequest: "refused it",
    Lost: "has lost the task",
    Expired: "no longer has the result",
}


def recover(job: str) -> str:
    return f"`paintonce recover {job}` (free)"


def resubmit(job: str) -> str:
    return f"`paintonce resubmit {job}` (costs money; asks first)"


def attach(job: str) -> str:
    return f"If its task is on the vendor's dashboard: `paintonce recover {job} --task TASK_ID` (free)."


def either(job: str) -> str:
    return f"To look again: {recover(job)}. To buy it again: {resubmit(job)}."


def resume(name: str) -> str:
    return f"`paintonce resume {shlex.quote(name)}`"


def unconfirmed(job: str, provider: str, cause: str, *, has_tasks: bool, kept: bool) -> Fail:
    steps = [f"Look in your {provider} account."]
    if has_tasks:
        steps.append(attach(job))
    if kept:
        steps.append(f"The reply was kept; {recover(job)} reads it again.")
    steps.append(f"To buy it again: {resubmit(job)}.")
    said = f"{provider} gave no clear answer ({cause}). The request may be billed, so it was not sent again"
    return Fail(UNCONFIRMED, _sentence(said), " ".join(steps))


def verdict(job: str, provider: str, error: VendorError, words: str, hint: str = "") -> Fail:
    step = either(job) if isinstance(error, Lost) else f"To try it again as it is: {resubmit(job)}."
    if isinstance(error, Blocked | BadRequest):
        step = f"Change the request and paint again. {step}"
    said = _sentence(f"{provider} {_VERDICTS.get(type(error), 'made no image')}: {words}")
    return Fail(error.code, said, f"{hint} {step}".strip())


def recoverable(job: str, code: str, message: str, first: str = "") -> Fail:
    step = f"{first} Then run {recover(job)}." if first else f"Run {recover(job)}."
    return Fail(code, _sentence(message), step)


def cancelled(job: str, latest: Purchase | None) -> Problem:
    step = ""
    if not latest:
        said = "Cancelled before the vendor took it; nothing was charged."
    elif latest.good:
        said = "Cancelled, but the picture had been made. It is in the store."
        step = f"To get it: {recover(job)}."
    elif latest.billed == "no":
        said = (
            "Cancelled." if latest.quote.free else "Cancelled; the vendor confirmed that nothing is charged."
        )
    elif latest.billed == "maybe":
        said = "Cancelled after the request went out unanswered, so it may be billed."
        step = f"To look for it: {recover(job)}."
    else:
        said = "Cancelled here, but the vendor had taken it and has not confirmed any saving."
        step = f"The result is still collected into the store. To get it: {recover(job)}."
    return Problem("JOB_CANCELLED", said, step)


def after_our_fault(job: str, problem: Problem, latest: Purchase | None) -> Problem:
    """The JobManager's own errors know nothing of money."""
    step = f"To go on from where it stopped: {recover(job)}." if latest else f"To try again: {resubmit(job)}."
    return Problem(problem.code, problem.message, f"{problem.next_step} {step}".strip())


def gist(message: str) -> str:
    """A message without the ids and numbers that differ from one job to the next."""
    return re.sub(r"(?<!HTTP )\b[\w-]*\d[\w-]*", "#", message)


def _sentence(text: str) -> str:
    return text if text.endswith((".", "!", "?", "。")) else f"{text}."
