"""Each vendor's client takes a batch through its whole life, and then we send the same one."""

import base64

import msgspec
import pytest

from paintonce.contrib_transports.gemini import Gemini
from paintonce.contrib_transports.openai import OpenAI
from tests.contracts import create_batch, input_image, wired
from tests.simulators.gemini import camel_case
from tests.simulators.gemini_batches import GeminiBatchSimulator
from tests.simulators.openai_batches import OpenAIBatchSimulator

pytestmark = pytest.mark.slow

NEVER = 3600
PHOTO = input_image()
# Neither client writes a file's lines, so these follow the vendors' guides.
OPENAI = """
    import base64, json, os
    from pathlib import Path
    import openai
    from openai.types import ImagesResponse

    client = openai.OpenAI(api_key=KEY, base_url=BASE_URL, max_retries=0, _strict_response_validation=True)
    endpoint = os.environ["ENDPOINT"]
    body = {"model": "gpt-image-2.5-flare", "n": 1}
    if endpoint.endswith("edits"):
        photo = base64.b64encode(Path("photo.png").read_bytes()).decode()
        body["images"] = [{"image_url": f"data:image/png;base64,{photo}"}]
    lines = [{"custom_id": p, "method": "POST", "url": endpoint, "body": body | {"prompt": p}} for p in "ab"]
    Path("in.jsonl").write_text("".join(json.dumps(line) + "\\n" for line in lines))

    expiry = {"anchor": "created_at", "seconds": 7 * 24 * 3600}
    upload = client.files.create(file=Path("in.jsonl"), purpose="batch", expires_after=expiry)
    batch = client.batches.create(
        input_file_id=upload.id, endpoint=endpoint, completion_window="24h", metadata={"paintonce": "a-label"}
    )
    result = {"listed": [b.id for b in client.batches.list(limit=100)], "states": [batch.status], "lines": {}}
    batch = client.batches.retrieve(batch.id)
    if batch.status == "in_progress":
        result["states"].append(client.batches.cancel(batch.id).status)
        batch = client.batches.retrieve(batch.id)
    result["states"] += [batch.status, *(error.code for error in (batch.errors.data if batch.errors else ()))]
    files = [file for file in (batch.output_file_id, batch.error_file_id) if file]
    for line in (json.loads(line) for file in files for line in client.files.content(file).iter_lines()):
        if line["error"] or line["response"]["status_code"] != 200:
            said = (line["error"] or line["response"]["body"]["error"])["code"]
        else:
            said = ImagesResponse.model_validate(line["response"]["body"]).data[0].b64_json
        result["lines"][line["custom_id"]] = said
    assert all(client.files.delete(file).deleted for file in (upload.id, *files))
"""
GEMINI = """
    import base64, json
    from pathlib import Path
    from google import genai
    from google.genai import types

    client = genai.Client(api_key=KEY, http_options={"base_url": ORIGIN, "api_version": "v1beta"})
    photo = types.Part.from_bytes(data=Path("photo.png").read_bytes(), mime_type="image/png")

    def line(prompt):
        content = types.Content(role="user", parts=[types.Part(text=prompt), photo])
        contents = [content.model_dump(mode="json", by_alias=True, exclude_none=True)]
        request = {"contents": contents, "generationConfig": {"responseModalities": ["TEXT", "IMAGE"]}}
        return json.dumps({"key": prompt, "request": request}) + "\\n"

    Path("in.jsonl").write_text(line("a") + line("b"))
    upload = client.files.upload(
        file="in.jsonl", config={"display_name": "a-label", "mime_type": "application/jsonl"}
    )
    batch = client.batches.create(
        model="gemini-nano-banana-2.1", src=upload.name, config={"display_name": "a-label"}
    )
    listed = [b.name.removeprefix("batches/") for b in client.batches.list(config={"page_size": 100})]
    result = {"listed": listed, "states": [batch.state.name], "lines": {}}
    batch = client.batches.get(name=batch.name)
    if batch.state.name == "JOB_STATE_RUNNING":
        client.batches.cancel(name=batch.name)
        batch = client.batches.get(name=batch.name)
    result["states"].append(batch.state.name)
    for line in map(json.loads, client.files.download(file=batch.dest.file_name).splitlines() if batch.dest else ()):
        reply = types.GenerateContentResponse.model_validate(line["response"])
        if reply.prompt_feedback:
            said = reply.prompt_feedback.block_reason.name
        else:
            said = base64.b64encode(reply.parts[-1].inline_data.data).decode()
        result["lines"][line["key"]] = said
    client.files.delete(name=upload.name)
"""


@pytest.fixture(autouse=True)
def photo(tmp_path):
    (tmp_path / "photo.png").write_bytes(PHOTO.data)


def prepare(vendor):
    vendor.page_size = 2
    vendor.add_strangers(3)
    vendor.inject_lines("b", "blocked")


def picture(vendor):
    [sale] = vendor.sales.values()
    return base64.b64encode(vendor.image(sale)).decode()


