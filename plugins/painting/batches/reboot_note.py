"""The line in a long batch's plan that says what it still needs to outlive a reboot."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from paintonce.ipc import service
from paintonce.ipc.paintings import Price
from paintonce.plugins import BadInput, Caller
from paintonce.plugins.painting.providers.providers import Provider
from paintonce.plugins.painting.services import Services

LONG_BATCH = 50  # paid paintings


def reboot_note(services: Services, caller: Caller, providers: Sequence[Provider], price: Price) -> list[str]:
    if price.paid < LONG_BATCH:
        return []
    commands = [] if service.is_enabled(services.host.paths) else ["paintonce service install"]
    commands += [] if service.user_lingers() else ["loginctl enable-linger"]
    lent = sorted(_with_lent_keys(services, caller, providers))
    commands += [f"paintonce keys set {shlex.quote(name)}" for name in lent]
    needs = [f"`{command}`" for command in commands]
    if any(services.accounts.has_lent_proxy(provider, caller) for provider in providers):
        needs.append("its `proxy` in the config")
    if any(any(services.accounts.read(provider, caller).authorities.values()) for provider in providers):
        needs.append("your network's certificate authority, if it has one, in the system's trust store")
    return (
        [f"To go on by itself after a reboot, this batch still needs: {', '.join(needs)}."] if needs else []
    )


def _with_lent_keys(services: Services, caller: Caller, providers: Iterable[Provider]) -> Iterator[str]:
    for provider in providers:
        variables = services.accounts.brought(provider, caller)
        with suppress(BadInput):
            if (key := services.accounts.keys.find(provider, variables)) and key.source in variables.keys:
                yield provider.name
