"""The hooks that a plugin implements. All of them only register."""

from collections.abc import Callable
from typing import Any

import pluggy

from paintonce.plugins.handler import Extension

API_VERSION = 1

hookimpl = pluggy.HookimplMarker("paintonce")
_hookspec = pluggy.HookspecMarker("paintonce")

RegisterHandler = Callable[[type[Extension]], None]
RegisterTransport = Callable[[str, type[Any] | str], None]


@_hookspec
def register_handlers(register: RegisterHandler) -> None:
    """Call `register(HandlerClass)` for each job type, and for any other `Extension`."""


@_hookspec
def register_transports(register: RegisterTransport) -> None:
    """Call `register(name, TransportClass)` for each vendor, or pass "module:Class" to import it late."""
