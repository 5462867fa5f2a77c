import httpx
import pytest
from yarl import URL

from paintonce.contrib_transports.aihubmix import AiHubMix
from paintonce.plugins.painting.providers.endpoint import is_vendor_host
from paintonce.plugins.transport import (
    BadInput,
    BadKey,
    BadRequest,
    Blocked,
    Busy,
    Done,
    Expired,
    Lost,
    NoCredit,
    NoImage,
    Order,
    Picture,
    Running,
    Size,
    Task,
    TaskFailed,
    Unclear,
)
from paintonce.testing.faults import Refuse, Reply
from tests.contracts import input_image, wired
from tests.simulators.aihubmix import AiHubMixSimulator, error
from tests.transports.shelf import assert_every_model_sells_one_image, buy

RED, BLUE = input_image(), input_image("blue")
PROMPT = {"prompt": "a tin robot"}
FLARE = "gpt-image-2.5-flare"
TASKS = "/ai/v1/images/generations"


@pytest.fixture
async def wire():
    async with wired(AiHubMix, AiHubMixSimulator()) as wire:
        yield wire


@pytest.mark.parametrize(
    ("model", "asked", "path", "body"),
    [
        (
            "qwen-image-2.0",
            {"n": 2, "size": Size(1024, 1024), "seed": 0, "negative": "blur", "images": (RED, BLUE)},
            TASKS,
            {"n": 2, "size": "1024x1024", "seed": 0, "negative_prompt": "blur", "async": True}
            | {"images": [RED.data_uri(), BLUE.data_uri()]},
        ),
        (
            FLARE,
            {"images": (RED,), "mask": BLUE, "params": {"quality": "low", "output_format": "webp"}},
            TASKS,
            {"n": 1, "image": RED.data_uri(), "mask": BLUE.data_uri(), "async": True}
            | {"output_format": "webp", "extra": {"quality": "low"}},
        ),
        ("brand-new", {"aspect": "4:5"}, TASKS, {"aspect_ratio": "4:5", "async": True}),
        ("wan2.6-t2i", {}, TASKS, {"n": 1, "async": True}),
        ("qwen-image", {}, TASKS, {}),
        ("doubao-seedream-4-5", {}, TASKS, {"n": 1, "async": True}),
        (
            "gemini-3.1-flash-image",
            {"aspect": "1:4", "params": {"imageSize": "2K"}},
            TASKS,
            {"n": 1, "aspect_ratio": "1:4", "extra": {"imageSize": "2K"}, "async": True},
        ),
        ("FLUX-1.1-pro", {}, "/v1/images/generations", {"n": 1}),
        ("doubao-seedream-5", {"images": (RED,)}, "/v1/images/generations", {"image": [RED.data_uri()]}),
    ],
)
async def test_the_exact_request(wire, model, asked, path, body):
    images = await buy(wire, order := wire.order(model, **asked))
    assert (wire.sent.path, wire.sent.json) == (path, {"model": model} | PROMPT | body)
    assert len(images) == order.n


@pytest.mark.parametrize(
    ("model", "asked", "path", "inputs"),
    [
        (
            "flux-kontext-max",
            {"aspect": "1:1", "seed": 7, "images": (RED,)},
            "bfl/flux-kontext-max",
            {"aspect_ratio": "1:1", "seed": 7, "input_image": RED.data_uri()},
        ),
        ("flux-2-pro", {"size": Size(1024, 768)}, "bfl/flux-2-pro", {"width": 1024, "height": 768}),
        ("qianfan/qwen-image", {"size": Size(512, 512)}, "qianfan/qwen-image", {"n": 1, "size": "512x512"}),
        ("google/imagen-4.0", {}, "google/imagen-4.0", {"sampleCount": 1}),
    ],
)
async def test_the_exact_prediction(wire, model, asked, path, inputs):
    assert len(await buy(wire, wire.order(model, **asked))) == 1
    assert (wire.sent.path, wire.sent.json) == (f"/v1/models/{path}/predictions", {"input": PROMPT | inputs})


async def test_the_exact_ideogram_remix(wire):
    await wire.submit(wire.order("ideogram-v3", aspect="16:9", images=(RED,)))
    assert wire.sent.path == "/ideogram/v1/ideogram-v3/remix"
    assert wire.sent.form == {
        "prompt": [b"a tin robot"],
        "num_images": [b"1"],
        "aspect_ratio": [b"16x9"],
        "image": [RED.data],
    }


