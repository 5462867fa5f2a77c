"""The optional part of a transport that speaks to a vendor's batch API, where waiting makes pictures cheaper."""

from abc import ABC, abstractmethod
from typing import IO, ClassVar

import httpx
from msgspec import Struct

from paintonce.plugins.transport.orders import Order
from paintonce.plugins.transport.replies import Task, VendorError


class Line(Struct, frozen=True):
    """One order, as a line of the file that is uploaded."""

    data: bytes  # with no line break
    tokens: int = 0  # an estimate of what it takes of the vendor's queue
    kind: str = ""  # only lines of one kind share a file, such as those for one endpoint


class Page(Struct, frozen=True):
    """One page of the account's batches."""

    tasks: dict[str, Task]  # by our label
    next: str | None = None


class Waiting(Struct, frozen=True):
    checking: bool = False  # the vendor may yet refuse the whole batch


class Refused(Struct, frozen=True):
    """The vendor turned the whole batch down after its 200, and certainly ran none of it. A full queue is `Busy`."""

    error: VendorError


class Ended(Struct, frozen=True):
    """The batch is over, in whatever way. A line that is in none of its files may have been billed."""

    files: list[str]
    cancelled: bool = False
    note: str = ""  # why lines may be missing, such as "it expired"


class Answered(Struct, frozen=True):
    """A line that was run. `response` is what the direct request would have got, and is read in the same way."""

    key: str
    response: httpx.Response


class Unrun(Struct, frozen=True):
    """A line that the vendor says it never ran, and so did not charge for."""

    key: str
    reason: str


class Economy(ABC):
    """Translates between many orders and one batch at the vendor.

    Like a transport, it keeps no state and never sends the request that costs money. Its free calls raise a
    `VendorError` for an answer that is not 2xx.
    """

    wait: ClassVar[float] = 24 * 3600  # seconds in which the vendor means to finish
    # Seconds from creation for which a batch or its results can exist.
    lifetime: ClassVar[float] = 31 * 24 * 3600
    max_lines: ClassVar[int] = 300
    max_bytes: ClassVar[int] = 200_000_000  # of one file
    max_tokens: ClassVar[int] = 1_000_000  # what the smallest account may have queued

    @abstractmethod
    def line(self, key: str, order: Order) -> Line:
        """It may run in a thread. Raise `BadInput` for an order that a batch cannot take."""

    @abstractmethod
    async def upload(self, file: IO[bytes], size: int, label: str) -> str:
        """Send the lines, for free, and give the vendor's name for the file. Never read it whole."""

    @abstractmethod
    def create(self, upload: str, label: str, order: Order) -> httpx.Request:
        """Build the one request that costs money. `order` is the first line's."""

    @abstractmethod
    def read_created(self, response: httpx.Response) -> Task:
        """Read a 2xx answer to `create`. If this raises, the batch is looked for by its label."""

    @abstractmethod
    async def page(self, after: str | None) -> Page:
        """The first page of the list, or the one that an earlier page's `next` names."""

    @abstractmethod
    async def poll(self, task: Task) -> Waiting | Refused | Ended:
        """Look at a batch once. An exception means "ask again later"."""

    @abstractmethod
    def download(self, file: str) -> httpx.Request:
        """Build the request for one of `Ended.files`. Its answer is read line by line."""

    @abstractmethod
    def read_line(self, data: bytes) -> Answered | Unrun:
        """It may run in a thread. If this raises, the line counts as missing."""

    @abstractmethod
    async def cancel(self, task: Task) -> None:
        """Ask the vendor to stop the whole batch. Polls then show how it ended."""

    async def delete(self, file: str) -> bool:
        """Delete an upload or a file of results, where the vendor allows that. True if it is gone."""
        return False
