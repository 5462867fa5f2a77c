"""The methods of both clients, listed once. Each is an operation, carried out in its client's own way."""

import functools
import os
import socket
from collections.abc import Callable, Coroutine, Mapping
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from typing import Any, Generic, ParamSpec, TypeVar, overload

from paintonce.ipc import launch
from paintonce.ipc.operations import batches, daemon, paintings
from paintonce.ipc.operations import jobs as job_steps  # `jobs` is a method below
from paintonce.ipc.paths import Paths
from paintonce.ipc.session import Outage, Steps

P = ParamSpec("P")
R = TypeVar("R")


class Operation(Generic[P, R]):
    """A method of a client. Its type follows the client's kind: one is used in `with`, one in `async with`."""

    def __init__(self, steps: Callable[P, Steps[R]]) -> None:
        self._steps = steps

    @overload
    def __get__(self, client: AbstractContextManager[Any], owner: type) -> Callable[P, R]: ...
    @overload
    def __get__(
        self, client: AbstractAsyncContextManager[Any], owner: type
    ) -> Callable[P, Coroutine[Any, Any, R]]: ...
    @overload
    def __get__(self, client: None, owner: type) -> Callable[P, Steps[R]]: ...
    def __get__(self, client: Any, owner: type) -> Any:
        @functools.wraps(self._steps)
        def method(*args: P.args, **kwargs: P.kwargs) -> Any:
            return client._run(self._steps(*args, **kwargs))

        return self._steps if client is None else method


class ClientMethods:
    def __init__(
        self,
        home: str | os.PathLike[str] | None = None,
        *,
        name: str = "app",
        autostart: bool = True,
        environ: Mapping[str, str] | None = None,
    ) -> None:
        """`home` stands in for PAINTONCE_HOME. `name` is recorded with this client's jobs and charges.

        `environ` is where the daemon may look for this client's keys and proxies; by default, the process's.
        """
        self.paths = Paths.find(home)
        self.name = name
        self.autostart = autostart
        self._environ = os.environ if environ is None else environ
        self._connected_before = False
        self._prepare()

    def _prepare(self) -> None:
        raise NotImplementedError

    call = Operation(job_steps.call)
    enqueue = Operation(job_steps.enqueue)
    enqueue_many = Operation(job_steps.enqueue_many)
    get = Operation(job_steps.get)
    history = Operation(job_steps.history)
    jobs = Operation(job_steps.list_jobs)
    wait = Operation(job_steps.wait)
    wait_many = Operation(job_steps.wait_many)
    cancel = Operation(job_steps.cancel)
    cancel_many = Operation(job_steps.cancel_many)
    remove = Operation(job_steps.remove)
    pause = Operation(job_steps.pause)
    resume = Operation(job_steps.resume)
    paint = Operation(paintings.paint)
    estimate = Operation(paintings.estimate)
    recover = Operation(paintings.recover)
    quote_resubmit = Operation(paintings.quote_resubmit)
    resubmit = Operation(paintings.resubmit)
    trace = Operation(paintings.trace)
    spend = Operation(paintings.spend)
    models = Operation(paintings.models)
    providers = Operation(paintings.providers)
    set_key = Operation(paintings.set_key)
    batch_names = Operation(batches.batch_names)
    batch_status = Operation(batches.batch_status)
    batch_results = Operation(batches.batch_results)
    status = Operation(daemon.status)
    plugins = Operation(daemon.plugins)
    doctor = Operation(daemon.doctor)
    gc = Operation(daemon.gc)
    backup = Operation(daemon.backup)

    def _dial(self, outage: Outage) -> socket.socket:
        """It can block for as long as the daemon takes to start."""
        try:
            channel = launch.dial_ready(self.paths)
        except ConnectionError:
            if not self.autostart and not self._connected_before:
                raise launch.not_running(self.paths) from None
            if not self.autostart or not outage.may_start:
                raise
            channel = launch.start_and_dial(self.paths)
        self._connected_before = True
        return channel
