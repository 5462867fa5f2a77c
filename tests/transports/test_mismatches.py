"""Ways in which several vendors differ from what one would assume."""

from base64 import b64decode

import httpx
import pytest

from paintonce.contrib_transports.aihubmix import AiHubMix
from paintonce.contrib_transports.bfl import Bfl
from paintonce.contrib_transports.dashscope import DashScope
from paintonce.contrib_transports.dmxapi import DmxApi
from paintonce.contrib_transports.fal import Fal
from paintonce.contrib_transports.gemini import Gemini
from paintonce.contrib_transports.openai import OpenAI
from paintonce.contrib_transports.openrouter import OpenRouter
from paintonce.contrib_transports.ppio import Ppio
from paintonce.contrib_transports.sdcpp import SdCpp
from paintonce.plugins.painting.providers.keys import Variables
from paintonce.plugins.painting.providers.providers import Provider
from paintonce.plugins.painting.providers.settings import BadVariable, ProviderSettings
from paintonce.plugins.transport import BadInput, BadKey, BadRequest, Done, InputImage, Order, Size
from tests.contracts import wired
from tests.simulators.aihubmix import AiHubMixSimulator
from tests.simulators.sdcpp import SdCppSimulator


def said(message, code=None):
    return {"error": {"code": code, "message": message}}


@pytest.mark.parametrize(
    ("transport", "body", "kind"),
    [
        (Bfl, {"detail": "flux-3.1-image is not available in your region"}, BadRequest),
        (Bfl, {"detail": "Your API key does not have access to this model"}, BadRequest),
        (Bfl, {"detail": "Not authenticated - Invalid Authentication"}, BadKey),
        (Bfl, {"detail": "Forbidden"}, BadKey),
        (Ppio, {"reason": "API_NOT_ALLOWED", "message": "not allowed"}, BadRequest),
        (Ppio, {"reason": "INVALID_API_KEY", "message": "invalid api-key"}, BadKey),
        (Ppio, {"reason": "NEED_REAL_NAME_VERIFY", "message": "verify first"}, BadKey),
        (DashScope, {"code": "Model.AccessDenied", "message": "Denied."}, BadRequest),
        (DashScope, {"code": "Workspace.AccessDenied", "message": "Denied."}, BadKey),
        (OpenAI, said("Your organization must be verified to use the model `x`."), BadRequest),
        (OpenAI, said("No access to gpt-image-2.6-flare."), BadRequest),
        (OpenAI, said("Country, region, or territory not supported"), BadKey),
        (OpenAI, said("The API key is invalid for any model."), BadKey),
        (OpenRouter, said("This model is not available in your region."), BadRequest),
        (DmxApi, said("该令牌无权访问模型 x"), BadRequest),
        (Gemini, said("You do not have permission to access models/x."), BadRequest),
    ],
)
def test_a_403_about_one_model_is_no_bad_key(transport, body, kind):
    assert type(transport(None).error(httpx.Response(403, json=body))) is kind


def provider(transport):
    name = transport.__name__.lower()
    return Provider(name, ProviderSettings(), name, transport, fetched=None)


@pytest.mark.parametrize(
    ("variables", "host"),
    [
        ({"HTTP_BASE_URL": "https://dashscope-intl.aliyuncs.com/api/v1"}, "dashscope-intl"),
        ({"BASE_URL": "https://dashscope-us.aliyuncs.com", "HTTP_BASE_URL": "https://a.b"}, "dashscope-us"),
        ({"BASE_URL": "", "REGION": "cn-hongkong"}, "cn-hongkong.dashscope"),
        ({"REGION": "ap-southeast-1"}, "dashscope-intl"),
        ({"WORKSPACE": "ws-1"}, "ws-1.cn-beijing.maas"),
        ({"WORKSPACE": "ws-1", "REGION": "eu-central-1"}, "ws-1.eu-central-1.maas"),
        ({"REGION": " "}, "dashscope"),
    ],
)
def test_dashscopes_region_is_read_as_its_client_reads_it(variables, host):
    dashscope = provider(DashScope)
    read = Variables.read(dashscope, {f"DASHSCOPE_{name}": value for name, value in variables.items()})
    assert read.base_url(dashscope) == f"https://{host}.aliyuncs.com"
    # So it is kept across a crash.
    assert Variables.read(dashscope, {read.url_source: read.url}).url == read.url


