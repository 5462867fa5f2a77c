import pytest

from paintonce.contrib_transports.dashscope import DashScope
from paintonce.plugins.transport import Size
from tests.contracts import input_image, wired
from tests.simulators.dashscope import DashScopeSimulator

pytestmark = pytest.mark.slow

RED, WHITE = input_image(), input_image("white")
CLIENT = """
import dashscope
images = dashscope.Client(api_key=KEY, base_url=f"{BASE_URL}/api/v1", max_retries=0).images
"""
OURS = {"size": Size(1280, 1280), "seed": 7, "negative": "blur"}
THEIRS = {"size": "1280*1280", "seed": 7, "negative_prompt": "blur"}


@pytest.fixture
async def wire():
    async with wired(DashScope, DashScopeSimulator()) as wire:
        yield wire


@pytest.mark.parametrize(
    ("model", "ours", "theirs"),
    [
        ("wan2.2-t2i-flash", OURS, THEIRS),
        ("wan2.6-t2i", OURS, THEIRS),
        ("qwen-image-3.0", {"images": (RED,)}, {"image_urls": [RED.data_uri()]}),
        ("wan2.5-i2i-preview", {"images": (RED,)}, {"image_urls": [RED.data_uri()]}),
        (
            "wanx2.1-imageedit",
            {"images": (RED,), "mask": WHITE},
            {
                "image_urls": [RED.data_uri()],
                "function": "description_edit_with_mask",
                "extra_input": {"mask_image_url": WHITE.data_uri()},
            },
        ),
        ("qwen-image-2.0", OURS, THEIRS),
    ],
)
async def test_dashscope_buys_the_same_painting(official, wire, model, ours, theirs):
    order = wire.order(model, n=2, **ours)
    arguments = f"model={model!r}, prompt='a tin robot', n=2, **{theirs!r}"
    task, direct = (
        f"images.jobs.fetch(images.jobs.create({arguments}).task_id)",
        f"images.generate({arguments})",
    )
    links = official(f"{CLIENT}result = {task if order.model.task else direct}.image_urls", wire.vendor)
    assert links == wire.vendor.links(*wire.vendor.sales.values())
    if order.images and "messages" in wire.sent.json["input"]:
        # The client puts the text before the image. We put it after, as the vendor's examples do.
        wire.sent.json["input"]["messages"][0]["content"].reverse()
    await wire.submit(order)
    first, second = (
        (call.path, call.headers.get("X-DashScope-Async"), call.json) for call in wire.vendor.seen("submit")
    )
    assert first == second


async def test_dashscope_cancels_in_the_same_way(official, wire):
    wire.vendor.seconds = 600
    first, second = [await wire.submit(order := wire.order()) for _ in range(2)]
    official(f"{CLIENT}images.jobs.cancel({first.id!r})\nresult = None", wire.vendor)
    assert await wire.transport.cancel(second, order)
    assert [sale.cancelled for sale in wire.vendor.sales.values()] == [True, True]
