"""The painting plugin: everything about buying images that is the same for every vendor. Start at `handler`."""

from paintonce.plugins import RegisterHandler, hookimpl

API_VERSION = 1


@hookimpl
def register_handlers(register: RegisterHandler) -> None:
    from paintonce.plugins.painting.apps.calls import AppCalls
    from paintonce.plugins.painting.calls import Calls
    from paintonce.plugins.painting.economy.tracker import Track
    from paintonce.plugins.painting.handler import Generate
    from paintonce.plugins.painting.purchases.collect import Collect
    from paintonce.plugins.painting.services import Services

    for extension in (Services, Generate, Collect, Track, Calls, AppCalls):
        register(extension)
