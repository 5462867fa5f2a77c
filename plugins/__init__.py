"""The public plugin API."""

from paintonce.ipc import VERSION
from paintonce.ipc.errors import BadInput
from paintonce.plugins.hooks import RegisterTransport, hookimpl

__all__ = ["VERSION", "BadInput", "RegisterTransport", "hookimpl"]
