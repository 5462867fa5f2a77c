"""Having the daemon keep the variables that commands lent, so that they outlive a crash."""

from collections.abc import Iterator

from paintonce.plugins import Host
from paintonce.plugins.painting.providers.keys import Variables
from paintonce.plugins.painting.providers.providers import Provider, Providers

_OWNER = "painting"


def keep(host: Host, provider: Provider, credentials_id: str, variables: Variables) -> None:
    url = {provider.transport.base_url_env or "": variables.url} if variables.url else {}
    host.keep_variables(
        (_OWNER, provider.name, credentials_id), {**url, **variables.keys, **variables.proxies}
    )


def kept(host: Host, providers: Providers) -> Iterator[tuple[Provider, str, Variables]]:
    """Each set as it was lent before the crash, oldest first, with the id that it was lent under."""
    for label, environ in list(host.kept_variables.items()):
        match label:
            case (owner, name, credentials_id) if owner == _OWNER:
                for provider in providers.working([name]):
                    yield provider, credentials_id, Variables.read(provider, environ)
