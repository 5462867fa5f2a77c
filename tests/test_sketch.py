import io

import pytest
from PIL import Image, ImageStat

from paintonce.contrib_transports.sketch import Sketch
from paintonce.plugins.transport import BadInput, Order, Size

TOKEN = "7c9e6679-7425-40de-944b-e07fc1f90ae7"


async def sketch(prompt="a lighthouse at dusk", **asked):
    order = Order(model=Sketch.models[Sketch.default_model], prompt=prompt, **{"token": TOKEN} | asked)
    transport = Sketch(endpoint=None)  # any use of the network would fail
    return (await transport.poll(transport.submit(order), order)).pictures


def opened(picture):
    return Image.open(io.BytesIO(picture.source))


async def test_a_prompt_alone_gives_one_png():
    [picture] = await sketch()
    assert (opened(picture).format, opened(picture).size) == ("PNG", (1024, 768))


async def test_prompt_and_seed_decide_the_picture():
    first = await sketch(seed=1)
    assert await sketch(seed=1, token="0" * 32) == first
    assert (await sketch(seed=2))[0].source != first[0].source
    assert (await sketch("a harbour at dusk", seed=1))[0].source != first[0].source


async def test_each_picture_reports_the_seed_that_draws_it_again():
    pictures = await sketch(n=3, size=Size(128, 96))
    assert len({picture.source for picture in pictures}) == 3
    assert await sketch(seed=pictures[2].seed, size=Size(128, 96)) == pictures[2:]


@pytest.mark.parametrize("size", [Size(64, 64), Size(64, 2048), Size(2048, 64), Size(333, 77)])
@pytest.mark.parametrize("prompt", ["sea", "forest", "mountains at night", "dunes", "一只猫"])
async def test_any_allowed_size_is_drawn(prompt, size):
    [picture] = await sketch(prompt, size=size)
    assert opened(picture).size == size


async def test_words_suggest_the_colours():
    async def mean_colour(prompt):
        return ImageStat.Stat(opened((await sketch(prompt, size=Size(128, 96)))[0])).mean

    red, green, blue = await mean_colour("A RED barn")
    assert red > max(green, blue)
    red, green, blue = await mean_colour("a forest")
    assert green > max(red, blue)
    assert sum(await mean_colour("a barn at night")) < sum(await mean_colour("a barn in winter")) / 2


def test_it_does_not_pass_for_another_model():
    with pytest.raises(BadInput, match="sketch/abstract"):
        Sketch.unlisted("flux-dev")
