"""Where a provider's key comes from, and which host each source may serve."""

import errno
import os
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from yarl import URL

from paintonce.plugins import BadInput, Host
from paintonce.plugins.painting.providers import proxies, trust
from paintonce.plugins.painting.providers.credentials import digest
from paintonce.plugins.painting.providers.endpoint import is_vendor_host
from paintonce.plugins.painting.providers.providers import Provider
from paintonce.plugins.painting.providers.settings import STRAY, BadVariable, url_complaint

_SET = "`keys set`"


class Key(NamedTuple):
    value: str
    source: str


class Variables(NamedTuple):
    """What one environment says about one provider. It is used as a set, so a key never meets another's URL.

    A variable that is set but empty is kept, since the daemon's own must not take its place.
    """

    url: str
    keys: Mapping[str, str] = {}
    proxies: Mapping[str, str] = {}
    authorities: Mapping[str, str] = {}  # the variables that name trusted certificates
    url_source: str = ""  # the variable that `url` came from

    @classmethod
    def read(cls, provider: Provider, environ: Mapping[str, str]) -> "Variables":
        if provider.transport_name == "sketch":
            return cls("")  # it draws offline
        value = provider.transport.variable
        urls = {name: value(name, environ) for name in _url_variables(provider) if name in environ}
        source = next((name for name in urls if environ[name].strip()), "")
        return cls(
            urls.get(source, ""),
            {name: value(name, environ) for name in _key_variables(provider) if name in environ},
            {name: environ[name] for name in proxies.VARIABLES if name in environ},
            trust.read(environ),
            source,
        )

    @property
    def network_digest(self) -> str:
        routes = ((name, proxies.without_password(value)) for name, value in self.proxies.items())
        return digest(*(each for each in (*routes, *self.authorities.items()) if each[1]))

    def base_url(self, provider: Provider) -> str:
        url, transport = self.url, provider.transport
        if url and not url.isascii():
            raise BadVariable(self.url_source, STRAY)
        if url and (complaint := url_complaint(url, takes_api_version=transport.takes_api_version)):
            raise BadVariable(self.url_source, complaint)
        return transport.normalize(provider.settings.base_url or url or transport.base_url)

    def foreign_origin(self, provider: Provider) -> str:
        """The host, if it was chosen by a variable and is not the vendor's. Otherwise empty."""
        url = URL(self.base_url(provider))
        if provider.settings.base_url or is_vendor_host(provider.transport, url):
            return ""
        return str(url.origin())


def account_variables(provider: Provider) -> tuple[str, ...]:
    return *_url_variables(provider), *_key_variables(provider)


def _url_variables(provider: Provider) -> tuple[str, ...]:
    names = provider.transport.base_url_env
    if not names or provider.name != provider.transport_name:
        return ()
    return (names,) if isinstance(names, str) else names


def _key_variables(provider: Provider) -> tuple[str, ...]:
    usual = provider.transport.key_env if provider.name == provider.transport_name else ()
    return *filter(None, [provider.settings.api_key_env]), *usual


