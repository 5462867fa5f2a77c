"""Where a provider's key comes from, and which host each source may serve."""

import errno
import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from yarl import URL

from paintonce.plugins import BadInput, Host
from paintonce.plugins.painting.providers import proxies
from paintonce.plugins.painting.providers.endpoint import is_vendor_host
from paintonce.plugins.painting.providers.providers import Provider
from paintonce.plugins.painting.providers.settings import url_complaint


class Key(NamedTuple):
    value: str
    source: str


class Variables(NamedTuple):
    """What one environment says about one provider. It is used as a set, so a key never meets another's URL."""

    url: str
    keys: Mapping[str, str] = {}
    proxies: Mapping[str, str] = {}

    @classmethod
    def read(cls, provider: Provider, environ: Mapping[str, str]) -> "Variables":
        usual = provider.transport if provider.name == provider.transport_name else None
        names = provider.settings.api_key_env, *(usual.key_env if usual else ())
        return cls(
            environ.get(usual.base_url_env or "", "").strip() if usual else "",
            {name: environ[name].strip() for name in names if name and environ.get(name, "").strip()},
            {name: environ[name] for name in proxies.VARIABLES if environ.get(name)},
        )

    @property
    def credentials_id(self) -> str:
        """What a painting remembers of its set: the URL, and too little of the key to use."""
        digest = hashlib.sha256(repr(list(self.keys.values())).encode()).hexdigest()[:8] if self.keys else ""
        return f"{digest} {self.url}"

    def base_url(self, provider: Provider) -> str:
        if self.url and (complaint := url_complaint(self.url)):
            raise BadInput(
                f"{provider.transport.base_url_env} {complaint}.", "Correct or unset it.", code="BAD_CONFIG"
            )
        return provider.transport.normalize(
            provider.settings.base_url or self.url or provider.transport.base_url
        )

    def foreign_origin(self, provider: Provider) -> str:
        """The host, if it was chosen by a variable and is not the vendor's. Otherwise empty."""
        url = URL(self.base_url(provider))
        if provider.settings.base_url or is_vendor_host(provider.transport, url):
            return ""
        return str(url.origin())


def url_of(credentials_id: str) -> str:
    return credentials_id.partition(" ")[2]


class Keys:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._last_read: dict[str, str] = {}
        self._folders = (
            (str(host.paths.keys), "`keys set`"),
            (os.environ.get("CREDENTIALS_DIRECTORY"), "a systemd credential"),
        )

    def find(self, provider: Provider, variables: Variables) -> Key | None:
        """The key that may go to the provider's host."""
        # Any shell may point a base-URL variable anywhere. A stored key goes there only if it was stored so.
        foreign = variables.foreign_origin(provider) if variables.url else ""
        for key, origin in self._stored(provider):
            if origin == foreign:
                return key
        for name in self._names(provider, variables):
            if name in variables.keys:
                return Key(variables.keys[name], name)
        return None

    def stored(self, provider: Provider) -> list[str]:
        return [key.value for key, _ in self._stored(provider)]

    def advice(self, provider: Provider, variables: Variables) -> str:
        store = f"`paintonce keys set {provider.name}`"
        if names := self._names(provider, variables):
            return f"Run {store}, or set {names[0]}."
        if variables.keys:
            return f"{next(iter(variables.keys))} is not for this host. Run {store}, or set api_key_env in the config."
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
        if variables.url:
            applies = URL(variables.url).origin() == configured.origin()
        else:
            applies = is_vendor_host(transport, configured)
        return transport.key_env if applies else ()


def is_key(text: str) -> bool:
    return bool(re.fullmatch(r"[!-~]{1,8000}", text))
