"""The methods of both clients, listed once. Each is an operation, carried out in its client's own way."""

import functools
import os
import socket
from collections.abc import Callable, Coroutine, Mapping
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar, overload

from paintonce.ipc import launch
from paintonce.ipc.operations import batches, daemon, paintings
from paintonce.ipc.operations import jobs as job_steps  # `jobs` is a method below
from paintonce.ipc.paths import Paths
from paintonce.ipc.session import Outage, Steps

if TYPE_CHECKING:
    from paintonce.ipc.async_client import AsyncClient
    from paintonce.ipc.client import Client

P = ParamSpec("P")
R = TypeVar("R")


class _Operation(Generic[P, R]):
    def __init__(self, steps: Callable[P, Steps[R]]) -> None:
        self._steps = steps
        self.__doc__ = steps.__doc__

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    @overload
    def __get__(self, client: "Client", owner: type) -> Callable[P, R]: ...
    @overload
    def __get__(self, client: "AsyncClient", owner: type) -> Callable[P, Coroutine[Any, Any, R]]: ...
    @overload
    def __get__(self, client: None, owner: type) -> Callable[P, Steps[R]]: ...
    def __get__(self, client: Any, owner: type) -> Any:
        if client is None:
            return self._steps

        @functools.wraps(self._steps)
        def method(*args: P.args, **kwargs: P.kwargs) -> Any:
            return client._run(self._steps(*args, **kwargs))

        vars(client)[self._name] = method
        return method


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

    call = _Operation(job_steps.call)
    enqueue = _Operation(job_steps.enqueue)
    enqueue_many = _Operation(job_steps.enqueue_many)
    get = _Operation(job_steps.get)
    history = _Operation(job_steps.history)
    jobs = _Operation(job_steps.list_jobs)
    wait = _Operation(job_steps.wait)
    wait_many = _Operation(job_steps.wait_many)
    cancel = _Operation(job_steps.cancel)
    cancel_many = _Operation(job_steps.cancel_many)
    remove = _Operation(job_steps.remove)
    pause = _Operation(job_steps.pause)
    resume = _Operation(job_steps.resume)
    paint = _Operation(paintings.paint)
    estimate = _Operation(paintings.estimate)
    recover = _Operation(paintings.recover)
    quote_resubmit = _Operation(paintings.quote_resubmit)
    resubmit = _Operation(paintings.resubmit)
    trace = _Operation(paintings.trace)
    spend = _Operation(paintings.spend)
    models = _Operation(paintings.models)
    providers = _Operation(paintings.providers)
    set_key = _Operation(paintings.set_key)
    batch = _Operation(batches.batch)
    batch_names = _Operation(batches.batch_names)
    batch_status = _Operation(batches.batch_status)
    batch_results = _Operation(batches.batch_results)
    status = _Operation(daemon.status)
    plugins = _Operation(daemon.plugins)
    doctor = _Operation(daemon.doctor)
    gc = _Operation(daemon.gc)
    backup = _Operation(daemon.backup)

    def _dial(self, outage: Outage) -> socket.socket:
        """It can block for as long as the daemon takes to start."""
        try:
            channel = launch.dial(self.paths)
        except ConnectionError:
            if not self.autostart and not self._connected_before:
                raise launch.not_running(self.paths) from None
            if not self.autostart or not outage.may_start:
                raise
            channel = launch.start_and_dial(self.paths)
        self._connected_before = True
        return channel
