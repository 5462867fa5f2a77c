"""Frames and envelopes: a 4-byte big-endian length, then a MessagePack map. Nothing here does I/O."""

from collections.abc import Iterator
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Raw, Struct

from paintonce.ipc.errors import KINDS, BadInput, Billed, PaintonceError

MAX_FRAME_BYTES = 64 << 20
MAX_CALLS_IN_FLIGHT = 10_000  # per connection; beyond it the daemon stops reading

P = TypeVar("P")
R = TypeVar("R")

_encoder = msgspec.msgpack.Encoder()
_EMPTY_MAP = Raw(b"\x80")
_NIL = Raw(b"\xc0")


class Method(Generic[P, R]):
    """A call that the daemon answers. Repeating one with the same parameters must be harmless."""

    def __init__(self, name: str, params: type[P], result: type[R], *, read_only: bool = False) -> None:
        self.name = name
        self.params = params
        self.result = result
        self.read_only = read_only  # such a call is dropped when its client cancels it or leaves


class Params(Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """A misspelt parameter is an error, so that it cannot buy the wrong picture."""


class Nothing(Params):
    pass


class Request(Struct):
    id: int
    method: str
    params: Raw = _EMPTY_MAP


class Failure(Struct):
    kind: str
    code: str
    message: str
    next_step: str
    billed: Billed

    @classmethod
    def of(cls, error: PaintonceError) -> "Failure":
        kind = next(base.__name__ for base in type(error).__mro__ if KINDS.get(base.__name__) is base)
        return cls(kind, error.code, _valid(error.message), _valid(error.next_step), error.billed)

    def exception(self) -> PaintonceError:
        kind = KINDS.get(self.kind, PaintonceError)
        return kind(self.message, self.next_step, code=self.code, billed=self.billed)


class Reply(Struct):
    """Has `result` or `error`. A subscription sends any number with `event` first."""

    id: int
    result: Raw = _NIL
    error: Failure | None = None
    event: Raw = Raw()


def frame(message: Any) -> bytearray:
    buffer = bytearray(4)
    _encoder.encode_into(message, buffer, 4)
    buffer[:4] = (len(buffer) - 4).to_bytes(4)
    return buffer


class Frames:
    """Bytes in, whole frames out."""

    def __init__(self, limit: int = 2**32) -> None:
        self.limit = limit
        self._buffer = bytearray()

    def feed(self, data: bytes) -> Iterator[bytearray]:
        buffer = self._buffer
        buffer += data
        while len(buffer) >= 4:
            size = int.from_bytes(buffer[:4])
            if size > self.limit:
                raise too_large(size, self.limit)
            if len(buffer) < 4 + size:
                return
            body = buffer[4 : 4 + size]
            del buffer[: 4 + size]
            yield body


def decode(data: bytearray | Raw, kind: type[R], what: str) -> R:
    """Decode what a client sent."""
    try:
        return msgspec.msgpack.decode(data, type=kind)
    except (ValueError, RecursionError, OverflowError) as error:
        raise BadInput(
            f"{what} is not valid: {error}.",
            "Correct it; the protocol page of the docs has the types and limits.",
            code="BAD_MESSAGE",
        ) from None


def too_large(size: int, limit: int) -> BadInput:
    return BadInput(
        f"A message of {size:,} bytes is over the limit of {limit:,}.",
        "Send less in one call.",
        code="FRAME_TOO_LARGE",
    )


def _valid(text: str) -> str:
    # A file name that is not UTF-8 must not stop the error that names it from being sent.
    return text.encode(errors="replace").decode()
