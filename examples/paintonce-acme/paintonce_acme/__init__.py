"""A paintonce plugin for Acme, an imaginary vendor."""

from paintonce.plugins import RegisterHandler, RegisterTransport, hookimpl
from paintonce_acme.checksums import Checksums

API_VERSION = 1


@hookimpl
def register_transports(register: RegisterTransport) -> None:
    register("acme", "paintonce_acme.transport:Acme")


@hookimpl
def register_handlers(register: RegisterHandler) -> None:
    register(Checksums)
