"""Why a connection failed, in plain words. A library's own text can hold a proxy's password or a signed link."""

import asyncio
import errno
import os
import socket
import ssl
from collections.abc import Iterator

import aiohttp
from yarl import URL

from paintonce.plugins.painting.providers.trust import REMEDY

_WORDS = {
    errno.ECONNREFUSED: "{peer} refused the connection",
    errno.ENETUNREACH: "this machine has no network that leads to {peer}",
    errno.EHOSTUNREACH: "there is no route to {peer}",
    errno.ECONNRESET: "{peer} broke off the connection",
    errno.EPIPE: "{peer} broke off the connection",
}
_UNKNOWN_ISSUER = {2, 18, 19, 20, 21}  # OpenSSL's X509_V_ERR codes
_OUT_OF_DATE = {9, 10}


def certificate_fault(error: BaseException, url: URL) -> str | None:
    """What is wrong and how to mend it, if the error is about a certificate."""
    for cause in _causes(error):
        if type(cause) is ssl.SSLCertVerificationError:  # aiohttp's subclass lacks the details
            if cause.verify_code in _UNKNOWN_ISSUER:
                remedy = REMEDY
            elif cause.verify_code in _OUT_OF_DATE:
                remedy = "Check this machine's clock."
            else:
                remedy = "Check the address, and whether the network wants you to sign in."
            host = getattr(error, "host", url.host)  # it may be the proxy's
            return f"the certificate of {host} is not trusted ({cause.verify_message.rstrip('.')}). {remedy[:-1]}"
    return None


def plain_cause(error: BaseException, url: URL, proxy: str | None) -> str:
    dialled = URL(proxy) if proxy else url
    role = "the proxy " if proxy else ""
    peer = f"{role}{dialled.host_port_subcomponent}"
    for cause in _causes(error):
        match cause:
            case aiohttp.ClientHttpProxyError(status=407):
                return f"{peer} wants another user name or password (HTTP 407)"
            case aiohttp.ClientHttpProxyError():
                return f"{peer} answered HTTP {cause.status} for {url.host}"
            case socket.gaierror() | aiohttp.ClientConnectorDNSError():
                return (
                    f"the name of {role}{dialled.host} was not found"
                    if proxy
                    else f"the name {url.host} was not found"
                )
            case TimeoutError():
                return f"the connection to {peer} timed out"
            case ssl.SSLError():
                return f"no secure connection could be made to {url.host_port_subcomponent}"
            case aiohttp.ClientPayloadError():
                return f"the answer from {url.host} was cut short or damaged"
            case aiohttp.ServerDisconnectedError() | asyncio.IncompleteReadError():
                return f"{peer} closed the connection without an answer"
            case aiohttp.ClientResponseError():
                return f"what {peer} sent is not HTTP"
            case OSError(errno=int(number)) if number in _WORDS:
                return _WORDS[number].format(peer=peer)
    *_, root = _causes(error)
    if isinstance(root, OSError) and root.errno:
        return f"the connection to {peer} failed ({os.strerror(root.errno)})"
    # A SOCKS proxy's refusal is a few fixed words, such as "Host unreachable".
    return f"{peer} said: {root}" if "socks" in type(root).__module__ else f"the connection to {peer} failed"


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__