class Keys:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._last_read: dict[str, str] = {}
        self._folders = (
            (str(host.paths.keys), _SET),
            (os.environ.get("CREDENTIALS_DIRECTORY"), "a systemd credential"),
        )

    def find(self, provider: Provider, variables: Variables) -> Key | None:
        """The key that may go to the provider's host."""
        return self.from_store(provider, variables) or next(
            iter(self._by_preference(provider, variables)), None
        )

    def from_store(self, provider: Provider, variables: Variables) -> Key | None:
        # Any shell may point a base-URL variable anywhere. A stored key goes there only if it was stored so.
        foreign = variables.foreign_origin(provider) if variables.url else ""
        return next((key for key, origin in self._stored(provider) if origin == foreign), None)

    def from_variables(self, provider: Provider, variables: Variables) -> Iterator[Key]:
        for name in self._names(provider, variables):
            if value := variables.keys.get(name):
                yield Key(value, name)

    def _by_preference(self, provider: Provider, variables: Variables) -> list[Key]:
        preferred = provider.transport.preferred_key_env
        return sorted(self.from_variables(provider, variables), key=lambda key: key.source != preferred)

    def unused_note(self, provider: Provider, variables: Variables) -> str:
        """A word on a variable whose key loses to a stored one, or to another variable's. Otherwise empty."""
        keys = [
            *filter(None, [self.from_store(provider, variables)]),
            *self._by_preference(provider, variables),
        ]
        if len(keys) < 2 or keys[0].value == keys[1].value:
            return ""
        used, other = keys[0].source, keys[1].source
        said = f"{provider.name} uses the key from {used}, and not the different one in {other}."
        if used in variables.keys:
            return f'{said} To use that, set api_key_env = "{other}" under [providers.{provider.name}].'
        return f"{said} To use that, run `paintonce keys rm {provider.name}`." if used == _SET else said

    def stored(self, provider: Provider) -> list[str]:
        return [key.value for key, _ in self._stored(provider)]

    def advice(self, provider: Provider, variables: Variables) -> str:
        store = f"`paintonce keys set {provider.name}`"
        if names := self._names(provider, variables):
            empty = [f"{name} is set, but empty. " for name in names if variables.keys.get(name) == ""]
            return f"{''.join(empty)}Run {store}, or set {names[0]}."
        if unused := [name for name, value in variables.keys.items() if value]:
            said = f"{unused[0]} is not used, as it goes only to the vendor's own address."
            return f"{said} Run {store}, or set api_key_env in the config."
        return f"Run {store}."

    async def store(self, provider: Provider, key: str | None, variables: Variables) -> None:
        path = self._host.paths.keys / provider.name
        if key is not None and not is_key(key.strip()):
            raise BadInput(
                "That is not a key: it is empty, or holds spaces or unusual characters.",
                "Paste the key alone.",
            )
        try:
            if key is None:
                path.unlink(missing_ok=True)
            else:
                path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                lines = f"{key.strip()}\n{variables.foreign_origin(provider)}".strip()
                await self._host.files.write(str(path), lines.encode(), replace=True, mode=0o600)
        except OSError as error:
            raise BadInput(
                f"Cannot write {path}: {error.strerror}.", "Correct that, or use the key's variable."
            ) from None

    def _stored(self, provider: Provider) -> Iterator[tuple[Key, str]]:
        """A key's file has the key and, if it is for a host that a variable chose, that host on a second line."""
        for folder, source in self._folders:
            if not folder:
                continue
            key, _, origin = self._read(f"{folder}/{provider.name}").partition("\n")
            if key:
                yield Key(key.strip(), source), origin.strip()

    def _read(self, path: str) -> str:
        """Empty if there is no such file. A key that cannot be read must not pass for a missing one."""
        try:
            with open(path, "rb", buffering=0) as file:
                text = file.read(10_000).decode("utf-8-sig", "replace").strip()
        except (FileNotFoundError, NotADirectoryError):
            text = ""
        except OSError as error:
            if error.errno in (errno.EMFILE, errno.ENFILE) and path in self._last_read:
                return self._last_read[path]
            said = f"The key file {path} cannot be read: {error.strerror}."
            raise BadInput(said, "Correct that, or remove the file.", code="KEY_UNREADABLE") from None
        self._last_read[path] = text
        return text

    def _names(self, provider: Provider, variables: Variables) -> tuple[str, ...]:
        settings, transport = provider.settings, provider.transport
        if settings.api_key_env:
            return (settings.api_key_env,)
        if provider.name != provider.transport_name:
            return ()
        if not settings.base_url:
            return transport.key_env
        # With a base-URL variable set, the key beside it is that host's, not the vendor's.
        configured = URL(variables.base_url(provider))
        beside = URL(variables.url or transport.base_url)
        at_vendor = is_vendor_host(transport, beside) and is_vendor_host(transport, configured)
        applies = at_vendor or beside.origin() == configured.origin()
        return transport.key_env if applies else ()


def is_key(text: str) -> bool:
    return bool(re.fullmatch(r"[!-~]{1,8000}", text))
