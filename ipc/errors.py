"""Errors as clients meet them. Plugins raise the same classes, and the wire carries the class's name."""

from collections.abc import Iterable
from typing import ClassVar, Literal

from msgspec import Struct

Billed = Literal["no", "maybe", "yes"]


class Problem(Struct, frozen=True):
    """What went wrong, and what to do about it."""

    code: str
    message: str
    next_step: str = ""

    def __str__(self) -> str:
        return f"{self.message} {self.next_step}".strip()


class PaintonceError(Exception):
    """Something failed. `code` is stable; `message` and `next_step` are for people."""

    default_code: ClassVar[str] = "FAILED"
    exit_code: ClassVar[int] = 1

    def __init__(self, message: str, next_step: str = "", *, code: str = "", billed: Billed = "no") -> None:
        super().__init__(f"{message} {next_step}".strip())
        self.message = message
        self.next_step = next_step
        self.code = code or self.default_code
        self.billed = billed

    @property
    def problem(self) -> Problem:
        return Problem(self.code, self.message, self.next_step)


class BadInput(PaintonceError):
    """The request was refused as it stands. Nothing was sent to a vendor."""

    default_code = "BAD_INPUT"
    exit_code = 2

    @classmethod
    def ambiguous(cls, name: str) -> "BadInput":
        return cls(
            f"{name!r} is the name of both a provider and a batch, so nothing was done.",
            "Put --provider or --batch before it. From a program, give `kind`.",
            code="AMBIGUOUS_NAME",
        )


class NotFound(BadInput):
    default_code = "NOT_FOUND"

    @classmethod
    def among(cls, name: str, known: Iterable[str], what: str) -> "NotFound":
        return cls(f"There is no {what} called {name[:200]!r}.", suggest(name, known))


class Conflict(BadInput):
    """The idempotency key already belongs to a different request."""

    default_code = "KEY_CONFLICT"

    @classmethod
    def of(cls, key: str, job_id: str) -> "Conflict":
        return cls(
            f"The key {key!r} belongs to job {job_id}, a different request.",
            "Use a new key for a new request.",
        )


class Paused(PaintonceError):
    """The work cannot go on until the user acts."""

    default_code = "PAUSED"
    exit_code = 3


class WaitTimeout(PaintonceError, TimeoutError):
    """The caller's own timeout ran out. The job goes on."""

    default_code = "WAIT_TIMEOUT"
    exit_code = 4


class JobFailed(PaintonceError):
    """Raised by `Job.check()` for a job that failed or was cancelled."""

    default_code = "JOB_FAILED"


class StorageError(PaintonceError):
    """The daemon cannot write to its data folder."""

    default_code = "STORAGE_FAILED"


class DaemonUnavailable(PaintonceError):
    default_code = "DAEMON_UNAVAILABLE"


KINDS: dict[str, type[PaintonceError]] = {
    kind.__name__: kind
    for kind in (PaintonceError, BadInput, NotFound, Conflict, Paused, StorageError, DaemonUnavailable)
}


def suggest(name: str, known: Iterable[str], label: str = "Known") -> str:
    """What to say after an unknown name."""
    import difflib

    if not (names := sorted(known)):
        return "There are none."
    close = difflib.get_close_matches(name[:200], names, 1)
    close = close or [each for each in names if name.lower() in each.lower().split()]
    guess = f"Did you mean {close[0]!r}? " if close else ""
    return f"{guess}{label}: {', '.join(names[:30])}{', ...' if len(names) > 30 else '.'}"
