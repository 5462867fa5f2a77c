"""The input files of one request or one batch."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from paintonce.plugins import BadInput, Files, StoredFile
from paintonce.plugins.painting.requests import masks, outgoing, photos, pixels
from paintonce.plugins.painting.requests.photos import Photo
from paintonce.plugins.painting.requests.spec import Image, Spec
from paintonce.plugins.transport import Model

_Found = TypeVar("_Found")


class Inputs:
    """Reads each input file once, however many rows use it. Use it in a thread."""

    def __init__(self) -> None:
        self._paths: dict[str, str] = {}  # by name in the store
        self._images: dict[str, Image | BadInput] = {}
        self._photos: dict[str, Photo | BadInput] = {}
        self._masks: dict[str, Photo | BadInput] = {}

    def image(self, path: str) -> Image:
        """What the file is for a request's identity. A damaged one has that too, as it may have been bought."""
        return _once(self._images, path, lambda path: self._read(path)[0])

    def photo(self, path: str) -> Photo:
        return _once(self._photos, path, self._examine)

    def mask(self, path: str) -> Photo:
        return _once(self._masks, path, self._examine_mask)

    def changes(self, spec: Spec, model: Model) -> Iterator[tuple[str, str]]:
        """For a checked request: the path of each image that the model cannot take as it is, and what is done."""
        paths = [self._paths[image.name] for image in spec.images]
        for path, fit in zip(paths, outgoing.fit([*map(self.photo, paths)], model), strict=True):
            if fit.changes:
                yield path, fit.in_words()

    async def store(self, files: Files, names: Iterable[str]) -> dict[str, StoredFile]:
        stored = {}
        for name in set(names):
            path = self._paths[name]
            _, data = await asyncio.to_thread(photos.read, path)
            stored[name] = await files.put(data, name.rpartition(".")[2])
            if stored[name].name != name:
                raise BadInput(f"{path} changed while it was being read.", "Try again.")
        return stored

    def _read(self, path: str) -> tuple[Image, bytes]:
        image, data = photos.read(path)
        if self._images.setdefault(path, image) != image:
            raise BadInput(f"{path} changed while it was being read.", "Try again.")
        self._paths.setdefault(image.name, path)
        return image, data

    def _examine(self, path: str) -> Photo:
        return pixels.DECODER.submit(photos.examine, *self._read(path), path).result()

    def _examine_mask(self, path: str) -> Photo:
        mask = self.photo(path)
        pixels.DECODER.submit(masks.marked_area, self._read(path)[1], path).result()
        return mask


def _once(known: dict[str, _Found | BadInput], path: str, find: Callable[[str], _Found]) -> _Found:
    if path not in known:
        try:
            known[path] = find(path)
        except BadInput as fault:
            # A fresh one, as the first holds on to the file's bytes and pixels through its traceback.
            known[path] = BadInput(fault.message, fault.next_step)
    if isinstance(found := known[path], BadInput):
        raise found.with_traceback(None)
    return found
