"""The stored copies that stand for photos' URLs.

A request is known by its photos' content, and a host may re-encode a photo whenever it likes. So a URL is fetched once,
and its copy lasts as long as the store has it: the sweep leaves it while any painting was made from it.
"""

import asyncio
import hashlib
from collections.abc import Iterable, Sequence
from functools import partial

import msgspec

from paintonce.plugins import BadInput, Host, Reader, StoredFile, Transaction, steps
from paintonce.plugins.painting.requests.paintings import SOURCE
from paintonce.plugins.painting.requests.photo_hosts import shown
from paintonce.plugins.painting.requests.spec import Image
from paintonce.plugins.painting.sql import first


class UrlCopies:
    """What the URLs of one call stand for. The sweep leaves their files alone while this object lives."""

    def __init__(self, host: Host) -> None:
        self.found: dict[str, Image | BadInput] = {}
        self._host = host
        self._held: list[StoredFile | None] = []
        self._replacements: dict[str, Image] = {}

    async def load(self, urls: Sequence[str]) -> None:
        for step in steps(urls, 200):
            self.found |= {url: image for url in step if (image := self._standing(self._host.db, url))}
            await asyncio.sleep(0)

    async def add(self, url: str, image: Image, data: bytes) -> None:
        self._held.append(await self._host.files.put(data, image.name.rpartition(".")[2]))
        if url in self.found:
            self.found[url] = self._replacements[url] = image
        else:
            self.found[url] = await self._host.db.write(partial(self._record_first, url, image))

    def keep(self, urls: Iterable[str]) -> None:
        """Even if the call is then refused, so that mending one row does not fetch the others again."""
        images = (self.found[url] for url in urls)
        self._held += [self._host.files.hold(image.name) for image in images if isinstance(image, Image)]

    def replace_earlier(self, tx: Transaction) -> None:
        """Let what was fetched again stand. Only admission does, so that a look at the price makes nothing new."""
        for url, image in self._replacements.items():
            _record(tx, url, image)

    def image(self, url: str, db: Reader | None = None) -> Image:
        """With `db`, a URL that this call was not to fetch is looked up too."""
        if url not in self.found:
            recorded = _recorded(db, url) if db else None
            self.found[url] = recorded or BadInput(f"The photo {shown(url)} has not been fetched.")
        if isinstance(found := self.found[url], BadInput):
            raise found.with_traceback(None)
        return found

    def read(self, url: str) -> bytes:
        try:
            return self._host.files.path(self.image(url).name).read_bytes()
        except OSError as error:
            said = f"The stored copy of {shown(url)} cannot be read: {error.strerror}."
            raise BadInput(said, "Add --refetch to fetch it again.") from None

    def _record_first(self, url: str, image: Image, tx: Transaction) -> Image:
        # Another call may have fetched it meanwhile, and bought from its copy.
        if standing := self._standing(tx, url):
            return standing
        _record(tx, url, image)
        return image

    def _standing(self, db: Reader, url: str) -> Image | None:
        if not (image := _recorded(db, url)):
            return None
        files = self._host.files
        self._held.append(held := files.hold(image.name))
        # A copy that was deleted by hand still says which pictures have been bought.
        return image if held or files.sources(db, image.name.partition(".")[0], SOURCE, "input") else None


def _recorded(db: Reader, url: str) -> Image | None:
    row = first(db, "SELECT image FROM url_copy WHERE url_sha256 = ?", (_digest(url),))
    return msgspec.msgpack.decode(row[0], type=Image) if row else None


def _record(tx: Transaction, url: str, image: Image) -> None:
    tx.execute("INSERT OR REPLACE INTO url_copy VALUES (?, ?)", (_digest(url), msgspec.msgpack.encode(image)))


def _digest(url: str) -> str:
    return hashlib.sha256(url.encode()).hexdigest()
