import pytest

from paintonce.contrib_transports.modelscope import ModelScope
from paintonce.plugins.transport import (
    BadKey,
    BadRequest,
    Busy,
    Done,
    Lost,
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
from tests.simulators.modelscope import ModelScopeSimulator, error

RED = input_image()


@pytest.fixture
async def wire():
    async with wired(ModelScope, ModelScopeSimulator()) as wire:
        yield wire


@pytest.mark.parametrize(
    ("model", "asked", "fields"),
    [
        ("Qwen/Qwen-Image", {}, {"size": "1024x1024"}),
        (
            "someone/new-model",
            {"size": Size(512, 768), "seed": 0, "negative": "blur", "params": {"steps": 30}},
            {"size": "512x768", "seed": 0, "negative_prompt": "blur", "steps": 30},
        ),
        ("Qwen/Qwen-Image-Edit", {"images": (RED,)}, {"image_url": RED.data_uri()}),
    ],
)
async def test_the_exact_request(wire, model, asked, fields):
    await wire.submit(wire.order(model, **asked))
    assert wire.sent.json == {"model": model, "prompt": "a tin robot"} | fields


async def test_succeed_at_submit_means_only_accepted(wire):
    wire.vendor.seconds = 60
    task = await wire.submit(order := wire.order())
    assert await wire.transport.poll(task, order) == Running(detail="processing")
    wire.vendor.finish()
    [link] = wire.vendor.links(wire.vendor.sales[task.id])
    assert await wire.transport.poll(task, order) == Done([Picture(link)])


async def test_a_numeric_id_becomes_text(wire):
    wire.vendor.inject("submit", Refuse(Reply({"task_id": 4003503})))
    assert await wire.submit(wire.order()) == Task("4003503")


async def test_a_200_without_a_task_fails_in_the_vendors_words(wire):
    wire.vendor.inject("submit", Refuse(error(200, "has no provider supported")))
    failed = await wire.submit(wire.order())
    assert ("no provider" in str(failed.error), failed.billed) == (True, "maybe")


@pytest.mark.parametrize(
    ("reply", "kind", "words"),
    [
        (
            Reply({"task_status": "FAILED", "errors": {"message": "Out of memory"}}),
            TaskFailed,
            "Out of memory",
        ),
        (Reply({"task_status": "FAILED", "input": {"prompt": "task not found"}}), TaskFailed, "failed"),
        (Reply({"task_status": "SUCCEED", "output_images": []}), NoImage, "no image"),
        (Reply({"task_status": "FAILED", "errors": {"message": "task not found"}}), Lost, "not found"),
        (error(200, "task not found"), Lost, "not found"),
        (error(500, "Task not found"), Lost, "not found"),
    ],
)
async def test_final_statuses(wire, reply, kind, words):
    wire.vendor.inject("poll", Refuse(reply))
    failed = await wire.transport.poll(Task("1"), wire.order())
    assert (type(failed.error), words in str(failed.error)) == (kind, True)


async def test_an_outage_does_not_end_a_task(wire):
    wire.vendor.inject("poll", Refuse(error(500, "internal error")))
    with pytest.raises(Unclear):
        await wire.transport.poll(Task("1"), wire.order())


@pytest.mark.parametrize(
    ("refusal", "kind"),
    [
        ("busy", Busy),
        ("bad_key", BadKey),
        ("no_credit", NoCredit),
        ("bad_request", BadRequest),
        (Reply({"error": {"message": "insufficient balance"}}, 429), NoCredit),
        (error(500, "Server is busy, please try again later"), Busy),
        (error(500, "internal error"), Unclear),
    ],
)
async def test_refusals(wire, refusal, kind):
    wire.vendor.inject(
        "submit", Refuse(wire.vendor.refusal(refusal) if isinstance(refusal, str) else refusal)
    )
    with pytest.raises(kind):
        await wire.submit(wire.order())


async def test_it_costs_nothing_but_is_not_free_to_repeat(wire):
    quote = wire.transport.quote(wire.order())
    assert (quote.worst.amount, quote.free) == (0, False)
