"""Reading schemas into facts, and the built-in lists against LiteLLM's table."""

import datetime

import pytest

from paintonce.contrib_transports.fal import Fal
from paintonce.contrib_transports.formats import fal_catalog, openrouter_catalog, replicate_catalog
from paintonce.contrib_transports.formats.inputs import build
from paintonce.contrib_transports.openrouter import OpenRouter
from paintonce.contrib_transports.replicate import Replicate
from paintonce.plugins.transport import BadInput, Money, Order, Quote, Size
from paintonce.testing.faults import Refuse, Reply
from tests.contracts import input_image, wired
from tests.simulators.fal import openapi
from tests.simulators.replicate import FILE, ReplicateSimulator
from tools import check_models

TEXT, WHOLE = {"type": "string"}, {"type": "integer"}
PHOTO = (input_image(),)


def at_fal(required=(), output="images", **inputs):
    schema = {"properties": {"prompt": TEXT, **inputs}, "required": required}
    return fal_catalog.from_openapi("a/b", openapi("a/b", schema, output))


def at_replicate(inputs, output=FILE, example=None, **named):
    schemas = {"Input": {"properties": inputs}, "Output": output, **named}
    version = {"id": "1", "openapi_schema": {"components": {"schemas": schemas}}}
    return replicate_catalog.from_entry(
        "a/b", {"latest_version": version, "default_example": {"output": example}}
    )


@pytest.mark.parametrize(
    ("inputs", "required", "images", "fields"),
    [
        ({"image_url": TEXT}, ["image_url"], (1, 1), ["image_url"]),
        (
            {"input_image_urls": {"type": "array", "items": TEXT, "description": "Up to 3 image inputs"}},
            [],
            (0, 3),
            ["input_image_urls"],
        ),
        (
            {"image_url": TEXT, "image_urls": {"type": "array", "items": TEXT}},
            ["image_url"],
            (1, 1),
            ["image_url"],
        ),
        ({"image_url": TEXT, "input_image_url": TEXT}, [], (0, 0), None),
        ({"image_url": {**TEXT, "description": "To use as a style reference"}}, [], (0, 0), None),
        ({"control_image_url": TEXT, "reference_image_url": TEXT}, [], (0, 0), None),
    ],
)
def test_the_photo_goes_only_where_that_is_beyond_doubt(inputs, required, images, fields):
    model = at_fal(required, **inputs)
    assert (model.images, model.wire.get("image_fields")) == (images, fields)


@pytest.mark.parametrize(
    ("inputs", "asked", "sent"),
    [
        (
            {"image_size": {**TEXT, "enum": ["auto", "64x32"]}},
            {"size": Size(64, 32)},
            {"image_size": "64x32"},
        ),
        (
            {"image_size": {**TEXT, "enum": ["square", "square_hd"]}},
            {"aspect": "1:1"},
            {"image_size": "square_hd"},
        ),
        (
            {"n_prompt": TEXT, "num_samples": WHOLE},
            {"negative": "x", "n": 2},
            {"n_prompt": "x", "num_samples": 2},
        ),
        ({"random_seed": WHOLE}, {"token": "00000010"}, {"random_seed": 8}),
        ({"seed": {**WHOLE, "maximum": 100}}, {"token": "ffffffff"}, {}),
    ],
)
def test_options_go_under_the_models_own_names(inputs, asked, sent):
    order = Order(model=at_fal(**inputs), prompt="a", **asked)
    assert build(order, {"count_field": "num_images"}) == {"prompt": "a", **sent}


@pytest.mark.parametrize(
    ("transport", "model", "asked", "words"),
    [
        (Fal, at_fal(output="video"), {}, "returns no image"),
        (Fal, at_fal(output="video image"), {}, "makes video"),
        (Fal, at_fal(["loras"], loras={"type": "array"}), {}, "Add -p loras=VALUE"),
        (Fal, at_fal(["mask_url"], image_url=TEXT, mask_url=TEXT), {"images": PHOTO}, "Add --mask"),
        (
            Replicate,
            at_replicate({"prompt": TEXT}, example="https://a.example/b.mp4"),
            {},
            "returns no image",
        ),
        (Replicate, at_replicate({"prompt": TEXT}, {"type": "array", "items": TEXT}), {}, "returns no image"),
        (Replicate, at_replicate({"image": FILE}), {"images": PHOTO}, "wire.prompt_field"),
        (
            Replicate,
            at_replicate({"prompt": TEXT, "image": FILE}),
            {"images": PHOTO, "params": {"image": "x"}},
            "not both",
        ),
        (
            Replicate,
            at_replicate(
                {"prompt": TEXT, "mask": FILE, "image": {**FILE, "description": "An image for inpainting."}}
            ),
            {"images": PHOTO},
            "only for inpainting",
        ),
        (
            Replicate,
            at_replicate(
                {"prompt": TEXT, "image": {**FILE, "description": "If given, width and height are ignored."}}
            ),
            {"images": PHOTO, "size": Size(64, 64)},
            "keeps the aspect",
        ),
    ],
)
def test_what_would_be_paid_for_in_vain_is_refused(transport, model, asked, words):
    with pytest.raises(BadInput, match=words):
        transport(None).check(Order(model=model, prompt="a", **asked))


