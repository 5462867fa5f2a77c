"""Unlisted models, whose facts come from their vendor; stated prices; retirement; and `models`."""

import datetime
import sqlite3
from contextlib import closing

import pytest

from paintonce import BadInput, Money, NotFound
from paintonce.testing import Refuse, Reply, until
from tests.painting.conftest import Shop, objects, only_sale, picture
from tests.simulators.fal import FIELDS, FalSimulator
from tests.simulators.replicate import FILE, ReplicateSimulator

TEXT, WHOLE = {"type": "string"}, {"type": "integer"}
EDIT = "acme/editor"
SCHEMA = {
    "required": ["prompt"],
    "properties": {
        "prompt": TEXT,
        "image_urls": {"type": "array", "items": TEXT, "maxItems": 2},
        "mask_image_url": {"anyOf": [TEXT, {"type": "null"}], "description": "White is repainted."},
        "image_size": {"anyOf": [{"$ref": "#/components/schemas/ImageSize"}, {"enum": ["square"], **TEXT}]},
        "seed": {"anyOf": [WHOLE, {"type": "null"}]},
        "num_images": {**WHOLE, "maximum": 3, "default": 2},
        "steps": {**WHOLE, "minimum": 1, "maximum": 50},
        "level": {**TEXT, "enum": ["1", "2"]},
    },
}
PAST, FUTURE = "2020-01-01", (datetime.date.today() + datetime.timedelta(days=9)).isoformat()


@pytest.fixture
def vendor():
    with FalSimulator() as vendor:
        vendor.schemas, vendor.prices = {EDIT: SCHEMA}, {EDIT: (0.02, "megapixels")}
        yield vendor


@pytest.fixture
def fal(open_shop, vendor):
    shop = open_shop(vendor)
    shop.model = f"{shop.name}/{EDIT}"
    return shop


@pytest.fixture
def photo(tmp_path):
    (path := tmp_path / "photo.png").write_bytes(picture(colour="white"))
    return path


def readings(vendor):
    return sum(call.path.partition("?")[0] == "/v1/models" for call in vendor.calls)


def usd(amount):
    return [Money.parse(f"{amount} USD")]


def test_a_request_is_checked_and_built_from_the_schema(fal, photo):
    for options, words in [
        ({"negative": "blur"}, "takes no negative prompt"),
        ({"n": 4}, "1 to 3 images"),
        ({"images": [photo] * 3}, "0 to 2 input images"),
        ({"images": [photo], "mask": photo}, "not known which colour"),
        ({"params": {"stepz": 1}}, "Did you mean 'steps'"),
        ({"params": {"steps": 51}}, "at most 50"),
        ({"params": {"steps": "many"}}, "a whole number"),
        ({"params": {"level": 3}}, "one of: 1, 2"),
    ]:
        with pytest.raises(BadInput, match=words):
            fal.start(**options)
    assert fal.paint(images=[photo], size="640x480", seed=7, params={"level": 2}).state == "completed"
    sent = only_sale(fal.vendor).request["input"]
    assert [url[:14] for url in sent.pop("image_urls")] == ["data:image/png"]
    size = {"width": 640, "height": 480}
    assert sent == {"prompt": "a fox", "image_size": size, "seed": 7, "num_images": 1, "level": "2"}
    assert readings(fal.vendor) == 1


def test_the_config_beats_the_schema_and_keeps_the_rest_of_it(fal, photo):
    fal.configure(models={EDIT: {"mask": "white", "max_count": 1}}, prices={EDIT: "0.50 USD"})
    with pytest.raises(BadInput, match="makes one image"):
        fal.start(n=2)
    job = fal.paint(images=[photo], mask=photo)
    assert {"mask_image_url", "image_urls"} < only_sale(fal.vendor).request["input"].keys()
    assert [cost.money for cost in job.costs] == usd("0.50")


def test_without_a_schema_only_a_prompt_or_stated_facts_will_do(fal, photo, monkeypatch):
    fal.vendor.inject("other", Refuse(Reply({"detail": "Down"}, 503)))
    with pytest.raises(BadInput, match=r"takes --image.*HTTP 503.*image_fields") as refused:
        fal.start(images=[photo])
    assert (refused.value.code, fal.vendor.charges) == ("SCHEMA_UNAVAILABLE", 0)
    # The simulator sells this one, and has no schema for it.
    fal.vendor.schemas = {}
    monkeypatch.setitem(FIELDS, EDIT, "prompt")
    assert fal.paint().state == "completed"
    assert only_sale(fal.vendor).request["input"] == {"prompt": "a fox"}

    with pytest.raises(BadInput, match=r"no model of that name.*Did you mean .*flux/dev"):
        fal.start(model=f"{fal.name}/fal-ai/flux/dve", seed=1)
    fal.configure(models={"own/app": {"images": [1, 1], "wire": {"image_fields": ["source"]}}})
    assert "source" in fal.client.preview("a", model=f"{fal.name}/own/app", images=[photo]).body


