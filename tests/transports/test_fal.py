import time
from types import SimpleNamespace

import httpx
import pytest

from paintonce.contrib_transports.fal import Fal
from paintonce.plugins.transport import (
    BadKey,
    BadRequest,
    Blocked,
    Busy,
    Done,
    Expired,
    Lost,
    Money,
    NoCredit,
    NoImage,
    Order,
    Picture,
    Running,
    Size,
    Task,
    TaskFailed,
    Unclear,
    VendorError,
)
from paintonce.testing.faults import Refuse, Reply
from tests.contracts import input_image, wired
from tests.simulators.fal import FalSimulator

RED, MASK = input_image(), input_image("white")


@pytest.fixture
async def wire():
    async with wired(Fal, FalSimulator()) as wire:
        yield wire


async def poll_with_result(wire, reply):
    task = await wire.submit(order := wire.order())
    wire.vendor.inject("other", Refuse(reply))
    return await wire.transport.poll(task, order)


@pytest.mark.parametrize(
    ("model", "asked", "fields"),
    [
        ("fal-ai/flux-2-pro", {}, {}),
        (
            "fal-ai/qwen-image",
            {
                "n": 2,
                "size": Size(1024, 768),
                "seed": 0,
                "negative": "blur",
                "params": {"output_format": "png"},
            },
            {"num_images": 2, "image_size": {"width": 1024, "height": 768}, "seed": 0}
            | {"negative_prompt": "blur", "output_format": "png"},
        ),
        ("fal-ai/flux-2-pro/edit", {"images": (RED,)}, {"image_urls": [RED.data_uri()]}),
        (
            "fal-ai/flux-pro/kontext",
            {"images": (RED,), "aspect": "4:3"},
            {"num_images": 1, "image_url": RED.data_uri(), "aspect_ratio": "4:3"},
        ),
        (
            "fal-ai/flux-pro/v1/fill",
            {"images": (RED,), "mask": MASK},
            {"num_images": 1, "image_url": RED.data_uri(), "mask_url": MASK.data_uri()},
        ),
    ],
)
async def test_the_exact_request(wire, model, asked, fields):
    await wire.submit(order := wire.order(model, **asked))
    assert (wire.sent.path, wire.sent.headers["X-Fal-Store-IO"]) == (f"/{model}", "1")
    assert wire.sent.json == {"prompt": "a tin robot", "seed": order.certain_seed} | fields


async def test_an_unlisted_model_gets_only_what_was_asked(wire):
    assert wire.transport.submit(wire.order("acme/new")).read() == b'{"prompt":"a tin robot"}'


async def test_a_task_goes_from_the_queue_to_its_images(wire):
    wire.vendor.seconds = 60
    task = await wire.submit(order := wire.order(n=2, seed=7))
    assert await wire.transport.poll(task, order) == Running(detail="number 3 in the queue")
    wire.vendor.started = True
    assert await wire.transport.poll(task, order) == Running(detail="running")
    wire.vendor.finish()
    links = wire.vendor.links(wire.vendor.sales[task.id])
    assert await wire.transport.poll(task, order) == Done([Picture(link, seed=7) for link in links])


async def test_a_filtered_image_is_flagged(wire):
    result = {
        "images": [{"url": "https://files.example/1"}] * 4,
        "has_nsfw_concepts": [False, True, False, False],
    }
    done = await poll_with_result(wire, Reply(result))
    assert [picture.flagged for picture in done.pictures] == [False, True, False, False]


def fault(kind):
    return Reply({"detail": [{"loc": ["body", "prompt"], "msg": "No good", "type": kind}]}, 422)


@pytest.mark.parametrize(
    ("result", "kind", "billed", "words"),
    [
        (fault("one_of"), BadRequest, "maybe", "prompt: No good"),
        (fault("content_policy_violation"), Blocked, "maybe", "No good"),
        (fault("no_media_generated"), NoImage, "maybe", "No good"),
        (Reply({"images": [], "description": "I cannot."}), NoImage, "maybe", "I cannot."),
        (Reply({"detail": "Timed out", "error_type": "request_timeout"}, 504), TaskFailed, "no", "Timed out"),
        (Reply({"detail": "Cancelled"}, 499), TaskFailed, "maybe", "Cancelled"),
        (Reply({"detail": "Not found"}, 404), Expired, "yes", "Not found"),
    ],
)
async def test_completed_can_mean_failed(wire, result, kind, billed, words):
    failed = await poll_with_result(wire, result)
    assert (type(failed.error), failed.billed, words in str(failed.error)) == (kind, billed, True)


