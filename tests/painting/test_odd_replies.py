"""Replies as relays send them: the picture is found, and what holds none is judged rightly."""

import gzip
import hashlib
import json
import random
import re
import zipfile
from base64 import b64encode, encodebytes, urlsafe_b64encode
from io import BytesIO
from urllib.parse import quote

import pytest
from PIL import Image, PngImagePlugin

from paintonce.plugins.painting.purchases.salvage import search
from paintonce.plugins.transport.words import without_data
from paintonce.testing import Refuse, Replace, Reply
from tests.painting.conftest import content, picture
from tests.simulators.dashscope import answer
from tests.simulators.replicate import ReplicateSimulator

PREFIX = "data:image/png;base64,"
LINK = "https://cdn.invalid/a/1.png?sig=a%2Fb"
OTHER = picture(colour="blue")


def b64(data):
    return b64encode(data).decode()


def zipped(data):
    with zipfile.ZipFile(file := BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("image_0", data)
    return file.getvalue()


SPELLINGS = [
    b64,
    bytes.hex,
    lambda data: PREFIX + b64(data),
    lambda data: PREFIX * 3 + b64(data),
    lambda data: PREFIX + quote(b64(data), safe=""),
    lambda data: encodebytes(data).decode(),
    lambda data: urlsafe_b64encode(data).decode().rstrip("="),
    lambda data: b64(b64encode(data)),
    lambda data: f"Here it is: ![a fox]({PREFIX}{b64(data)})\nEnjoy",
    lambda data: f"Here it is:\n{b64(data)}\nEnjoy",
    lambda data: f'<img src="{PREFIX}{b64(data)}">',
    lambda data: {"type": "Buffer", "data": list(data)},
]
FIELDS = [
    lambda value: {"data": {"image": value}},
    lambda value: {"code": 0, "payload": [{"whatever": [value]}]},
    lambda value: {"choices": [{"message": {"role": "assistant", "content": value}}]},
    lambda value: {"output": [{"type": "image_generation_call", "status": "completed", "result": value}]},
    lambda value: {"statusCode": 200, "body": json.dumps({"images": [value]})},
    lambda value: {"images": [value], "safe_mode": False, "enable_nsfw_checker": True},
    lambda value: {"images": [value], "moderation": {"flagged": False, "nsfw_filter_enabled": True}},
    lambda value: {"status": "done", "billing_status": "pending", "image": value},
    lambda value: {"error": {"code": "insufficient_quota"}, "picture": value},
]
# None of these is the result.
DECOYS = [
    {"request": {"image": b64(OTHER)}},
    {"input_image": PREFIX + b64(OTHER)},
    {"messages": [{"role": "user", "content": PREFIX + b64(OTHER)}]},
    {"steps": [{"type": "image_generation.partial_image", "b64_json": b64(OTHER)}]},
    {"steps": [{"partial_image_index": 0, "b64_json": b64(OTHER)}]},
    {"parts": [{"thought": True, "inlineData": {"data": b64(OTHER)}}]},
    {"text": f"<think>{PREFIX}{b64(OTHER)}</think>"},
    {"artifacts": [{"base64": b64(OTHER), "finishReason": "CONTENT_FILTERED"}]},
    {"extra": {"is_nsfw": True, "image": b64(OTHER)}},
    {"call": {"type": "image_generation_call", "status": "generating", "result": b64(OTHER)}},
    {"judged": {"image": b64(OTHER), "moderation": {"flagged": True}}},
    {"sorted": {"image": b64(OTHER), "content_filter_results": {"sexual": {"filtered": True}}}},
    {"refusal": f"No. ![]({LINK})"},
    {"task": {"status": "processing", "url": LINK}},
    {"docs_url": LINK, "polling_url": LINK, "message": f"See {LINK}", "user": {"image": LINK}},
    {"result": {"task_id": "t-7", "url": "https://relay.invalid/tasks/t-7"}},
    {"broken": b64(OTHER[:-20])},
]
FRAMINGS = [
    lambda text: text.encode(),
    lambda text: text.encode("utf-8-sig"),
    lambda text: text.encode("utf-16"),
    lambda text: f"\n \n{text}\0trailing".encode(),
    lambda text: f'{{"status": "queued"}}\n{text}\n'.encode(),
    lambda text: (
        f"event: partial_image\ndata: {json.dumps([b64(OTHER)])}\n\ndata: {text}\n\ndata: [DONE]\n\n".encode()
    ),
    lambda text: f": ping\r\n\r\nevent: done\r\ndata: {text}\r\n\r\n".encode(),
    lambda text: f"--b\r\nContent-Type: application/json\r\n\r\n{text}\r\n--b--\r\n".encode(),
    lambda text: gzip.compress(text.encode()),
]


def wrapped(seed):
    """A picture, and a reply that holds it among decoys."""
    chance = random.Random(seed)
    noise = Image.frombytes("RGB", (12, 12), chance.randbytes(432))
    noise.save(file := BytesIO(), chance.choice(["PNG", "JPEG", "WEBP"]))
    value = chance.choice(FIELDS)(chance.choice(SPELLINGS)(file.getvalue()))
    value = {name: item for decoy in chance.sample(DECOYS, 2) for name, item in decoy.items()} | value
    return file.getvalue(), chance.choice(FRAMINGS)(json.dumps(value))


def found(body, own=()):
    return [
        find.source for find in search(body if isinstance(body, bytes) else json.dumps(body).encode(), 1, own)
    ]


def test_a_picture_is_found_in_any_spelling_field_and_framing():
    replies = {seed: wrapped(seed) for seed in range(400)}
    assert [seed for seed, (data, body) in replies.items() if found(body) != [data]] == []


def test_a_picture_is_found_outside_json_and_across_a_streams_events():
    data = picture()
    text = f"![image]({PREFIX}{b64(data)})"
    events = [{"choices": [{"delta": {"content": text[at : at + 50]}}]} for at in range(0, len(text), 50)]
    bodies = [
        b"\n\n" + data,
        zipped(data),
        b64encode(data),
        b"--b\r\nContent-Type: image/png\r\n\r\n" + data + b"\r\n--b--\r\n",
        "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode(),
        f'{{"data": [{{"b64_json": "{b64(data)}"}}], "usa'.encode(),
        {"images": [b64(OTHER), b64(data)], "has_nsfw_concepts": [True, False]},
        {"images": [b64(data), b64(data)], "image_url": LINK},
    ]
    assert [found(body) for body in bodies] == [[data]] * len(bodies)


def test_what_is_not_the_result_is_never_taken():
    page = f'<!DOCTYPE html><html><img src="{PREFIX}{b64(OTHER)}"><img src="{LINK}">'.encode()
    assert [body for body in [*DECOYS, page] if found(body)] == []
    assert found({"image": b64(OTHER)}, own=[OTHER]) == []


def test_links_in_image_fields_are_taken():
    bodies = [
        {"result": {"images": [{"url": [LINK]}]}},
        {"task_id": "t-7", "status": "completed", "picture": PREFIX + LINK},
        {"choices": [{"message": {"content": f"Done ![image]({LINK}) [download]({LINK}2)"}}]},
        {"payload": {"imageUrl": LINK, "thumbnailUrl": LINK + "2"}},
    ]
    assert [found(body) for body in bodies] == [[LINK]] * len(bodies)


def test_a_link_is_taken_for_a_picture_that_is_not_inline_too():
    items = [{"b64_json": b64(OTHER), "url": LINK + "1"}, {"url": LINK}]
    assert [find.source for find in search(json.dumps({"data": items}).encode(), 2, [])] == [OTHER, LINK]


def test_a_found_picture_is_delivered_with_a_note(direct):
    for seed in range(8):
        data, body = wrapped(seed)
        direct.vendor.inject("submit", Replace(Reply(body)))
        job = direct.paint()
        assert (content(job), job.billed) == (data, "yes")
        assert "unusual form" in job.notes[0]
    assert (direct.vendor.charges, direct.pauses) == (8, [])


def test_a_picture_is_found_in_a_tasks_last_poll(tasks):
    sale = tasks.vendor.charge("made earlier")
    tasks.vendor.inject(
        "poll", Replace(answer({"task_status": "SUCCEEDED", "image_url": tasks.vendor.links(sale)[0]}))
    )
    job = tasks.paint()
    assert (content(job), "output.image_url" in job.notes[0]) == (tasks.vendor.image(sale), True)


def test_an_empty_task_id_is_no_task(open_shop):
    with ReplicateSimulator() as vendor:
        shop = open_shop(vendor)
        vendor.inject("submit", Replace(Reply({"id": None, "output": [PREFIX + b64(OTHER)]})))
        job = shop.paint()
        assert (content(job), job.task_id, vendor.seen("poll")) == (OTHER, None, [])


def test_an_echo_of_a_link_in_the_prompt_is_not_followed(direct):
    (link,) = direct.vendor.links(direct.vendor.charge("made earlier"))
    direct.vendor.inject("submit", Replace(Reply({"image_url": link})))
    job = direct.paint(f"In the style of {link}.")
    assert (job.error.code, direct.vendor.seen("download")) == ("SUBMIT_UNCONFIRMED", [])


def test_an_echo_of_the_photo_as_it_was_sent_is_no_result(direct, tmp_path):
    (text := PngImagePlugin.PngInfo()).add_text("Author", "stripped before sending")
    Image.new("RGB", (64, 64), "red").save(photo := tmp_path / "photo.png", pnginfo=text)
    direct.vendor.chaos = lambda call: Replace(Reply({"got": b64(call.form.get("image", [b""])[0])}))
    job = direct.paint(images=[photo])
    assert (job.error.code, job.files) == ("SUBMIT_UNCONFIRMED", [])


@pytest.mark.parametrize(
    ("later", "state", "billed"),
    [(wrapped(0)[1], "completed", "yes"), (b'{"error": {"code": "insufficient_quota"}}', "failed", "no")],
    ids=["picture", "refusal"],
)
def test_recover_reads_a_kept_reply_afresh_and_buys_nothing(direct, later, state, billed):
    body = json.dumps({"data": [], "for": direct.name}).encode()
    direct.vendor.inject("submit", Replace(Reply(body)))
    job = direct.paint()
    # As if a release that could not read it had kept it.
    (kept := direct.daemon.paths.files / f"{hashlib.sha256(body).hexdigest()}.reply").unlink()
    kept.write_bytes(later)
    job = direct.recover(job)
    assert (job.state, job.billed, len(direct.vendor.seen("submit"))) == (state, billed, 1)


@pytest.mark.parametrize(
    ("code", "pause"), [("insufficient_user_quota", "NO_CREDIT"), ("invalid_api_key", "BAD_KEY")]
)
def test_a_refused_account_inside_a_200_pauses_and_keeps_the_job(direct, code, pause):
    direct.vendor.inject("submit", Refuse(Reply({"error": {"code": code, "message": "No."}})))
    job = direct.paint()
    assert (job.paused.code, job.billed) == (pause, "no")
    direct.client.resume(direct.name)
    assert (direct.wait(job).state, direct.vendor.charges) == ("completed", 1)


def test_an_error_inside_a_200_is_free_only_if_nothing_shows_otherwise(direct):
    credit = {"error": {"code": "insufficient_quota", "message": "No."}}
    cases = [
        ({"error": {"code": "moderation_blocked"}}, "no"),
        ({"error": {"code": "moderation_blocked"}, "image": b64(OTHER)}, "maybe"),
        ({"error": {"code": "rate_limit_exceeded"}}, "maybe"),
        ({"error": {"code": "unheard_of"}}, "maybe"),
        ({"code": 500, "msg": "It broke."}, "maybe"),
        (b'{"data": [{"b64_js', "maybe"),
        (credit | {"usage": {"total_tokens": 7}}, "maybe"),
        (credit | {"task_id": "t-7"}, "maybe"),
        (credit | {"image": b64(OTHER[:-20])}, "maybe"),
    ]
    for sent, (body, billed) in enumerate(cases, 1):
        direct.vendor.inject("submit", Replace(Reply(body)))
        job = direct.paint()
        assert (body, job.state, job.billed, direct.vendor.charges) == (body, "failed", billed, sent)
    assert (direct.pauses, direct.files) == ([], [])


@pytest.mark.parametrize(
    "body",
    [
        {"code": 200, "data": [{"status": "submitted", "task_id": "t-7"}]},
        {"id": "t-7", "status": "queued", "data": []},
        {"padding": "x " * 2000, "result": {"jobId": "t-7"}},
    ],
)
def test_a_reply_of_unknown_shape_pauses_the_provider_at_once_and_shows_the_id(direct, body):
    direct.configure(concurrency=1)
    direct.vendor.chaos = lambda call: Replace(Reply(body))
    _, status = direct.run_batch("abc")
    (pause,) = [pause for pause in direct.client.status().pauses if pause.queue == direct.name]
    assert (pause.reason.code, direct.vendor.charges) == ("UNKNOWN_REPLY", 1)
    assert "'t-7'" in pause.reason.message
    assert "'t-7'" in status.failures[0].problem.message


def test_errors_show_no_base64_or_binary(direct):
    noise = random.Random(0).randbytes(3000)
    replies = [
        Reply(noise, 400),
        Reply(picture()[:-20], 400),
        Reply(encodebytes(noise), 400),
        Reply({"error": {"message": f"Bad image {PREFIX}{b64(picture())}"}}, 400),
        Reply({"error": {"message": f"Bad input {noise!r}"}}),
        Reply({"data": [{"revised_prompt": b64(noise)}]}),
        Reply(b"[" * 100_000, 400),
        Reply(noise),  # last, as it pauses the provider
    ]
    for reply in replies:
        direct.vendor.inject("submit", Replace(reply))
        message = direct.paint().error.message
        assert not re.search(r"[\w+/]{30}|[^ -~]|\\x", message), message


def test_ids_and_links_in_errors_are_left_as_they_are():
    words = f"版本 {'5c7d5dc6' * 8} of request_2026ABCdef01234567890123456789 at {LINK}"
    assert without_data(words) == words


def test_a_link_is_changed_only_where_http_demands_it(direct):
    tail = "/1/0.png?a=%7e%2F+b%2b&c=|[1]&&d=%zz&name=é fox"
    direct.vendor.inject(
        "submit", Replace(Reply({"data": [{"url": f" {direct.vendor.files_origin}{tail}\n"}]}))
    )
    direct.vendor.inject("download", Refuse(Reply(picture())))
    assert content(direct.paint()) == picture()
    assert direct.vendor.seen("download")[0].path == tail.replace("é ", "%C3%A9%20")
