"""The calls for judging and redoing pictures. A picture is named by a job's id or by a file's absolute path."""

from typing import Annotated

from msgspec import Meta

from paintonce.ipc.batches import Balance
from paintonce.ipc.errors import Problem
from paintonce.ipc.jobs import Affected, Name
from paintonce.ipc.paintings import Price, Routes
from paintonce.ipc.wire import Method, Params


class Judge(Params, kw_only=True):
    pictures: list[str]
    take: Annotated[int, Meta(ge=1, le=1_000_000)] | None = None  # None: the take that was named
    batch: Name | None = None  # whose files are meant, if a picture is in several batches


class QuoteRedo(Params, kw_only=True):
    batch: Name | None = None  # alone, it stands for its rejected pictures
    pictures: list[str] = []
    add: str = ""  # words to put after the prompt
    economy: bool | None = None  # None: as each picture's batch last ran


class NewTake(Params):
    picture: str  # the id of the job of its chosen take
    take: int  # the number that the new one gets. If the picture has that take already, nothing is bought
    batch: str  # whose budget pays


class Redo(Params, kw_only=True):
    """What `redo` would buy. Pass it back to buy it; that buys once, however often it is passed."""

    takes: list[NewTake]
    price: Price
    add: str = ""
    economy: bool | None = None
    routes: Routes | None = None
    balances: list[Balance] = []
    skipped: list[Problem] = []
    refusal: Problem | None = None  # why buying would be refused, such as a missing key


KEEP = Method("painting.keep", Judge, Affected)
REJECT = Method("painting.reject", Judge, Affected)
UNMARK = Method("painting.unmark", Judge, Affected)
QUOTE_REDO = Method("painting.quote_redo", QuoteRedo, Redo, read_only=True)
REDO = Method("painting.redo", Redo, Affected)
