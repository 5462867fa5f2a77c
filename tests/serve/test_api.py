"""The endpoint as an app meets it."""

import json
import select
import socket
from base64 import b64decode, b64encode
from io import BytesIO
from pathlib import Path

import pytest
from PIL import Image

from paintonce import BadInput, Client
from paintonce.contrib_transports.bfl import Bfl
from paintonce.contrib_transports.dashscope import DashScope
from paintonce.contrib_transports.fal import Fal
from paintonce.contrib_transports.openai import OpenAI
from paintonce.ipc.apps import CHANGE_APP, REMOVE_APP, AppRef, ChangeApp
from paintonce.ipc.paintings import Paint
from paintonce.plugins.painting.apps import nearest, translation
from paintonce.plugins.painting.requests import sizes
from paintonce.plugins.transport import Model
from paintonce.serve.bodies import MAX_EDIT_BYTES, MAX_TEXT_BYTES
from paintonce.serve.tries import MAX_WAITING
from paintonce.testing import Refuse, masks, until
from tests.painting.conftest import only_sale, picture
from tests.serve.harness import ONE_AT_A_TIME, App, held, until_waiting
from tests.simulators.comfyui import ComfyUISimulator
from tests.simulators.openai import OpenAISimulator
from tests.simulators.ppio import PpioSimulator
from tests.simulators.replicate import ReplicateSimulator


def data_uri(data):
    return f"data:image/png;base64,{b64encode(data).decode()}"


def test_the_vendors_bytes_come_as_base64_a_link_or_events(app, vendor):
    vendor.image_bytes = 500_000
    inline, linked = app.ask(n=2), app.ask(response_format="url")
    streamed = app.ask(stream=True, partial_images=2, n=2)
    first, second, third = vendor.sales.values()
    assert inline.pictures == [vendor.image(first, 0), vendor.image(first, 1)]
    assert (inline.json["size"], inline.json["output_format"]) == ("64x64", "png")

    ((name, link),) = linked.json["data"][0].items()
    assert (name, app.get(link, Authorization=None).body) == ("url", vendor.image(second))
    assert app.get(link.replace("/pictures/", "/pictures/x")).status == 404

    events = [json.loads(line[6:]) for line in streamed.body.splitlines() if line.startswith(b"data: ")]
    assert [event["type"] for event in events] == ["image_generation.completed"] * 2
    assert b64decode(events[1]["b64_json"]) == vendor.image(third, 1)
    assert sum(line.charges for line in app.serve.daemon.client.spend(client=app.name)) == 3


def test_a_size_is_met_by_the_nearest_and_then_fitted(app, vendor):
    image = app.ask(
        size="512x256", output_format="jpeg", quality="hd", style="vivid", background="auto"
    ).image
    assert (image.size, image.format) == ((512, 256), "JPEG")
    sent = only_sale(vendor).request
    assert (sent["size"], sent["quality"], "style" in sent) == ("1152x576", "high", False)


@pytest.mark.parametrize(
    ("model", "size", "shape"),
    [
        (OpenAI.models["gpt-image-2"], "512x512", ("816x816", None)),
        (OpenAI.models["gpt-image-2"], "1792x1024", ("1792x1024", None)),
        (Model(name="", sizes=("512x512", "1328x1328", "1664x928")), "1024x1024", ("1328x1328", None)),
        (Model(name="", sizes=("1328x1328", "1664x928")), "1792x1024", ("1664x928", None)),
        (Model(name="", sides=(512, 1440)), "1024x1792", ("816x1424", None)),
        (Model(name="", aspects=("1:1", "3:2", "16:9")), "1536x1024", (None, "3:2")),
        (Model(name="", aspects=("any",), max_ratio=2), "3000x1000", (None, "2:1")),
        (Model(name=""), "256x256", (None, None)),
    ],
)
def test_the_nearest_shape(model, size, shape):
    assert nearest.shape(size, model) == shape


