"""OpenAI's and Gemini's batch APIs, with no daemon in between."""

import io
import uuid
from base64 import b64decode
from decimal import Decimal

import msgspec
import pytest

from paintonce.contrib_transports.gemini import Gemini
from paintonce.contrib_transports.openai import OpenAI
from paintonce.plugins.transport import (
    BadInput,
    BadKey,
    BadRequest,
    Blocked,
    Busy,
    Done,
    Ended,
    InputImage,
    Lost,
    Refused,
    Size,
    Task,
    Unclear,
    Unrun,
    Waiting,
)
from paintonce.testing import Refuse, Reply
from tests.contracts import create_batch, input_image, upload_lines, wired
from tests.simulators.gemini_batches import GeminiBatchSimulator
from tests.simulators.openai_batches import OpenAIBatchSimulator

VENDORS = {"openai": (OpenAI, OpenAIBatchSimulator), "gemini": (Gemini, GeminiBatchSimulator)}
NEVER = 3600


@pytest.fixture(params=VENDORS)
async def wire(request):
    transport, simulator = VENDORS[request.param]
    async with wired(transport, simulator()) as wire:
        yield wire


def only(name):
    return pytest.mark.parametrize("wire", [name], indirect=True)


def orders(wire, *prompts, **fields):
    return {prompt: wire.order(prompt=prompt, economy=True, **fields) for prompt in prompts}


def read(wire, data):
    """A line's key, and its `Done`, its `Unrun` or its error."""
    line = wire.transport.economy().read_line(data)
    if isinstance(line, Unrun):
        return line.key, line
    if not line.response.is_success:
        return line.key, wire.transport.error(line.response)
    outcome = wire.transport.read_submit(line.response, wire.order(economy=True))
    return line.key, outcome if isinstance(outcome, Done) else outcome.error


async def outcomes(wire, task):
    economy = wire.transport.economy()
    files = [await wire.account.send(economy.download(file)) for file in (await economy.poll(task)).files]
    return dict(read(wire, line) for file in files for line in file.content.splitlines())


@pytest.mark.parametrize("photos", [(), (input_image(), input_image("blue"))], ids=["generation", "edit"])
async def test_each_line_gives_its_own_picture_at_half_the_price(wire, photos):
    task = await create_batch(wire, orders(wire, *"abcde", images=photos))
    results, vendor = await outcomes(wire, task), wire.vendor
    assert (vendor.complaints, sorted(results)) == ([], [*"abcde"])
    for sale in vendor.sales.values():
        assert b64decode(results[sale.prompt].pictures[0].source) == vendor.image(sale)
        assert results[sale.prompt].cost.amount == sale.cost
    direct = await wire.submit(wire.order(images=photos))
    assert direct.cost.amount == 2 * results["a"].cost.amount


async def test_every_model_is_quoted_at_half(wire):
    for name in wire.transport.models:
        full, half = (wire.transport.quote(wire.order(name, economy=flag)) for flag in (False, True))
        assert half.expected == full.expected.times(Decimal("0.5"))
        assert half.worst == full.worst.times(Decimal("0.5"))


async def test_each_line_ends_by_itself(wire):
    kinds = {"made": Done, "blocked": Blocked, "busy": Busy, "broken": Unclear, "invalid": BadRequest}
    wire.vendor.fate = lambda line: line.prompt
    results = await outcomes(wire, await create_batch(wire, orders(wire, *kinds, "missing", "unrun")))
    assert isinstance(results.pop("unrun"), Unrun | Busy)
    assert {key: type(outcome) for key, outcome in results.items()} == kinds


async def test_a_label_is_found_on_whichever_page_it_is(wire):
    economy, label = wire.transport.economy(), str(uuid.uuid4())
    assert (await economy.page(None)).tasks == {}
    task = await create_batch(wire, orders(wire, "a"), label)
    wire.vendor.page_size = 2
    wire.vendor.add_strangers(5)
    pages = [await economy.page(None)]
    while pages[-1].next:
        pages.append(await economy.page(pages[-1].next))
    assert [page.tasks.get(label) for page in pages] == [None, None, task]


@pytest.mark.parametrize(("full", "kind"), [(True, Busy), (False, BadRequest)])
async def test_a_refusal_after_the_200_is_free(wire, full, kind):
    vendor = wire.vendor
    vendor.refuses_late, vendor.validating = True, NEVER
    vendor.queue_lines, vendor.refused_models = (1, set()) if full else (None, {vendor.model})
    task = await create_batch(wire, orders(wire, "a", "b"))
    assert isinstance(await wire.transport.economy().poll(task), Waiting)
    vendor.validate()
    assert (type((await wire.transport.economy().poll(task)).error), vendor.charges) == (kind, 0)


