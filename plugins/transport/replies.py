"""What a transport makes of a vendor's answers."""

from typing import Any, ClassVar

import httpx
import msgspec
from msgspec import Struct

from paintonce.ipc.errors import Billed
from paintonce.ipc.money import Money


class VendorError(Exception):
    """A vendor's refusal or failure, in the vendor's words. The subclass decides what happens next."""

    code: ClassVar[str] = "VENDOR_FAILED"

    def __init__(self, message: str, *, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Busy(VendorError):
    """Refused for now, and certainly not charged. The request is sent again."""

    code = "VENDOR_BUSY"


class BadKey(VendorError):
    """The key is wrong or lacks access. The provider pauses."""

    code = "BAD_KEY"


class NoCredit(VendorError):
    """The account's credit or daily quota is used up. The provider pauses."""

    code = "NO_CREDIT"


class Blocked(VendorError):
    """Moderation refused the prompt or the picture."""

    code = "CONTENT_BLOCKED"


class BadRequest(VendorError):
    """The vendor will never take this request."""

    code = "VENDOR_REFUSED"


class Unclear(VendorError):
    """The answer does not show whether the vendor took the order. It is never sent again unasked."""

    code = "SUBMIT_UNCONFIRMED"


class TaskFailed(VendorError):
    """The vendor ran the order, and the run failed."""


class NoImage(VendorError):
    """The vendor reports success, with no image in it."""

    code = "NO_IMAGE"


class Lost(VendorError):
    """The vendor does not know the task. Believed only after several polls agree."""

    code = "TASK_LOST"


class Expired(VendorError):
    """The vendor had the result and has deleted it."""

    code = "RESULT_EXPIRED"


class Task(Struct, frozen=True, omit_defaults=True):
    """An accepted order. It is saved whole. A task that a user attaches by hand has only its `id`."""

    id: str
    data: dict[str, str] = {}  # what else polling needs, such as the URL to poll
    cost: Money | None = None


class Running(Struct, frozen=True):
    percent: float | None = None
    detail: str = ""  # such as the place in the vendor's queue


class Picture(Struct, frozen=True):
    source: str | bytes  # a URL (it may be relative), a data URI, bare base64, or the bytes
    flagged: bool = False  # the vendor's filter marked or blanked it
    seed: int | None = None


class Done(Struct, frozen=True):
    pictures: list[Picture]
    cost: Money | None = None  # the whole charge, if the vendor reports it or the usage behind it
    billed_count: int | None = None  # or how many images it says it charged for
    note: str = ""  # the vendor's words on images that are missing


class Failed(Struct, frozen=True):
    """The vendor's final verdict on an order that it took."""

    error: VendorError
    billed: Billed = "yes"  # "no" only where the vendor documents that this failure is free
    cost: Money | None = None  # the whole charge, if the vendor reports it or the usage behind it


def read_json(response: httpx.Response) -> Any:
    return msgspec.json.decode(response.content)