def test_every_model_with_sizes_has_one_for_any_size():
    models = [m for kind in (OpenAI, Fal, Bfl, DashScope) for m in kind.models.values() if m.sides or m.area]
    for model in models:
        for wanted in ("1x1", "1000x999", "4000x100", "6000x6000"):
            assert sizes.fits(sizes.parse_size(nearest.shape(wanted, model)[0]), model)


def test_n_is_bought_in_parts_all_within_the_cap_and_what_succeeds_is_given(open_app, vendor):
    app = open_app(vendor, ["0.25 USD"], prices={vendor.model: "0.05 USD"}, **ONE_AT_A_TIME)
    assert (app.ask(n=6).error, app.jobs) == ((402, "budget_reached"), [])
    vendor.inject("submit", Refuse(vendor.refusal("blocked")))
    answer = app.ask(n=4)
    assert (len(set(answer.pictures)), vendor.charges) == (3, 3)
    assert "blocked" in answer.headers["x-paintonce-problem"]
    vendor.inject("submit", Refuse(vendor.refusal("blocked")))
    assert "blocked" in json.loads(app.ask(n=2, stream=True).body.partition(b"data: ")[2])["problem"]


def test_an_edit_comes_as_a_form_or_as_json_and_transparency_marks_its_mask(app, vendor):
    mask = Image.new("RGBA", (64, 64), "white")
    mask.paste((0, 0, 0, 0), (0, 0, 32, 64))
    mask.save(file := BytesIO(), "PNG")
    red, blue = picture(), picture(colour="blue")
    files = [("image[]", red), ("image[]", blue), ("mask", file.getvalue())]
    (sent,), release = held(vendor, 1, lambda: app.send_form(files, n="1"))
    sent.close()
    release()
    images = [{"image_url": data_uri(each)} for each in (red, blue)]
    assert app.ask(
        "a hat", route="edits", images=images, mask={"image_url": data_uri(file.getvalue())}
    ).pictures
    (call,) = vendor.seen("submit")
    alpha = Image.open(BytesIO(call.form["mask"][0])).getchannel("A")
    assert (call.form["image[]"], alpha.getpixel((0, 0)), alpha.getpixel((63, 0))) == ([red, blue], 0, 255)
    assert list((app.serve.daemon.paths.data / "uploads").iterdir()) == []


@pytest.mark.parametrize(
    ("simulator", "model"),
    [
        (OpenAISimulator, "gpt-image-2.6-flare"),
        (ReplicateSimulator, "ideogram-ai/ideogram-v2"),
        # These two take no size with a mask.
        (PpioSimulator, "sd_xl_base_1.0.safetensors"),
        (ComfyUISimulator, "auto"),
    ],
)
def test_a_mask_that_is_all_transparent_repaints_everything(open_app, simulator, model):
    with simulator() as vendor:
        options = {**vendor.options, **vendor.mask_options}
        app = open_app(vendor, model=model, options=options, prices={model: "0.05 USD"})
        Image.new("RGB", (512, 512)).save(photo := BytesIO(), "JPEG")
        files = [("image", photo.getvalue()), ("mask", picture(size=(512, 512), colour=0, mode="RGBA"))]
        assert app.send_form(files, size="256x256").answer().image.size == (256, 256)
        (sent,) = masks.pngs_in(vendor.calls)
        assert masks.repainted(sent, vendor.masks[model]).getextrema() == (255, 255)


def test_a_transparent_background_is_never_dropped():
    asked = Paint(prompt="a fox", params={"background": "transparent"})
    with pytest.raises(BadInput, match="transparent"):
        translation.as_sent(asked, Model(name="gpt-image-1", params={}))


