from types import SimpleNamespace

import httpx
import pytest

from paintonce.contrib_transports.bfl import Bfl
from paintonce.plugins.transport import (
    BadInput,
    BadKey,
    BadRequest,
    Blocked,
    Busy,
    Done,
    InputImage,
    Lost,
    Money,
    NoCredit,
    NoImage,
    Picture,
    Running,
    Size,
    Task,
    TaskFailed,
    Unclear,
)
from paintonce.testing.faults import Refuse, Reply
from tests.contracts import input_image, wired
from tests.simulators.bfl import BflSimulator

RED, BLUE = input_image(), input_image("blue")


@pytest.fixture
async def wire():
    async with wired(Bfl, BflSimulator()) as wire:
        yield wire


@pytest.mark.parametrize(
    ("model", "asked", "fields"),
    [
        ("flux-2-pro", {}, {}),
        (
            "flux-2-pro",
            {"size": Size(1024, 768), "seed": 0, "params": {"disable_pup": True}},
            {"width": 1024, "height": 768, "seed": 0, "disable_pup": True},
        ),
        (
            "flux-kontext-pro",
            {"aspect": "21:9", "images": (RED, BLUE)},
            {"aspect_ratio": "21:9", "input_image": RED.base64(), "input_image_2": BLUE.base64()},
        ),
        ("flux-pro-1.1", {"images": (RED,)}, {"image_prompt": RED.base64()}),
        (
            "flux-pro-1.0-fill",
            {"images": (RED,), "mask": BLUE},
            {"image": RED.base64(), "mask": BLUE.base64()},
        ),
        ("flux-3-image", {"images": (RED,)}, {"images": [RED.base64()]}),
    ],
)
async def test_the_exact_request(wire, model, asked, fields):
    await wire.submit(wire.order(model, **asked))
    assert (wire.sent.path, wire.sent.json) == (f"/v1/{model}", {"prompt": "a tin robot"} | fields)


async def test_a_task_is_followed_at_its_polling_url_or_by_its_id_alone(wire):
    wire.vendor.seconds = 60
    task = await wire.submit(order := wire.order(seed=7))
    assert await wire.transport.poll(task, order) == Running(25, "Pending")
    assert wire.vendor.seen("poll")[-1].query["cluster"] == "eu2"
    wire.vendor.finish()
    pictures = [Picture(wire.vendor.links(wire.vendor.sales[task.id])[0], seed=7)]
    assert await wire.transport.poll(task, order) == Done(pictures, Money.parse("0.03 USD"))
    assert await wire.transport.poll(Task(task.id), order) == Done(pictures)


@pytest.mark.parametrize(
    ("base", "polling_host", "asked"),
    [
        ("https://api.bfl.ai", "https://api.eu2.bfl.ai", "https://api.eu2.bfl.ai"),
        ("https://api.bfl.ai", "https://api.bfl.ai.example", "https://api.bfl.ai"),
        ("https://api.bfl.ai", "http://api.eu2.bfl.ai", "https://api.bfl.ai"),
        ("http://127.0.0.1:9", "https://api.eu2.bfl.ai", "http://127.0.0.1:9"),
    ],
)
async def test_a_polling_url_is_followed_only_within_the_vendor(base, polling_host, asked):
    async def answer_with_the_url(request):
        return httpx.Response(200, json={"id": "t", "status": str(request.url)})

    transport = Bfl(SimpleNamespace(base_url=base, send=answer_with_the_url))
    state = await transport.poll(Task("t", {"polling_url": f"{polling_host}/v1/get_result?id=t"}), None)
    assert state.detail == f"{asked}/v1/get_result?id=t"


@pytest.mark.parametrize(
    ("http", "reply", "kind", "words"),
    [
        (200, {"status": "Request Moderated", "details": {"Moderation Reasons": ["Gore"]}}, Blocked, "Gore"),
        (200, {"status": "Content Moderated"}, Blocked, "Content Moderated"),
        (503, {"status": "Error"}, TaskFailed, "Error"),
        (200, {"status": "Failed"}, TaskFailed, "Failed"),
        (200, {"status": "Ready", "result": None}, NoImage, "no image"),
        (200, {"status": "Task not found"}, Lost, "not found"),
        (404, {"status": "Task not found"}, Lost, "not found"),
    ],
)
async def test_a_final_status_is_read_whatever_the_http_code(wire, http, reply, kind, words):
    wire.vendor.inject("poll", Refuse(Reply({"id": "t"} | reply, http)))
    failed = await wire.transport.poll(Task("t"), wire.order())
    assert (type(failed.error), words in str(failed.error)) == (kind, True)
    assert failed.billed != "no"


@pytest.mark.parametrize("body", [b"<h1>Bad gateway</h1>", {"detail": "down"}, {"status": "Error"}, []])
async def test_an_outage_does_not_end_a_task(wire, body):
    wire.vendor.inject("poll", Refuse(Reply(body, 503)))
    with pytest.raises(Unclear):
        await wire.transport.poll(Task("t"), wire.order())


async def test_the_settled_cost_beats_the_estimate(wire):
    reply = {"id": "t", "status": "Ready", "result": {"sample": "https://files.example/1"}, "cost": 4.5}
    wire.vendor.inject("poll", Refuse(Reply(reply)))
    done = await wire.transport.poll(Task("t", cost=Money.parse("0.03 USD")), wire.order())
    assert done.cost == Money.parse("0.045 USD")


@pytest.mark.parametrize(
    ("refusal", "kind", "words"),
    [
        ("busy", Busy, "Too many"),
        ("bad_key", BadKey, "Not authenticated"),
        ("no_credit", NoCredit, "credits"),
        ("bad_request", BadRequest, "width: Input should be"),
        (Reply({"detail": "try again shortly"}, 503), Unclear, "shortly"),
    ],
)
async def test_refusals(wire, refusal, kind, words):
    wire.vendor.inject(
        "submit", Refuse(wire.vendor.refusal(refusal) if isinstance(refusal, str) else refusal)
    )
    with pytest.raises(kind, match=words):
        await wire.submit(wire.order())


@pytest.mark.parametrize(
    ("model", "asked", "price"),
    [
        ("flux-2-pro", {}, "0.03 USD"),
        ("flux-2-pro", {"size": Size(1920, 1072)}, "0.045 USD"),
        ("flux-2-pro", {"size": Size(1024, 1024), "images": (RED, BLUE)}, "0.06 USD"),
        ("flux-2-pro", {"images": (InputImage("image/png", Size(4000, 3000)),)}, "0.135 USD"),
        ("flux-3-image", {"params": {"resolution": "4k"}}, "0.607 USD"),
        ("flux-3-image-klein", {"params": {"resolution": "4k"}}, None),
        ("flux-9", {}, None),
    ],
)
async def test_prices(wire, model, asked, price):
    assert wire.transport.quote(wire.order(model, **asked)).worst == (price and Money.parse(price))


@pytest.mark.parametrize(
    ("model", "asked"),
    [("flux-kontext-pro", {"aspect": "1:3"}), ("flux-3-image", {"params": {"resolution": "4K"}})],
)
async def test_refused_before_paying(wire, model, asked):
    with pytest.raises(BadInput):
        await wire.submit(wire.order(model, **asked))


@pytest.mark.parametrize("path", ["", "/", "/v1", "/v1/", "/v1/flux-2-pro"])
def test_base_urls(path):
    assert Bfl.normalize(f"https://api.eu.bfl.ai{path}") == "https://api.eu.bfl.ai"
