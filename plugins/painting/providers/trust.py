"""Which certificate authorities are trusted: the system's, and those that a command's variables add."""

import errno
import os
import ssl
import stat
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from yarl import URL

from paintonce.plugins.painting.providers.settings import BadVariable

VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
REMEDY = (
    "If your network has its own certificate authority, set SSL_CERT_FILE to its PEM file, "
    "or add it to the system's trust store."
)
_MAX_BUNDLE_MB = 20
_OPENSSL = ssl.get_default_verify_paths()
# A Python from conda or uv has an OpenSSL of its own, which may not look where the distribution keeps its store.
_STORES = (
    _OPENSSL.openssl_cafile,
    _OPENSSL.openssl_capath,
    "/etc/ssl/certs/ca-certificates.crt",  # Debian, Ubuntu, Arch, Alpine
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  # Fedora, RHEL
    "/etc/ssl/ca-bundle.pem",  # openSUSE
)
_SYSTEM_PATHS = tuple(dict.fromkeys(map(os.path.realpath, _STORES)))


def read(environ: Mapping[str, str]) -> dict[str, str]:
    """The variables that are set, with absolute paths: the daemon does not work in the command's folder."""
    folder = environ.get("PWD", "/")
    return {
        name: os.pathsep.join(os.path.join(folder, path) for path in _paths(name, environ[name]))
        for name in VARIABLES
        if name in environ
    }


def _paths(name: str, value: str) -> list[str]:
    return [path for path in (value.split(os.pathsep) if name == "SSL_CERT_DIR" else [value]) if path.strip()]


class Trust(NamedTuple):
    added: tuple[tuple[str, str], ...] = ()  # a variable, and a file or folder that it names

    @classmethod
    def of(cls, variables: Mapping[str, str]) -> "Trust":
        return cls(tuple((name, path) for name, value in variables.items() for path in _paths(name, value)))

    def context(self, url: URL, proxy: str | None) -> ssl.SSLContext | bool:
        """For aiohttp's `ssl`. A bundle that has gone since `check` is left out, and the others still serve."""
        if url.scheme != "https" and not (proxy or "").startswith("https:"):
            return True  # nothing will be verified, so nothing need be loaded
        return self._load()[0]

    def check(self) -> None:
        for name, path in self.added:
            with suppress(OSError):
                if fault := self._load()[1].get(path):
                    raise BadVariable(name, f"names {path[:300]!r}, which cannot be used: {fault}")

    def _load(self) -> tuple[ssl.SSLContext, dict[str, str]]:
        paths = (*_SYSTEM_PATHS, *(path for _, path in self.added))
        return _load(paths, tuple(map(_changed_at, paths)))


SYSTEM = Trust()


def _changed_at(path: str) -> int | None:
    with suppress(OSError, ValueError):
        return os.stat(path).st_ctime_ns
    return None


@lru_cache(16)
def _load(paths: tuple[str, ...], versions: object) -> tuple[ssl.SSLContext, dict[str, str]]:
    """Also gives what is wrong with each path that is left out. `versions` has a changed file read again."""
    # Not `create_default_context`, which would read the daemon's own variables for every command.
    context, faults = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), {}
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # an office may hand out an intermediate alone
    context.set_alpn_protocols(["http/1.1"])
    for path in paths:
        try:
            _add(context, path)
        except (ssl.SSLError, ValueError):
            faults[path] = f"it is not a file of PEM certificates, of at most {_MAX_BUNDLE_MB} MB"
        except OSError as error:
            if error.errno in (errno.EMFILE, errno.ENFILE):
                raise  # this passes, so it must not be remembered
            faults[path] = error.strerror or "it cannot be read"
    return context, faults


def _add(context: ssl.SSLContext, path: str) -> None:
    found = os.stat(path)
    if stat.S_ISDIR(found.st_mode):
        os.scandir(path).close()  # OpenSSL would say nothing of a folder that it cannot read
        context.load_verify_locations(capath=path)
    elif stat.S_ISREG(found.st_mode) and found.st_size <= _MAX_BUNDLE_MB * 10**6:
        context.load_verify_locations(cafile=path)
    else:
        raise ValueError(path)  # reading a pipe would hold up the whole daemon
