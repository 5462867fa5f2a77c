"""The painting plugin: everything about buying images that is the same for every vendor.

A painting's way: `admission` checks and records it, and `work.running` takes its job through buying,
collecting and delivery.
"""

from paintonce.plugins import RegisterHandler, hookimpl

API_VERSION = 1


@hookimpl
def register_handlers(register: RegisterHandler) -> None:
    from paintonce.plugins.painting.handler import Generate

    register(Generate)
