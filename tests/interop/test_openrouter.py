import pytest

from paintonce.contrib_transports.openrouter import OpenRouter
from paintonce.plugins.transport import Size, Task
from tests.contracts import input_image, wired
from tests.simulators.openrouter import OpenRouterSimulator

pytestmark = pytest.mark.slow

RED = input_image()
CLIENT = """
    from openrouter import OpenRouter, errors

    images = OpenRouter(api_key=KEY, server_url=BASE_URL, retry_config=None).images
"""
BUY = """
    job = images.create_job(model={model!r}, prompt="a tin robot", provider=dict(allow_fallbacks=False), **{fields})
    result = images.get_job(job_id=job.id).model_dump()
"""
REFERENCE = {"type": "image_url", "image_url": {"url": RED.data_uri()}}


@pytest.mark.parametrize(
    ("model", "fields", "asked"),
    [
        (
            "openai/gpt-image-2.6-flare",
            {"n": 2, "aspect_ratio": "3:2", "quality": "low"},
            {"n": 2, "aspect": "3:2", "params": {"quality": "low"}},
        ),
        (
            "google/gemini-3.1-flash-image",
            {"n": 1, "resolution": "512", "input_references": [REFERENCE]},
            {"images": (RED,), "params": {"resolution": 512}},
        ),
        ("tencent/unlisted", {"n": 1, "size": "640x480", "seed": 7}, {"size": Size(640, 480), "seed": 7}),
    ],
)
async def test_openrouter_buys_and_reads_the_same_painting(official, model, fields, asked):
    async with wired(OpenRouter, OpenRouterSimulator()) as wire:
        job = official(CLIENT + BUY.format(model=model, fields=fields), wire.vendor)
        await wire.submit(order := wire.order(model, **asked))
        done = await wire.transport.poll(Task(job["id"]), order)
    assert [picture.source for picture in done.pictures] == job["urls"]
    assert float(done.cost.amount) == job["usage"]["cost"]
    theirs, ours = wire.vendor.seen("submit")
    assert (theirs.path, theirs.json) == (ours.path, ours.json)
    theirs, ours = wire.vendor.seen("poll")
    assert theirs.path == ours.path


async def test_openrouter_reads_the_simulators_failures(official):
    script = """
    job = images.create_job(model="openai/gpt-image-2.6-flare", prompt="a tin robot")
    result = [images.get_job(job_id=job.id).status]
    for call in (
        lambda: images.get_job(job_id="gen-img-1-gone"),
        lambda: images.create_job(model="google/gemini-3-pro-image", prompt="x", n=2),
        lambda: OpenRouter(api_key="wrong", server_url=BASE_URL).images.get_job(job_id=job.id),
    ):
        try:
            call()
        except errors.OpenRouterError as error:
            result.append(type(error).__name__.removesuffix("ResponseError"))
    """
    async with wired(OpenRouter, OpenRouterSimulator()) as wire:
        wire.vendor.failing = True
        assert official(CLIENT + script, wire.vendor) == ["failed", "NotFound", "BadRequest", "Unauthorized"]