def test_kept_facts_build_queued_work_after_a_restart(daemon, vendor, photo, tmp_path):
    shop = Shop(daemon, vendor, tmp_path)
    shop.client.pause(shop.name)
    job = shop.start(model=f"{shop.name}/{EDIT}", images=[photo])
    daemon.restart()
    shop.client.resume(shop.name)
    assert shop.wait(job).state == "completed" and readings(vendor) == 1
    assert "image_urls" in only_sale(vendor).request["input"]


def test_work_from_before_facts_and_defaults_were_kept_goes_on(daemon, vendor, photo, tmp_path):
    shop = Shop(daemon, vendor, tmp_path, default_model=EDIT)
    shop.client.pause(shop.name)
    options = {"models": [shop.name], "images": [str(photo)]}
    plan = shop.batch(["a"], **options)
    daemon.kill()
    with closing(sqlite3.connect(shop.client.paths.database)) as db:
        db.executescript("DELETE FROM fetched_model; UPDATE batch SET recipe = NULL")
    daemon.start()
    shop.configure(default_model="flux-2-pro-edit")
    shop.client.resume(shop.name)
    assert shop.settle(plan).finished and "image_urls" in only_sale(vendor).request["input"]
    assert shop.batch(["a"], dry_run=True, **options).bought == 1


def test_queued_work_whose_facts_have_changed_is_not_bought(fal, photo):
    fal.client.pause(fal.name)
    job = fal.start(images=[photo])
    fal.configure(models={EDIT: {"images": [0, 0]}})
    fal.client.models()  # so that the config is read
    fal.client.resume(fal.name)
    job = fal.wait(job)
    assert (job.state, job.billed, fal.vendor.charges) == (
        "failed",
        "no",
        0,
    ) and "--image" in job.error.message


def test_a_community_model_at_replicate_runs_by_its_version(open_shop, photo):
    with ReplicateSimulator() as vendor:
        vendor.named = {"ratio": {**TEXT, "enum": ["1:1", "custom"]}}
        ratio = {"allOf": [{"$ref": "#/components/schemas/ratio"}], "default": "1:1"}
        inputs = {"prompt": TEXT, "aspect_ratio": ratio, "width": WHOLE, "height": WHOLE, "init_image": FILE}
        vendor.schemas = {EDIT: {"properties": inputs}}
        shop = open_shop(vendor)
        plan, status = shop.run_batch(
            [{"prompt": "a", "model": f"{shop.name}/{EDIT}"}],
            models=["{model}"],
            size="640x480",
            images=[str(photo)],
        )
        sent = only_sale(vendor).request["input"]
        assert (sent["aspect_ratio"], sent["width"], sent["init_image"][:5]) == ("custom", 640, "data:")
        assert vendor.seen("submit")[0].json["version"] == f"{EDIT}:{'1' * 64}"
        assert status.finished and not any("unchecked" in note for note in plan.notes)
        assert [found.name for found in shop.client.search_models(shop.name, "edit")] == [
            f"{shop.name}/{EDIT}"
        ]


def test_a_fetched_price_is_an_estimate_and_a_stated_one_holds_a_budget(fal):
    price = fal.client.estimate("a", model=fal.model, size="2048x1024").price
    assert (price.expected, price.worst, price.unbounded) == (usd("0.04"), [], 1)
    with pytest.raises(BadInput, match="--price") as refused:
        fal.batch(["a"], budget=["1 USD"])
    assert refused.value.code == "PRICE_UNKNOWN" and "0.0" not in refused.value.next_step
    with pytest.raises(BadInput, match="names no currency"):
        fal.batch(["a"], price="0.1")

    plan = fal.batch(["a", "b", "c"], budget=["0.25 USD"], price="0.10 USD")
    assert plan.price.worst == usd("0.30")
    until(lambda: fal.pauses == ["BUDGET_REACHED"] and len(fal.files) == 2)
    again = fal.client.rerun(plan.name, [{"prompt": each} for each in "abc"], dry_run=True)
    assert (again.bought, again.price.worst) == (2, usd("0.10"))
    plan = fal.client.rerun(plan.name, [{"prompt": each} for each in "abc"], price="0.05 USD")
    assert (plan.new, plan.changed, fal.settle(plan).finished, fal.vendor.charges) == (0, 0, True, 3)