async def test_every_listed_model_sells_one_image(wire):
    await assert_every_model_sells_one_image(wire)


async def test_an_account_without_tasks_goes_direct_and_still_collects_earlier_tasks(wire):
    task = await wire.submit(order := wire.order(FLARE))
    wire.account.options = {"direct": True}
    assert isinstance(await wire.submit(order), Done)
    assert wire.sent.path == "/v1/images/generations"
    assert isinstance(await wire.transport.poll(task, order), Done)


@pytest.mark.parametrize(
    ("task", "state"),
    [
        ({"status": "pending"}, Running(detail="queued")),
        ({"status": "a new status"}, Running()),
        (
            {"status": "completed", "output": [{"b64_json": "aGk=", "content_url": "/1"}]},
            Done([Picture("aGk=")]),
        ),
        ({"status": "failed", "output": [{"content_url": "/1"}]}, Done([Picture("/1")])),
    ],
)
async def test_states(wire, task, state):
    wire.vendor.inject("poll", Refuse(Reply(task)))
    assert await wire.transport.poll(Task("t"), wire.order()) == state


@pytest.mark.parametrize(
    ("reply", "kind", "billed"),
    [
        (Reply({"status": "failed", "error": {"code": "output_blocked"}}), Blocked, "no"),
        (Reply({"status": "failed", "error": {"code": "output_policy_violation"}}), Blocked, "maybe"),
        (Reply({"status": "failed", "error": {"code": "result_delivery_failed"}}), TaskFailed, "maybe"),
        (Reply({"status": "cancelled"}), TaskFailed, "maybe"),
        (Reply({"status": "completed", "output": []}), NoImage, "maybe"),
        (Reply({"status": "completed", "output_error": {"code": "artifact_expired"}}), Expired, "yes"),
        (error(410, "artifact_expired", "Gone."), Expired, "yes"),
        (error(404, "task_not_found", "No such task."), Lost, "yes"),
    ],
)
async def test_verdicts(wire, reply, kind, billed):
    wire.vendor.inject("poll", Refuse(reply))
    failed = await wire.transport.poll(Task("t"), wire.order())
    assert (type(failed.error), failed.billed) == (kind, billed)


async def test_a_proxy_404_is_no_verdict(wire):
    wire.vendor.inject("poll", Refuse(Reply(b"<h1>Not Found</h1>", 404)))
    with pytest.raises(BadRequest):
        await wire.transport.poll(Task("t"), wire.order())


@pytest.mark.parametrize(
    ("status", "code", "message", "kind"),
    [
        (429, "upstream_rate_limited", "Wait.", Busy),
        (503, "model_unavailable", "Wait.", Busy),
        (503, None, "Rate limited by provider", Busy),
        (503, None, "Incorrect model ID", BadRequest),
        (503, None, "Something else", Unclear),
        (402, "insufficient_quota", "Top up.", NoCredit),
        (403, "insufficient_user_quota", "Top up.", NoCredit),
        (403, "async_not_enabled", "Off.", BadKey),
        (422, "output_blocked", "No.", Blocked),
        (502, "image_not_generated", "No image.", Unclear),
        (502, "task_status_unavailable", "Unknown.", Unclear),
    ],
)
def test_errors(status, code, message, kind):
    found = AiHubMix(None).error(httpx.Response(status, json=error(status, code, message).body))
    assert type(found) is kind
    assert ("direct = true" in str(found)) == (code == "async_not_enabled")


def test_quality_sets_the_price_wherever_it_is_written():
    def worst(params):
        return AiHubMix(None).quote(Order(model=AiHubMix.models[FLARE], prompt="x", params=params)).worst

    assert worst({"quality": "low"}) == worst({"extra": {"quality": "low"}})
    assert worst({"quality": "low"}).amount < worst({}).amount


@pytest.mark.parametrize("extra", [{"n": 4}, "text"])
def test_extra_cannot_change_the_count(extra):
    with pytest.raises(BadInput, match="extra"):
        AiHubMix(None).check(Order(model=AiHubMix.models[FLARE], prompt="x", params={"extra": extra}))


@pytest.mark.parametrize(
    ("host", "trusted"), [("aihubmix.com", True), ("api.inferera.com", True), ("cdn.aihubmix.com", False)]
)
def test_the_key_goes_to_the_api_hosts_only(host, trusted):
    assert is_vendor_host(AiHubMix, URL(f"https://{host}")) == trusted
