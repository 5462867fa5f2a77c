"""The blocking client. Each thread's call takes a connection of its own, and no event loop is involved."""

import os
import socket
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from typing import Any, Self, TypeVar, Unpack, cast

from paintonce.ipc.arguments import SubscribeOptions
from paintonce.ipc.errors import BadInput
from paintonce.ipc.jobs import Job
from paintonce.ipc.methods import ClientMethods
from paintonce.ipc.session import Call, Outage, Session, Steps, Subscription, result
from paintonce.ipc.upkeep import Greeting
from paintonce.ipc.wire import Reply

R = TypeVar("R")


class _Connection:
    def __init__(self, channel: socket.socket, session: Session) -> None:
        self.session = session
        self.pid = os.getpid()
        self._channel = channel

    def replies(self, call: Call) -> Iterator[Reply]:
        _, request = self.session.request(call)
        if call.reply_timeout != self._channel.gettimeout():
            self._channel.settimeout(call.reply_timeout)
        try:
            # A daemon that has hung up may have said why first.
            with suppress(ConnectionError):
                self._channel.sendall(request)
            while data := self._channel.recv(1 << 16):
                yield from self.session.receive(data)
        except TimeoutError:
            raise ConnectionAbortedError("it is not answering") from None
        raise self.session.closed(call)

    def close(self) -> None:
        self._channel.close()


class BaseClient(ClientMethods):
    greeting: Greeting | None = None

    def _prepare(self) -> None:
        self._idle: list[_Connection] = []

    def subscribe(
        self, ids: Iterable[str] | None = None, **options: Unpack[SubscribeOptions]
    ) -> Iterator[Job]:
        """The matching jobs as they are, then each change. With ids, it ends when those jobs have."""
        subscription, outage = Subscription(ids, options), Outage()
        while True:
            try:
                with closing(self._connect(outage)) as connection:
                    for reply in connection.replies(subscription.call()):
                        yield from subscription.read(reply)
                        if subscription.ended:
                            return
            except ConnectionError as error:
                time.sleep(outage.lost(error))

    def close(self) -> None:
        while connection := self._take():
            connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(self, steps: Steps[R]) -> R:
        outage = Outage()
        try:
            call = next(steps)
            while True:
                try:
                    call = steps.send(self._ask(call, outage))
                except ConnectionError as error:
                    time.sleep(outage.lost(error, call.deadline))
                except BadInput as error:
                    call = steps.throw(error)  # the operation may ask in another way
        except StopIteration as done:
            return cast(R, done.value)

    def _ask(self, call: Call, outage: Outage) -> Any:
        connection = self._take() or self._connect(outage)
        try:
            reply = next(connection.replies(call))
        except BaseException:
            connection.close()
            raise
        self.greeting = connection.session.greeting
        self._idle.append(connection)
        return result(call, reply)

    def _take(self) -> _Connection | None:
        try:
            # One that was opened before a fork is the parent's.
            while (connection := self._idle.pop()).pid != os.getpid():
                connection.close()
        except IndexError:
            return None
        return connection

    def _connect(self, outage: Outage) -> _Connection:
        return _Connection(self._dial(outage), Session(self.name, self._environ))
