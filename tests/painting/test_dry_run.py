"""`paint -` and `paint --dry-run`."""

import json
import subprocess
import sys

from tests.painting.conftest import objects, picture


def paint(shop, stdin, *words):
    command = [sys.executable, "-P", "-m", "paintonce", "paint", "-", "-m", shop.model, *words]
    return subprocess.run(command, input=stdin, env=shop.daemon.environ, cwd=shop.folder, capture_output=True)


def test_the_prompt_can_come_from_stdin(direct):
    for stdin, said in ((b" \n", b"empty"), (picture(), b"UTF-8"), (b"a" * 1_000_001, b"limit")):
        result = paint(direct, stdin)
        assert (result.returncode, said in result.stderr) == (2, True)
    assert paint(direct, "a café\nat night\r\n".encode("utf-8-sig")).returncode == 0
    assert direct.prompts == ["a café\nat night"]


def test_a_dry_run_shows_what_paint_then_sends(direct):
    words = "paint", "a fox", "-m", direct.model, "-p", "quality=low", "-o", direct.out
    (shown,) = objects(direct.cli(*words, "--dry-run", "--json"))
    text = direct.cli(*words, "--dry-run").stdout
    assert f"POST {shown['url']}" in text and "USD" in text and direct.vendor.key not in text + str(shown)
    assert not (direct.vendor.calls or direct.client.jobs(queue=direct.name) or direct.out.exists())
    direct.paint(params={"quality": "low"})
    (sent,) = direct.vendor.seen("submit")
    assert json.loads(sent.body) == shown["body"] and shown["url"].endswith(sent.path)


def test_every_model_has_a_preview_with_no_key_and_no_image_in_it(open_shop, direct_vendor, tmp_path):
    client = open_shop(direct_vendor).client
    (photo := tmp_path / "photo.png").write_bytes(picture(size=(1024, 1024)))
    edits = 0
    for model in (each for each in client.models() if not each.retired):
        if not model.ready:
            images = [photo] * ("image" in model.supports and not model.name.startswith("comfyui"))
            shown = client.preview("a fox", model=model.name, images=images)
            text = json.dumps(shown.body)
            assert shown.method == "POST" and "a fox" in text and len(text) < 3000, model.name
            edits += "<image/png, 1024x1024" in text
    assert edits > 10
    assert client.preview("a fox", model="sketch").method is None