def test_a_stated_price_never_lowers_a_known_one(fal):
    listed = f"{fal.name}/flux-dev"
    low = fal.client.preview("a", model=listed, price="0.001 USD")
    assert low.price.worst == usd("0.025") and "does not lower" in low.notes[0]
    high = fal.client.estimate("a", model=listed, n=2, price="0.10 USD").price
    assert (high.expected, high.worst) == (usd("0.05"), usd("0.20"))
    job = fal.paint(price="0.07 USD", key=fal.name)
    assert [cost.money for cost in job.costs] == usd("0.07")
    assert fal.start(price="0.09 USD", key=fal.name).id == job.id


def test_retirement_binds_only_what_is_still_to_be_bought(fal):
    fal.model = f"{fal.name}/fal-ai/flux/dev"
    fal.configure(models={"fal-ai/flux/dev": {"retires": FUTURE, "successor": "fal-ai/flux-2-pro"}})
    plan, _ = fal.run_batch(["a"])
    assert any(f"retires on {FUTURE}" in note for note in plan.notes)
    fal.client.pause(fal.name)
    waiting = fal.start(key=fal.name)

    fal.configure(models={"fal-ai/flux/dev": {"retires": PAST, "successor": "fal-ai/flux-2-pro"}})
    for buy in (fal.start, lambda: fal.batch(["a", "b"])):
        with pytest.raises(BadInput, match=f"retired on {PAST}.*-m {fal.name}/fal-ai/flux-2-pro"):
            buy()
    assert [each.code for each in fal.client.quote_redo(fal.files).skipped] == ["MODEL_RETIRED"]
    assert fal.start(key=fal.name).id == waiting.id
    fal.client.resume(fal.name)
    assert fal.wait(waiting).error.code == "MODEL_RETIRED"
    fal.client.pause(fal.name)
    fal.client.cancel((other := fal.start(model=f"{fal.name}/fal-ai/flux-2-pro")).id)
    fal.client.resume(fal.name)
    again = fal.client.quote_resubmit([waiting.id, other.id])
    assert (again.ids, [each.code for each in again.skipped]) == ([other.id], ["MODEL_RETIRED"])
    fal.files[0].unlink()
    plan, _ = fal.run_batch(["a"])
    assert (plan.bought, len(fal.files), fal.vendor.charges) == (1, 1, 1)


def test_a_batch_keeps_the_default_that_it_first_resolved(fal):
    fal.configure(default_model="flux-dev")
    plan, _ = fal.run_batch(["a"], models=[fal.name])
    fal.client.rerun(plan.name, [{"prompt": "a"}])
    fal.configure(default_model="flux-schnell")
    plan = fal.batch(["a", "b"], models=[fal.name], dry_run=True)
    assert (plan.bought, plan.new, plan.samples[0].model) == (1, 1, f"{fal.name}/fal-ai/flux/dev")
    assert any(f"add -m {fal.name}/fal-ai/flux/schnell" in note for note in plan.notes)
    assert fal.batch(["a"], models=[f"{fal.name}/flux-schnell"], dry_run=True).bought == 0


def test_models_shows_only_what_is_known_and_searches_the_vendor(fal):
    fal.configure(prices={"acme/mystery": "0.10 USD"})
    every = {model.name: model for model in fal.client.models()}
    mystery = every[f"{fal.name}/acme/mystery"]
    assert (mystery.facts, mystery.supports, mystery.sizes) == ("none", [], "unknown")
    assert "openrouter/openai/gpt-image-2.6-flare" in every["openai/gpt-image-2.6-flare"].safe_routes
    assert all(every[route].survives_crash for model in every.values() for route in model.safe_routes)

    (read,) = objects(fal.cli("models", fal.model, "--json"))
    assert (read["facts"], read["estimated"], read["params"]) == (
        "vendor",
        True,
        ["level", "mask_image_url", "steps"],
    )
    assert read["supports"] == ["text", "image", "seed"]
    found = fal.cli("models", fal.name, "--search", "edit").stdout
    assert fal.model in found and "\x1b" not in found
    overview = fal.cli("models")
    assert fal.model in overview.stdout and "bfl/" not in overview.stdout and "bfl" in overview.stderr
    with pytest.raises(NotFound, match="no model"):
        fal.client.model(f"{fal.name}/acme/nothing")
    with pytest.raises(BadInput, match=r"These do: .*replicate"):
        fal.client.search_models("bfl", "flux")