@pytest.mark.parametrize(
    "result",
    [
        Reply(b"<center>nginx</center>", 502),
        Reply(b"<center>nginx</center>", 404),
        Reply({"detail": "Internal Server Error"}, 500),
        Reply({"detail": "Request is still in progress"}, 400),
        Reply({"detail": "Slow down"}, 429),
        Reply({"detail": "No", "type": "permission_denied"}, 403),
    ],
)
async def test_a_failed_call_for_the_result_does_not_end_the_task(wire, result):
    with pytest.raises(VendorError):
        await poll_with_result(wire, result)


async def test_an_unknown_task_is_lost(wire):
    assert isinstance((await wire.transport.poll(Task("t"), wire.order())).error, Lost)


@pytest.mark.parametrize(
    ("seconds", "started", "saved"), [(60, False, True), (60, True, False), (0, False, False)]
)
async def test_only_a_request_still_in_the_queue_is_saved_by_cancelling(wire, seconds, started, saved):
    wire.vendor.seconds, wire.vendor.started = seconds, started
    task = await wire.submit(order := wire.order())
    assert await wire.transport.cancel(task, order) is saved


async def test_a_lost_reply_is_found_only_by_a_seed_of_our_own(wire):
    wire.vendor.page_size = 1
    task = await wire.submit(order := wire.order())
    await wire.submit(wire.order())
    await wire.submit(seeded := wire.order(seed=7))
    assert await wire.transport.find(order, time.time()) == task
    assert await wire.transport.find(wire.order(), time.time()) is None
    assert await wire.transport.find(seeded, time.time()) is None


@pytest.mark.parametrize(
    ("base", "host"),
    [("https://queue.fal.run", "api.fal.ai"), ("https://gateway.example", "gateway.example")],
)
async def test_only_fal_itself_is_asked_at_the_platform_host(base, host):
    hosts = []

    async def note_the_host(request):
        hosts.append(request.url.host)
        return httpx.Response(200, json={"items": []})

    order = Order(model=Fal.models[Fal.default_model], prompt="a tin robot", token="12345678")
    await Fal(SimpleNamespace(base_url=base, send=note_the_host)).find(order, time.time())
    assert hosts == [host]


@pytest.mark.parametrize(
    ("refusal", "kind"),
    [
        ("busy", Busy),
        ("bad_key", BadKey),
        ("no_credit", NoCredit),
        ("bad_request", BadRequest),
        (Reply({"detail": "May not submit", "type": "permission_denied"}, 403), BadKey),
        (Reply({"request_id": None, "error": "Try again"}, 500), Unclear),
    ],
)
async def test_refusals(wire, refusal, kind):
    wire.vendor.inject(
        "submit", Refuse(wire.vendor.refusal(refusal) if isinstance(refusal, str) else refusal)
    )
    with pytest.raises(kind):
        await wire.submit(wire.order())


@pytest.mark.parametrize(
    ("model", "asked", "price"),
    [
        ("fal-ai/flux/dev", {"n": 2, "size": Size(1536, 1024)}, "0.10 USD"),
        ("fal-ai/flux-2-pro/edit", {"images": (RED,)}, "0.045 USD"),
        ("fal-ai/nano-banana-pro", {"params": {"resolution": "4K"}}, "0.30 USD"),
        ("fal-ai/ideogram/v3", {"params": {"rendering_speed": "QUALITY"}}, None),
        ("fal-ai/fast-sdxl", {}, None),
    ],
)
async def test_prices(wire, model, asked, price):
    assert wire.transport.quote(wire.order(model, **asked)).worst == (price and Money.parse(price))


def test_the_host_without_a_queue_is_never_used():
    assert Fal.normalize("https://fal.run/") == "https://queue.fal.run"