async def our_calls(wire, photos):
    """Take our batch through the steps that the scripts take."""
    economy, vendor = wire.transport.economy(), wire.vendor
    vendor.inject_lines("b", "blocked")
    vendor.calls = []
    task = await create_batch(wire, {p: wire.order(prompt=p, images=photos, economy=True) for p in "ab"})
    page = await economy.page(None)
    while page.next:
        page = await economy.page(page.next)
    files = (await economy.poll(task)).files
    for file in files:
        await wire.account.send(economy.download(file))
    for file in (list(vendor.batches.values())[-1].upload, *files):
        await economy.delete(file)
    return vendor.calls


def shapes(calls):
    """Each kind of request, with ids and their values left out."""

    def shape(call):
        path = call.path.partition("?")[0]
        path = path.replace(call.match["id"], "ID") if "id" in call.match else path
        # The client asks for a download at the short path, and Google's guide at this one.
        return call.method, path.removeprefix("/download"), *sorted(call.query)

    return {shape(call) for call in calls}


def rows(data):
    return [msgspec.json.decode(line) for line in data.splitlines()]


@pytest.mark.parametrize(("endpoint", "photos"), [("generations", ()), ("edits", (PHOTO,))])
async def test_openai_sends_the_same_batch(official, endpoint, photos):
    async with wired(OpenAI, OpenAIBatchSimulator()) as wire:
        prepare(vendor := wire.vendor)
        result = official(OPENAI, vendor, ENDPOINT=f"/v1/images/{endpoint}")
        assert result["lines"] == {"a": picture(vendor), "b": "moderation_blocked"}
        assert (result["states"], len(set(result["listed"]))) == (["validating", "completed"], 4)
        theirs, ours = vendor.calls, await our_calls(wire, photos)

    def said(calls):
        upload, creation = calls[:2]
        return upload.form | {"file": rows(upload.form["file"][0])}, creation.json | {"input_file_id": "ID"}

    assert (shapes(theirs), said(theirs)) == (shapes(ours), said(ours))


async def test_google_genai_sends_the_same_batch(official):
    async with wired(Gemini, GeminiBatchSimulator()) as wire:
        prepare(vendor := wire.vendor)
        result = official(GEMINI, vendor)
        assert result["lines"] == {"a": picture(vendor), "b": "PROHIBITED_CONTENT"}
        assert result["states"] == ["JOB_STATE_PENDING", "JOB_STATE_SUCCEEDED"]
        assert len(set(result["listed"])) == 4
        theirs, ours = vendor.calls, await our_calls(wire, (PHOTO,))

    def said(calls):
        start, piece, creation = calls[:3]
        lines, file = rows(piece.body), camel_case(start.json)["file"]
        assert file.pop("sizeBytes") == int(start.headers["X-Goog-Upload-Header-Content-Length"])
        for line in lines:  # the client uses the URL-safe alphabet
            blob = line["request"]["contents"][0]["parts"][1]["inlineData"]
            blob["data"] = base64.urlsafe_b64decode(blob["data"])
        headers = [
            start.headers[f"X-Goog-Upload-{name}"] for name in ("Protocol", "Command", "Header-Content-Type")
        ]
        headers += [piece.headers[f"X-Goog-Upload-{name}"] for name in ("Command", "Offset")]
        batch = creation.json["batch"]
        return file, headers, lines, batch | {"inputConfig": list(batch["inputConfig"])}

    assert (shapes(theirs), said(theirs)) == (shapes(ours), said(ours))


CLIENTS = {
    "openai": (OpenAI, OpenAIBatchSimulator, OPENAI),
    "gemini": (Gemini, GeminiBatchSimulator, GEMINI),
}
ENDS = {
    "cancelled": {"seconds": NEVER},
    "expired": {"expires_after": lambda batch: 0},
    "full": {"queue_lines": 1, "refuses_late": True},
}


@pytest.mark.parametrize(
    ("client", "end", "state", "lines"),
    [
        ("openai", "cancelled", "cancelled", dict.fromkeys("ab", "batch_cancelled")),
        ("openai", "expired", "expired", dict.fromkeys("ab", "batch_expired")),
        ("openai", "full", "token_limit_exceeded", {}),
        ("gemini", "cancelled", "JOB_STATE_CANCELLED", {}),
        ("gemini", "expired", "JOB_STATE_EXPIRED", {}),
        ("gemini", "full", "JOB_STATE_FAILED", {}),
    ],
)
async def test_the_clients_understand_the_other_ends(official, client, end, state, lines):
    transport, simulator, script = CLIENTS[client]
    async with wired(transport, simulator()) as wire:
        vars(vendor := wire.vendor).update(ENDS[end])
        result = official(script, vendor, ENDPOINT="/v1/images/generations")
        assert (result["states"][-1], result["lines"], vendor.charges) == (state, lines, 0)
        if end == "cancelled":
            await wire.transport.economy().cancel(await create_batch(wire, {"a": wire.order()}))
            theirs, ours = vendor.seen("cancel")
            assert (shapes([theirs]), theirs.body) == (shapes([ours]), ours.body)
