"""Writing pictures to an app, as JSON or as server-sent events, a piece at a time."""

import io
import time
from collections.abc import Iterator, Sequence
from typing import BinaryIO, NamedTuple

import msgspec
import pybase64
from aiohttp import web

from paintonce import PaintonceError
from paintonce.ipc.apps import AppPicture
from paintonce.serve import errors
from paintonce.serve.receipts import Receipt
from paintonce.serve.tries import Try
from paintonce.web import Refusal

_CHUNK_BYTES = 3 << 17  # a multiple of three, so that the pieces of base64 join up


class Content(NamedTuple):
    """A picture's bytes. Its file is opened before the reply begins, while there is still a status to give."""

    file: BinaryIO
    length: int

    @classmethod
    def open(cls, picture: AppPicture) -> "Content":
        try:
            file = open(picture.path, "rb") if picture.path else io.BytesIO(picture.data)  # noqa: SIM115
        except OSError as error:
            said = f"The picture cannot be read from the store: {error.strerror}."
            raise PaintonceError(said, code="PICTURE_MISSING") from None
        length = file.seek(0, io.SEEK_END)
        file.seek(0)
        return cls(file, length)

    def chunks(self) -> Iterator[bytes]:
        while chunk := self.file.read(_CHUNK_BYTES):
            yield chunk


Piece = bytes | Content  # a picture is written in base64


class Reply:
    """Nothing is sent until there is an answer, so that a failure has its status. Only a stream may begin sooner."""

    def __init__(self, request: web.Request, one: Try, *, stream: bool) -> None:
        self._request, self._try = request, one
        self.response = web.StreamResponse()
        self.response.content_type = "text/event-stream" if stream else "application/json"

    async def keep_alive(self) -> None:
        await self.response.prepare(self._request)
        await self.response.write(b": waiting\n\n")

    async def fail(self, refusal: Refusal) -> None:
        if not self.response.prepared:
            raise refusal
        await self.response.write_eof(b"event: error\ndata: " + errors.body(refusal) + b"\n\n")

    async def send(self, pieces: Sequence[Piece], last: bytes) -> None:
        if not self.response.prepared:
            lengths = (
                len(each) if isinstance(each, bytes) else (each.length + 2) // 3 * 4 for each in pieces
            )
            self.response.content_length = sum(lengths) + len(last)
            await self.response.prepare(self._request)
        for piece in pieces:
            if isinstance(piece, bytes):
                await self.response.write(piece)
            else:
                for chunk in piece.chunks():
                    await self.response.write(pybase64.b64encode(chunk))
        if (transport := self._request.transport) and not transport.is_closing():
            self._try.receipt = Receipt(transport)
        await self.response.write_eof(last)


def as_json(pictures: Sequence[AppPicture], contents: Sequence[Content]) -> tuple[list[Piece], bytes]:
    pieces: list[Piece] = [_open_object(_facts(pictures[0], "created")) + b'"data":[']
    for index, content in enumerate(contents):
        pieces += [b'"},{"b64_json":"' if index else b'{"b64_json":"', content]
    return pieces, b'"}]}'


def as_links(pictures: Sequence[AppPicture], hashes: Sequence[str], base: str) -> tuple[list[Piece], bytes]:
    data = [{"url": f"{base}/{sha}.{_format(each)}"} for sha, each in zip(hashes, pictures, strict=True)]
    return [], msgspec.json.encode(_facts(pictures[0], "created") | {"data": data})


def as_events(
    pictures: Sequence[AppPicture], contents: Sequence[Content], kind: str, problem: str
) -> tuple[list[Piece], bytes]:
    """The problem is in each event, as the headers may have gone long ago."""
    head = {"type": kind, "problem": problem} if problem else {"type": kind}
    pieces: list[Piece] = []
    for picture, content in zip(pictures, contents, strict=True):
        facts = _open_object({**head, **_facts(picture, "created_at")})
        pieces += [b'event: %s\ndata: %s"b64_json":"' % (kind.encode(), facts), content, b'"}\n\n']
    return pieces[:-1], b'"}\n\n'


def _facts(picture: AppPicture, time_name: str) -> dict[str, object]:
    return {time_name: int(time.time()), "output_format": _format(picture), "size": picture.size}


def _format(picture: AppPicture) -> str:
    return picture.media_type.removeprefix("image/").partition("+")[0]


def _open_object(facts: dict[str, object]) -> bytes:
    """A JSON object to which more fields can be added."""
    return msgspec.json.encode(facts)[:-1] + b","