def test_bad_input_is_refused_in_openais_shape_with_nothing_spent(app, vendor, tmp_path):
    (path := tmp_path / "own.png").write_bytes(picture())
    form = {"Content-Type": "multipart/form-data; boundary=x"}
    refusals = {
        "prompt": app.ask(None),
        "empty": app.ask(" "),
        "$.n": app.ask(n=11),
        "is not a size": app.ask(size="big\r\nX-Evil: 1"),
        "over the limit": app.ask(size="99999x99999"),
        "response_format": app.ask(response_format="path"),
        "takes no seed": app.ask(seed=1),
        "ref_images": app.ask(ref_images=[data_uri(picture())]),
        "'image'": app.ask(image=str(path)),
        "No URL, path": app.ask(route="edits", images=[{"image_url": str(path)}]),
        "file id": app.ask(route="edits", images=[{"image_url": f"{vendor.files_origin}/a.png"}]),
        "needs an image": app.ask(route="edits"),
        "image #1 is not a PNG": app.send_form([("image", b"text")]).answer(),
        "same size": app.send_form(
            [("image", picture()), ("mask", picture(size=(8, 8), colour="white"))]
        ).answer(),
        "'other'": app.send_form([("image", picture()), ("other", picture())]).answer(),
        "over 16": app.send_form([("image[]", picture())] * 17).answer(),
        "transparent": app.ask(model="sketch", background="transparent"),
        "Idempotency-Key": app.ask(headers={"Idempotency-Key": "k" * 501}),
        "cannot be read": app.request("POST", "/v1/images/edits", b"--x\r\nnonsense", form).answer(),
        "Send JSON": app.request("POST", "/v1/images/generations", b'{"prompt":' + b"[" * 99_999).answer(),
    }
    for said, answer in refusals.items():
        assert answer.status == 400 and said in answer.json["error"]["message"], (said, answer.body)
        assert answer.json["error"].keys() >= {"message", "type", "param", "code"}
        assert "X-Evil" not in answer.headers
    unknown = app.ask(model="dall-e-3")
    assert (unknown.error, "--alias" in unknown.reason) == ((404, "model_not_found"), True)
    assert (vendor.calls, app.jobs) == ([], [])


def test_the_guard_refuses_before_the_body_is_read(app, vendor):
    def refusal(route="edits", **headers):
        """Only the head is ever sent, and the body is not invited."""
        head = {"Content-Length": "1000", "Expect": "100-continue"} | {
            k.replace("_", "-"): v for k, v in headers.items()
        }
        sent = app.request("POST", f"/v1/images/{route}", None, head)
        with sent.sock.makefile("rb") as reply:
            status = int(reply.readline().split()[1])
        sent.close()
        return status

    assert [refusal(Authorization=each) for each in (None, "Bearer", "Bearer wrong", app.token)] == [401] * 4
    assert [refusal(Host=each) for each in ("example.test", "127.0.0.1.example.test")] == [403] * 2
    assert [refusal(Origin=each) for each in ("null", app.serve.base_url[:-3], "")] == [403] * 3
    assert refusal(Content_Length=str(MAX_EDIT_BYTES + 1)) == 413
    assert refusal("generations", Content_Length=str(MAX_TEXT_BYTES + 1), Expect=None) == 413
    unstated = app.request("POST", "/v1/images/generations", iter([b" " * (MAX_TEXT_BYTES + 1)]))
    assert unstated.answer().error == (413, "too_large")
    assert [app.get(path, Authorization=None).status for path in ("/v1/models", "/", "/v1/pictures/a")] == [
        401
    ] * 3
    assert app.get("/v1/models", Host="host.docker.internal:80").status == 200
    assert (vendor.calls, app.jobs) == ([], [])


def test_an_app_has_only_so_many_requests_waiting(app):
    def unfinished():
        return app.request("POST", "/v1/images/generations", None, {"Content-Length": "9"})

    waiting = [unfinished() for _ in range(MAX_WAITING + 1)]
    assert select.select([sent.sock for sent in waiting], [], [], 60)[0]
    assert app.ask().error == (429, "too_many_requests")
    for sent in waiting:
        sent.close()
    until(lambda: app.ask(" ").status == 400)


