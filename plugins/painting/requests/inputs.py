"""The input files of one request or one batch. Where a path is asked for, a URL that has a copy will do."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from paintonce.ipc.arguments import is_url
from paintonce.plugins import BadInput, Files, Reader, StoredFile
from paintonce.plugins.painting.requests import masks, outgoing, photos, pixels
from paintonce.plugins.painting.requests.photo_hosts import shown
from paintonce.plugins.painting.requests.photos import Photo
from paintonce.plugins.painting.requests.spec import Image, Spec
from paintonce.plugins.painting.requests.url_copies import UrlCopies
from paintonce.plugins.transport import Model

_Found = TypeVar("_Found")


class Inputs:
    """Reads each input file once, however many rows use it. Use it in a thread."""

    def __init__(self, copies: UrlCopies, db: Reader | None = None) -> None:
        self.copies = copies
        self._db = db
        self._paths: dict[str, str] = {}  # by name in the store
        self._images: dict[str, Image | BadInput] = {}
        self._photos: dict[str, Photo | BadInput] = {}
        self._masks: dict[str, Photo | BadInput] = {}

    def image(self, path: str) -> Image:
        """What the file is for a request's identity. A damaged one has that too, as it may have been bought."""
        if is_url(path):
            return self.copies.image(path, self._db)
        return _once(self._images, path, lambda path: self._read(path)[0])

    def photo(self, path: str) -> Photo:
        return _once(self._photos, path, self._examine)

    def mask(self, path: str) -> Photo:
        return _once(self._masks, path, self._examine_mask)

    def changes(self, spec: Spec, model: Model) -> Iterator[tuple[str, str]]:
        """For a checked request: the path of each image that the model cannot take as it is, and what is done."""
        if any(image.name not in self._paths for image in spec.images):
            return  # it was queued earlier, and its file has gone since
        paths = [self._paths[image.name] for image in spec.images]
        for path, fit in zip(paths, outgoing.fit([*map(self.photo, paths)], model), strict=True):
            if fit.changes:
                yield label(path), fit.in_words()

    async def store(self, files: Files, names: Iterable[str]) -> dict[str, StoredFile]:
        stored = {}
        for name in set(names):
            path = self._paths[name]
            _, data = await asyncio.to_thread(self._load, path)
            stored[name] = await files.put(data, name.rpartition(".")[2])
            if stored[name].name != name:
                raise BadInput(f"{label(path)} changed while it was being read.", "Try again.")
        return stored

    def _load(self, path: str) -> tuple[Image, bytes]:
        return (self.image(path), self.copies.read(path)) if is_url(path) else photos.read(path)

    def _read(self, path: str) -> tuple[Image, bytes]:
        image, data = self._load(path)
        if self._images.setdefault(path, image) != image:
            raise BadInput(f"{path} changed while it was being read.", "Try again.")
        self._paths.setdefault(image.name, path)
        return image, data

    def _examine(self, path: str) -> Photo:
        return pixels.DECODER.submit(photos.examine, *self._read(path), label(path)).result()

    def _examine_mask(self, path: str) -> Photo:
        mask = self.photo(path)
        pixels.DECODER.submit(masks.marked_area, self._read(path)[1], label(path)).result()
        return mask


def label(path: str) -> str:
    return shown(path) if is_url(path) else path


def _once(known: dict[str, _Found | BadInput], path: str, find: Callable[[str], _Found]) -> _Found:
    if path not in known:
        try:
            known[path] = find(path)
        except BadInput as fault:
            # A fresh one, as the first holds on to the file's bytes and pixels through its traceback.
            known[path] = BadInput(fault.message, fault.next_step, code=fault.code)
    if isinstance(found := known[path], BadInput):
        raise found.with_traceback(None)
    return found
