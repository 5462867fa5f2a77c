"""Getting a call's photos that are given by URL into the store, a few at a time."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable

from paintonce.ipc.arguments import is_url
from paintonce.ipc.paintings import Painting as Request
from paintonce.plugins import BadInput, Caller, StorageError
from paintonce.plugins.painting.providers import spool
from paintonce.plugins.painting.providers.settings import Settings
from paintonce.plugins.painting.requests import photos, pixels
from paintonce.plugins.painting.requests.inputs import Inputs
from paintonce.plugins.painting.requests.photo_hosts import PhotoHosts, shown
from paintonce.plugins.painting.requests.spec import Image
from paintonce.plugins.painting.requests.url_copies import UrlCopies
from paintonce.plugins.painting.services import Services
from paintonce.plugins.transport import Model

_AT_ONCE = 6  # as many as a browser asks of one host
_REPORT_SECONDS = 0.1


async def inputs_of(
    services: Services, request: Request, model: Model, caller: Caller, *, is_repeat: bool = False
) -> Inputs:
    """For one painting. A repeat of a call must see the photos that the first one saw."""

    def require_caller(done: int, total: int) -> None:
        if caller.has_left():
            raise BadInput("The caller left while its photos were being fetched, so nothing was bought.")

    copies = UrlCopies(services.host)
    # Those beyond what the model takes are a fault whatever they hold.
    taken = request.images if is_repeat else request.images[: model.images[1]]
    urls = [source for source in (*taken, request.mask) if source and is_url(source)]
    await fetch(services, caller, copies, urls, require_caller, again=request.refetch and not is_repeat)
    return Inputs(copies)


async def fetch(
    services: Services,
    caller: Caller,
    copies: UrlCopies,
    urls: Iterable[str],
    report: Callable[[int, int], None],
    *,
    again: bool,
) -> None:
    """Give each URL a copy or a fault. `report` is told how many are done, and may raise to stop it all."""
    await copies.load(distinct := list(dict.fromkeys(urls)))
    if not (due := [url for url in distinct if again or url not in copies.found]):
        return
    hosts = PhotoHosts(services.accounts.network, services.host.settings(Settings).proxy, caller)
    waiting, done = deque(due), 0

    async def work() -> None:
        nonlocal done
        while waiting:
            await _fetch_one(services, hosts, copies, waiting.popleft())
            done += 1

    workers = [asyncio.create_task(work()) for _ in due[:_AT_ONCE]]
    together = asyncio.gather(*workers)
    try:
        while not together.done():
            await asyncio.wait([together], timeout=_REPORT_SECONDS)
            report(done, len(due))
        together.result()
    finally:
        for worker in workers:
            worker.cancel()
        await asyncio.gather(together, *workers, return_exceptions=True)
    copies.keep(due)


async def _fetch_one(services: Services, hosts: PhotoHosts, copies: UrlCopies, url: str) -> None:
    if not services.host.files.has_room:
        said = "The photos cannot be fetched, as the data folder's disk is nearly full or cannot be written."
        raise StorageError(said, "Free some disk space, or see `paintonce doctor`.", code="DISK_FULL")
    try:
        with spool.holding():
            data = await hosts.download(url)
            image = await asyncio.wrap_future(pixels.DECODER.submit(_sound_image, data, shown(url)))
            await copies.add(url, image, data)
    except BadInput as fault:
        # A fresh one, as the first holds on to the photo's bytes through its traceback.
        copies.found[url] = BadInput(fault.message, fault.next_step, code=fault.code)


def _sound_image(data: bytes, name: str) -> Image:
    """Decoded now, so that a download that was cut short never stands for its URL."""
    image = photos.identify(data, name)
    photos.examine(image, data, name)
    return image
