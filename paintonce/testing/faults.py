"""What a simulator answers, and the ways in which it can be told to misbehave."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Pieces:
    """A body too large to hold. Each piece is made when it is its turn to be sent."""

    makers: Sequence[Callable[[], bytes]]


@dataclass
class Reply:
    """`body` goes out as it is if it is bytes or `Pieces`, and as JSON otherwise."""

    body: Any = b""
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)


@dataclass
class Refuse:
    """Answer this without acting on the request. Nothing is charged."""

    reply: Reply


@dataclass
class Replace:
    """Act on the request, charging if it is a submit, then answer this."""

    reply: Reply


class Drop:
    """Act on the request, then close the connection without a word."""


class Reset(Drop):
    """Act on the request, then reset the connection."""


class Cut:
    """Act on the request, then send half of the answer and close."""


class Drip:
    """Act on the request, then send the answer a byte at a time, too slowly ever to finish."""


@dataclass
class Hold:
    """Act on the request, then keep the answer back until `release()` or for `seconds`."""

    seconds: float = 3600
    reached: threading.Event = field(default_factory=threading.Event)
    released: threading.Event = field(default_factory=threading.Event)

    def release(self) -> None:
        self.released.set()


Fault = Refuse | Replace | Drop | Cut | Drip | Hold
