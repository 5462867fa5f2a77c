"""The methods of both clients, each written once as a generator of calls that either client can carry out."""

import functools
from collections.abc import Callable, Coroutine
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from types import MethodType
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, overload

from paintonce.ipc.session import Steps

P = ParamSpec("P")
R = TypeVar("R")


class Operation(Generic[P, R]):
    """A method of a client. Its type follows the client's kind: one is used in `with`, one in `async with`."""

    def __init__(self, steps: Callable[Concatenate[Any, P], Steps[R]]) -> None:
        self._steps = steps

    @overload
    def __get__(self, client: AbstractContextManager[Any], owner: type) -> Callable[P, R]: ...
    @overload
    def __get__(
        self, client: AbstractAsyncContextManager[Any], owner: type
    ) -> Callable[P, Coroutine[Any, Any, R]]: ...
    @overload
    def __get__(self, client: None, owner: type) -> Callable[Concatenate[Any, P], Steps[R]]: ...
    def __get__(self, client: Any, owner: type) -> Any:
        @functools.wraps(self._steps)
        def method(client: Any, /, *args: P.args, **kwargs: P.kwargs) -> Any:
            return client._run(self._steps(client, *args, **kwargs))

        return self._steps if client is None else MethodType(method, client)