@pytest.mark.parametrize(
    ("inputs", "output", "example", "is_refused"),
    [
        ({}, FILE, "Words, though its schema says a file.", True),
        ({}, {"type": "object"}, {"answer": "Yes", "score": 0.5}, True),
        ({}, {"type": "array", "items": {"type": "number"}}, None, True),
        ({}, {"type": "object"}, {"a": "https://a.example/b.wav", "b": "https://a.example/b.png"}, True),
        ({"duration": WHOLE}, FILE, None, True),
        ({}, {"type": "object"}, {"log": "https://a.example/b.txt", "b": "https://a.example/b.png"}, False),
        ({}, FILE, "https://a.example/files/1234?expires=1.5", False),
        ({}, TEXT, "data:image/png;base64,AAAA", False),
        ({}, FILE, None, False),
    ],
)
def test_a_replicate_model_is_known_by_its_example_or_else_its_schema(inputs, output, example, is_refused):
    assert ("unusable" in at_replicate({"prompt": TEXT, **inputs}, output, example).wire) == is_refused


async def test_a_pinned_version_is_judged_by_its_models_example():
    async with wired(Replicate, ReplicateSimulator()) as wire:
        wire.vendor.inject("other", Refuse(Reply({"default_example": {"output": "https://a.example/b.mp4"}})))
        assert (await wire.transport.read_model(f"a/b:{'1' * 64}")).wire["unusable"] == "returns no image"


def test_a_size_that_an_aspect_may_override_is_not_offered():
    ratio = {**TEXT, "enum": ["1:1", "match_input_image"], "default": "1:1"}
    model = at_replicate({"prompt": TEXT, "width": WHOLE, "height": WHOLE, "aspect_ratio": ratio})
    assert (model.sides, model.aspects) == (None, ("1:1",))


def test_a_schema_that_refers_to_itself_is_not_followed_for_ever():
    loop = {"$ref": "#/components/schemas/Loop"}
    with pytest.raises(ValueError, match="refers to itself"):
        at_replicate({"prompt": loop}, Loop=loop)


async def test_openrouter_states_what_each_model_takes():
    supported = {
        "aspect_ratio": {"type": "enum", "values": ["auto", "16:9"]},
        "resolution": {"type": "enum", "values": ["1K", "2K"]},
        "input_references": {"type": "range", "min": 0, "max": 3},
        "seed": {"type": "boolean"},
    }
    pricing = [{"billable": "output_image", "unit": "image", "cost_usd": 0.04}]

    class Answering(OpenRouter):
        async def call(self, method, path):
            listed = {"data": [{"id": "a/new", "name": "New", "supported_parameters": supported}]}
            return {"endpoints": [{"pricing": pricing}]} if path.endswith("/endpoints") else listed

    transport = Answering(None)
    model = await transport.read_model("a/new")
    assert (model.aspects, model.images, model.max_count, model.sides) == (("16:9",), (0, 3), 1, None)
    assert model.max_seed and transport.quote(Order(model=model, prompt="a")) == Quote(
        Money.parse("0.04 USD")
    )
    for params in ({"quality": "low"}, {"resolution": "4K"}):
        with pytest.raises(BadInput, match="has no"):
            transport.check(Order(model=model, prompt="a", params=params))
    assert await transport.read_model("a/old") is None
    assert [each.name for each in await openrouter_catalog.search(transport, "NEW")] == ["a/new"]


def test_gpt_image_at_fal_is_priced_at_fals_default_quality():
    def quote(version):
        model = Fal.models[f"openai/gpt-image-{version}/flare/text-to-image"]
        return Fal(None).quote(Order(model=model, prompt="a", size=Size(1024, 1024)))

    assert round(float(quote("2.5").worst.amount), 3) == 0.053
    assert quote("2.6").expected and not quote("2.6").worst


def test_check_models_reports_a_price_or_a_date_that_differs():
    today = datetime.date(2027, 1, 1)
    assert check_models.check({}, today)[0] == []
    table = {"fal_ai/fal-ai/flux/dev": {"output_cost_per_image": 0.5, "deprecation_date": "2030-01-01"}}
    retires, price = check_models.check(table, today)[0]
    assert "2030-01-01" in retires and "0.025 here, and 0.5" in price