@pytest.mark.parametrize("cancelled", [False, True])
async def test_an_early_end_gives_the_finished_lines(wire, cancelled):
    economy, vendor = wire.transport.economy(), wire.vendor
    vendor.seconds, vendor.keeps_finished = NEVER, True
    task = await create_batch(wire, orders(wire, *"abc"))
    vendor.run(2)
    await economy.cancel(task) if cancelled else vendor.expire()
    assert (await economy.poll(task)).cancelled is cancelled
    results = await outcomes(wire, task)
    assert sorted(key for key in results if isinstance(results[key], Done)) == ["a", "b"]
    await economy.cancel(task)  # which is harmless after the end


async def test_a_file_may_be_deleted_twice(wire):
    economy = wire.transport.economy()
    ended = await economy.poll(await create_batch(wire, orders(wire, "a")))
    [batch] = wire.vendor.batches.values()
    for file in [batch.upload, *ended.files] * 2:
        await economy.delete(file)
    assert not wire.vendor.uploads


@only("gemini")
@pytest.mark.parametrize("size", [2**23, 2**23 + 1])
async def test_a_large_upload_goes_in_pieces(wire, size):
    await wire.transport.economy().upload(io.BytesIO(data := b"x" * size), size, "label")
    assert list(wire.vendor.uploads.values()) == [data]


@only("gemini")
async def test_an_upload_stays_on_the_accounts_host(wire):
    elsewhere = f"{wire.vendor.files_origin}/upload/v1beta/files?upload_id=unknown"
    wire.vendor.inject("other", Refuse(Reply(headers={"X-Goog-Upload-URL": elsewhere})))
    with pytest.raises(BadKey):
        await upload_lines(wire, orders(wire, "a"), "label")
    assert wire.vendor.calls[-1].query == {"upload_id": "unknown"}


@only("openai")
async def test_edits_and_generations_do_not_share_a_file(wire):
    economy, huge = wire.transport.economy(), InputImage("image/png", Size(1, 1), bytes(2**24))
    edit = economy.line("a", wire.order(images=(input_image(),), mask=input_image("blue")))
    assert edit.kind != economy.line("a", wire.order()).kind
    assert msgspec.json.decode(edit.data)["body"]["mask"] == {"image_url": input_image("blue").data_uri()}
    with pytest.raises(BadInput, match="15 MB"):
        economy.line("a", wire.order(images=(huge,)))


@pytest.mark.parametrize(
    ("wire", "line"),
    [
        ("openai", {"response": {"status_code": 0, "body": {"error": {"code": "rate_limit_exceeded"}}}}),
        ("openai", {"response": None, "error": {"code": "request_timeout", "message": "Too slow."}}),
        ("openai", {"response": None, "error": {"code": "server_is_overloaded"}}),
        ("openai", {}),
        *(("gemini", {"error": {"code": code, "message": "It ended."}}) for code in (1, 2, 4, 10, 14, 99)),
        ("gemini", {"response": None}),
        ("gemini", {"response": {}}),
    ],
    indirect=["wire"],
)
async def test_a_line_that_proves_nothing_is_unclear(wire, line):
    key, outcome = read(wire, msgspec.json.encode({"key": "a", "custom_id": "a"} | line))
    assert (key, type(outcome)) == ("a", Unclear)


def gemini_batch(state, code=None, **counts):
    stats = {"requestCount": "2"} | {f"{name}RequestCount": str(n) for name, n in counts.items()}
    error = {"error": {"code": code, "message": "No."}} if code else {}
    return {"metadata": {"state": f"BATCH_STATE_{state}", "batchStats": stats}} | error


@pytest.mark.parametrize(
    ("wire", "batch", "kind"),
    [
        ("openai", {"status": "failed"}, Refused),
        ("openai", {"status": "failed", "in_progress_at": 1}, Ended),
        ("openai", {"status": "failed", "request_counts": {"completed": 1}}, Ended),
        ("openai", {"status": "finalizing", "output_file_id": "a"}, Waiting),
        ("openai", {"status": "completed", "request_counts": {"completed": 1}}, Lost),
        ("gemini", gemini_batch("FAILED", 3, pending=2), Refused),
        ("gemini", gemini_batch("FAILED", 8, failed=2), Refused),
        ("gemini", gemini_batch("FAILED", 8, pending=2), Ended),
        ("gemini", gemini_batch("FAILED", 13, pending=2), Ended),
        ("gemini", gemini_batch("FAILED", 3, successful=1), Ended),
        ("gemini", gemini_batch("FAILED", 4, failed=2), Ended),
        ("gemini", gemini_batch("EXPIRED", pending=2), Ended),
        ("gemini", gemini_batch("SUCCEEDED", successful=2), Lost),
    ],
    indirect=["wire"],
)
async def test_only_a_batch_that_certainly_ran_nothing_is_refused(wire, batch, kind):
    wire.vendor.inject("poll", Refuse(Reply(batch)))
    try:
        outcome = await wire.transport.economy().poll(Task("a"))
    except Lost as error:
        outcome = error
    assert type(outcome) is kind
