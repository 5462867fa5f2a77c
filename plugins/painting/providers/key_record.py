"""How each key has fared at its vendor, so that a paid task can be fetched after the key that paid was revoked."""

import time

import httpx

from paintonce.plugins.transport import BadKey, Transport

_NOT_FOR_THIS_KEY = (400, 401, 403, 404)  # another account's key is told that there is no such task


class KeyRecord:
    """Keys are named by their fingerprints."""

    def __init__(self) -> None:
        self.rejected: set[str] = set()
        self._failed_at: dict[str, float] = {}

    def hear(self, key: str, transport: Transport, response: httpx.Response) -> None:
        if response.is_success:
            self.rejected.discard(key)
        elif response.status_code in _NOT_FOR_THIS_KEY:
            self._failed_at[key] = time.monotonic()
            if isinstance(transport.error(response), BadKey):
                self.rejected.add(key)

    def failed_at(self, key: str) -> float:
        return self._failed_at.get(key, 0)
