"""A client's side of the protocol, with no I/O. The sync and async clients only move its bytes."""

import itertools
import math
import os
import re
import time
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple, TypeVar

import msgspec

from paintonce.ipc import PROTOCOL
from paintonce.ipc.arguments import SubscribeOptions, select
from paintonce.ipc.errors import BadInput, DaemonUnavailable, WaitTimeout
from paintonce.ipc.jobs import SUBSCRIBE, Event, Job, Subscribe
from paintonce.ipc.upkeep import HELLO, Greeting, Hello
from paintonce.ipc.wire import MAX_FRAME_BYTES, Frames, Method, Reply, frame, too_large

P = TypeVar("P")
R = TypeVar("R")

_RECONNECT_SECONDS = 30
# After a lost connection, whoever stopped the daemon gets a moment to start it their own way.
_RESTART_GRACE_SECONDS = 1.5
_decode_reply = msgspec.msgpack.Decoder(Reply).decode


class Call(NamedTuple):
    method: Method[Any, Any]
    params: Any
    # Set for a wait. Each time the call is sent, its `timeout` is the time that is left.
    deadline: float = math.inf

    @property
    def time_left(self) -> float:
        return max(self.deadline - time.monotonic(), 0)

    @property
    def reply_timeout(self) -> float | None:
        """After this long, a daemon that has not answered counts as lost."""
        return None if self.deadline == math.inf else self.time_left + 10


Steps = Generator[Call, Any, R]


def ask(method: Method[P, R], params: P, deadline: float = math.inf) -> Steps[R]:
    result: R = yield Call(method, params, deadline)
    return result


def deadline_after(timeout: float | None) -> float:
    return math.inf if timeout is None or timeout > 1e9 else time.monotonic() + timeout


class _Interrupted(ConnectionResetError):
    """A daemon had answered, and went away during a call that cannot have been the cause."""


class Session:
    """One connection."""

    def __init__(self, client: str, environ: Mapping[str, str]) -> None:
        self.greeting: Greeting | None = None
        self._frames = Frames()
        self._ids = itertools.count(2)
        # It goes out with the first request, and so costs no round trip.
        self._unsent = frame(
            {"id": 1, "method": HELLO.name, "params": Hello(PROTOCOL, client, _sendable(environ))}
        )

    def request(self, call: Call) -> tuple[int, bytearray]:
        number = next(self._ids)
        if call.deadline < math.inf:
            call.params.timeout = call.time_left
        try:
            data = frame({"id": number, "method": call.method.name, "params": call.params})
        except (TypeError, ValueError, OverflowError, RecursionError) as error:
            cause = "some text or file name is not valid UTF-8" if isinstance(error, UnicodeError) else error
            raise BadInput(f"The request cannot be sent: {cause}.", "Correct that value.") from None
        if len(data) - 4 > MAX_FRAME_BYTES:
            raise too_large(len(data), MAX_FRAME_BYTES)
        if self._unsent:
            data, self._unsent = self._unsent + data, bytearray()
        return number, data

    def receive(self, data: bytes) -> Iterator[Reply]:
        """Raises if the daemon refuses the connection as a whole."""
        for body in self._frames.feed(data):
            try:
                reply = _decode_reply(body)
            except msgspec.DecodeError:
                raise DaemonUnavailable(
                    "What answers on the socket is not paintonce.", "Check PAINTONCE_HOME."
                ) from None
            if reply.id > 1:
                yield reply
            elif reply.error:
                raise reply.error.exception()
            else:
                self.greeting = _decoder(Greeting)(reply.result)

    def closed(self, call: Call) -> ConnectionError:
        kind = _Interrupted if self.greeting and call.method.read_only else ConnectionResetError
        return kind("it closed the connection")


def _sendable(environ: Mapping[str, str]) -> dict[str, str]:
    """Bytes that are not UTF-8 are marked. If their variable were left out, the daemon's own would stand in."""
    whole = dict(environ)
    with suppress(OSError):
        whole["PWD"] = os.getcwd()  # for a relative path in a variable; only shells keep this one true
    return {_marked(name): _marked(value) for name, value in whole.items()}


def _marked(text: str) -> str:
    return text if text.isascii() else re.sub("[\ud800-\udfff]", "\ufffd", text)


def result(call: Call, reply: Reply) -> Any:
    if reply.error:
        raise reply.error.exception()
    kind: Any = call.method.result
    return _decoder(kind)(reply.result)


class Outage:
    """Decides how to go on after a lost connection. Every call is safe to repeat."""

    def __init__(self) -> None:
        self._since: float | None = None
        self._last = 0.0

    @property
    def may_start(self) -> bool:
        return self._since is None or time.monotonic() - self._since > _RESTART_GRACE_SECONDS

    def lost(self, cause: Exception, deadline: float = math.inf) -> float:
        """How long to pause before the next try."""
        now = time.monotonic()
        if now > deadline + 5:
            raise WaitTimeout("The daemon did not answer in time.", "Run `paintonce doctor`.")
        # A connection that was answered, or held for a while, ends the outage before it.
        if self._since is None or now - self._last > 10 or isinstance(cause, _Interrupted):
            self._since = now
        self._last = now
        if now - self._since > _RECONNECT_SECONDS:
            raise DaemonUnavailable(
                f"The daemon has not answered for {_RECONNECT_SECONDS} seconds ({cause}).",
                "Run `paintonce doctor`. Accepted work is safe, and a repeat with the same key buys nothing twice.",
            )
        return 0.05


class Subscription:
    """A subscription that can pick up where it was."""

    def __init__(self, ids: Iterable[str] | None, options: SubscribeOptions) -> None:
        since, self._on_removed = options.pop("since", None), options.pop("on_removed", None)
        self._params = Subscribe(select=select(ids, options), since=since)
        self._last: dict[str, Job] = {}
        self.ended = False

    def call(self) -> Call:
        if ids := self._params.select.ids:
            # A job that has ended may have been removed since, and asking for it would fail the whole call.
            ended = {id[:n] for id, job in self._last.items() if job.finished for n in range(4, len(id) + 1)}
            self._params.select.ids = [id for id in ids if id.strip().lower() not in ended]
        return Call(SUBSCRIBE, self._params)

    def read(self, reply: Reply) -> Iterator[Job]:
        if not reply.event:
            result(Call(SUBSCRIBE, self._params), reply)
            self.ended = True
            return
        event: Event = _decoder(Event)(reply.event)
        self._params.since = event.cursor
        for job in event.jobs:
            # A snapshot after a reconnect repeats what has not changed.
            if self._last.get(job.id) != job:
                self._last[job.id] = job
                yield job
            if job.finished and self._params.select.ids is None:
                del self._last[job.id]
        if self._on_removed:
            for id in event.removed:
                self._on_removed(id)


@cache
def _decoder(kind: Any) -> Any:
    return msgspec.msgpack.Decoder(kind).decode