def test_with_no_cap_only_free_providers_serve(open_app, vendor, serve):
    app = open_app(vendor, budget=[])
    assert app.ask().error == (402, "no_budget")
    assert app.ask(model="sketch", size="96x64").image.size == (96, 64)
    assert [model["id"] for model in app.get("/v1/models").json["data"]] == ["painter", "sketch/abstract"]
    serve.daemon.client.call(CHANGE_APP, ChangeApp(name=app.name, budget=["5 USD"]))
    assert app.get(f"/v1/models/{app.name}/{vendor.model}").json["object"] == "model"
    assert app.ask(model=vendor.model).pictures  # only one provider that is set up has it


def test_a_pause_is_a_402_and_leaves_nothing_queued(app, vendor):
    vendor.inject("submit", Refuse(vendor.refusal("no_credit")))
    assert [app.ask().status, app.ask().status] == [402, 402]
    assert ([job.state for job in app.jobs], vendor.charges) == (["cancelled"], 0)


def test_a_vendor_that_cannot_be_reached_ends_the_wait_and_leaves_nothing_queued(open_app, vendor):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        app = open_app(vendor, base_url=f"http://127.0.0.1:{closed.getsockname()[1]}/v1")
        answer = app.ask()
    assert (answer.error, "refused the connection" in answer.reason) == ((422, "unreachable"), True)
    assert [(job.state, job.billed) for job in app.jobs] == [("cancelled", "no")]


def test_a_full_disk_ends_the_wait_with_nothing_bought(app, vendor, serve):
    serve.daemon.configure(files={"keep_free_mb": 1e12})
    try:
        assert (app.ask().error, vendor.charges) == ((422, "storage_failed"), 0)
    finally:
        serve.daemon.configure(files={})


def test_a_token_with_a_stray_line_ending_is_not_logged(app, serve):
    with socket.create_connection(("127.0.0.1", serve.port)) as raw:
        raw.sendall(f"GET /v1/models HTTP/1.1\r\nAuthorization: Bearer {app.token}\r\r\n\r\n".encode())
        assert raw.recv(12, socket.MSG_WAITALL).endswith(b" 400")
    assert app.token not in serve.log.read_text()


def test_removing_an_app_takes_effect_at_once_and_loses_no_paid_picture(open_app, vendor, serve):
    app = open_app(vendor, concurrency=1)
    link = app.ask(response_format="url").json["data"][0]["url"]
    (paid,), release = held(vendor, 1, app.send)
    unsent = app.send("a hen")
    until(lambda: len(app.jobs) == 3)
    until_waiting(app, 2)
    serve.daemon.client.call(REMOVE_APP, AppRef(app.name))
    release()
    assert [paid.answer().status, unsent.answer().status, app.ask().status, app.get(link).status] == [
        401
    ] * 3 + [404]
    until(lambda: [job.state for job in app.jobs] == ["cancelled", "completed", "completed"])
    assert vendor.charges == 2


def test_an_apps_name_is_its_own(app, serve):
    with (
        pytest.raises(BadInput, match="belongs to an app"),
        Client(serve.daemon.paths.data, name=app.name) as other,
    ):
        other.paint("a fox", daily_budget=["1000 USD"])
    with Client(serve.daemon.paths.data, name="agent") as agent:
        agent.enqueue("dummy.echo", {"message": ""})
    for name in (app.name, "agent", "mcp", "a b"):
        with pytest.raises(BadInput, match=r"name|already"):
            serve.add_app(name)


def test_the_command_prints_a_token_that_is_stored_nowhere(serve):
    daemon = serve.daemon
    added = json.loads(
        daemon.run("apps", "add", "webui", "--budget", "5 USD", "--alias", "dall-e-3=sketch", "--json").stdout
    )
    assert App(serve, "webui", added["token"]).ask(model="dall-e-3", size="64x64").pictures
    with pytest.raises(BadInput, match="--alias x=PROVIDER/MODEL"):
        serve.add_app("typo", aliases={"x": "fla/flux"})
    listing = daemon.run("apps").stdout
    assert "5.00 USD" in listing and "dall-e-3=sketch/abstract" in listing
    files = [path for path in Path(daemon.folder).rglob("*") if path.is_file()]
    assert not any(added["token"].encode() in path.read_bytes() for path in files)