@pytest.mark.parametrize(
    ("name", "value"),
    [("DASHSCOPE_WORKSPACE", "a.example/"), ("DASHSCOPE_HTTP_BASE_URL", "https://a.example?api-version=1")],
)
def test_a_bad_address_is_refused_by_its_variables_name(name, value):
    with pytest.raises(BadVariable, match=name):
        Variables.read(provider(DashScope), {name: value}).base_url(provider(DashScope))


def test_fals_key_may_come_in_two_parts():
    keys = Variables.read(provider(Fal), {"FAL_KEY_ID": "id", "FAL_KEY_SECRET": "secret"}).keys
    assert keys == Variables.read(provider(Fal), keys).keys == {"FAL_KEY_SECRET": "id:secret"}


@pytest.mark.parametrize(
    ("model", "given", "sent"),
    [
        ("loaded", (768, 512), (768, 512)),
        ("loaded", (500, 750), (496, 752)),
        ("loaded-edit", (4032, 3024), (2368, 1776)),
        ("loaded", (20, 10), (128, 64)),
        ("loaded", (9000, 30), (4096, 64)),
        ("sdapi", (600, 400), (600, 400)),
    ],
)
async def test_sdcpp_is_told_the_shape_of_the_input(model, given, sent):
    async with wired(SdCpp, SdCppSimulator()) as wire:
        images = (InputImage("image/png", Size(*given)),)
        await wire.submit(wire.order(model, images=images))
        await wire.submit(wire.order(model, images=images, size=Size(64, 128)))
    assert [(call.json["width"], call.json["height"]) for call in wire.vendor.calls] == [sent, (64, 128)]


@pytest.mark.parametrize(
    ("model", "asked", "options"),
    [
        ("gemini-3.1-flash-image", {"seed": 7}, {}),
        ("gemini-3.1-flash-image", {"params": {"extra": {"imageSize": "4K"}}}, {}),
        ("gemini-3-pro-image", {"params": {"temperature": 0.5}}, {}),
        ("gemini-3-pro-image", {}, {"direct": True}),
    ],
)
async def test_what_aihubmix_cannot_take_as_a_task_goes_direct(model, asked, options):
    async with wired(AiHubMix, AiHubMixSimulator(), **options) as wire:
        done = await wire.submit(wire.order(model, **asked))
    [sale] = wire.vendor.sales.values()
    assert b64decode(done.pictures[0].source) == wire.vendor.image(sale)
    assert wire.sent.path.endswith(":generateContent")


async def test_no_seed_of_our_own_costs_an_aihubmix_order_its_task_or_has_it_refused():
    async with wired(AiHubMix, AiHubMixSimulator()) as wire:
        orders = [wire.order(model) for model in ("gemini-3-pro-image", "qwen-image-2.0", "flux-2-pro")]
        assert list(map(wire.transport.wants_seed, orders)) == [False, True, True]
        wire.account.options = {"direct": True}
        assert list(map(wire.transport.wants_seed, orders)) == [True, False, True]
        assert isinstance(await wire.submit(wire.order("doubao-seedream-4-5")), Done)
        with pytest.raises(BadInput, match="no seed"):
            await wire.submit(wire.order("qwen-image-2.0", seed=7))


@pytest.mark.parametrize(
    ("model", "asked", "tokens"),
    [
        ("gemini-nano-banana-3", 0, 65536),
        ("gemini-nano-banana-2.1", 0, 32768),
        ("gemini-3.1-flash-lite-image", 0, 4096),
        ("gemini-3.1-flash-lite-image", 9000, 4096),
    ],
)
def test_geminis_worst_case_is_each_models_own_output_limit(model, asked, tokens):
    order = Order(model=Gemini.models[model], prompt="", params={"maxOutputTokens": asked})
    assert Gemini(None).quote(order).worst.amount * 10**6 == tokens * 30
