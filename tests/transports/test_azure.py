from types import SimpleNamespace

import httpx
import pytest

from paintonce.contrib_transports.aihubmix import AiHubMix
from paintonce.contrib_transports.dmxapi import DmxApi
from paintonce.contrib_transports.openai import OpenAI
from paintonce.plugins.transport import BadInput, Blocked, Busy, Order
from tests.contracts import input_image, wired
from tests.simulators.openai import AzureSimulator

HOST, VERSION = "https://mine.openai.azure.com", "?api-version=2025-04-01-preview"
PICS = f"{HOST}/openai/deployments/pics"


def at(url):
    return OpenAI(SimpleNamespace(base_url=OpenAI.normalize(url)))


@pytest.mark.parametrize(
    ("given", "sent_to"),
    [
        (f"{PICS}/images/generations{VERSION}", f"{PICS}/images/generations{VERSION}"),
        (f"{PICS}/images/edits?api-version=2024-02-01", f"{PICS}/images/generations?api-version=2024-02-01"),
        (f"{PICS}/", f"{PICS}/images/generations{VERSION}"),
        (f"{HOST}/openai/v1?api-version=preview", f"{HOST}/openai/v1/images/generations?api-version=preview"),
        *(
            (HOST + path, f"{HOST}/openai/v1/images/generations")
            for path in ("", "/", "/openai", "/openai/v1/", "/openai/v1/images/edits", "/api/projects/shop")
        ),
        (
            "https://a.cognitiveservices.azure.com/",
            "https://a.cognitiveservices.azure.com/openai/v1/images/generations",
        ),
    ],
)
def test_each_url_of_the_portal_works(given, sent_to):
    transport = at(given)
    assert transport.request("POST", "/images/generations").url == sent_to
    assert OpenAI.normalize(transport.endpoint.base_url) == transport.endpoint.base_url
    assert (transport.credentials("k"), transport.economy()) == ({"api-key": "k"}, None)


def test_other_hosts_and_entra_tokens_keep_the_bearer_header():
    assert at(HOST).credentials("eyJa.b.c") == {"Authorization": "Bearer eyJa.b.c"}
    assert at("https://openai.azure.com.example/v1").credentials("k") == {"Authorization": "Bearer k"}
    assert at("https://relay.example/openai/v1").credentials("k") == {
        "Authorization": "Bearer k",
        "api-key": "k",
    }


async def test_an_edit_goes_to_the_same_deployment():
    async with wired(OpenAI, AzureSimulator()) as wire:
        await wire.submit(wire.order(images=(input_image(),)))
    assert wire.sent.path == f"/openai/deployments/pics/images/edits{VERSION}"


def test_a_deployment_with_a_models_name_paints_as_no_other():
    transport = at(f"{HOST}/openai/deployments/gpt-image-2.5-flare{VERSION}")
    assert (transport.usual_model(), at(PICS).usual_model()) == ("gpt-image-2.5-flare", OpenAI.default_model)
    with pytest.raises(BadInput, match=r"deployment gpt-image-2\.5-flare"):
        transport.check(Order(model=OpenAI.models[OpenAI.default_model], prompt="x"))


@pytest.mark.parametrize("transport", [OpenAI, AiHubMix, DmxApi])
@pytest.mark.parametrize(
    ("status", "error", "kind"),
    [
        (400, {"code": "content_filter"}, Blocked),
        (500, {"code": "contentFilter"}, Blocked),
        (400, {"code": "BadRequest", "innererror": {"code": "ResponsibleAIPolicyViolation"}}, Blocked),
        (400, {"code": None, "inner_error": {"code": "ResponsibleAIPolicyViolation"}}, Blocked),
        (503, {"code": "EngineOverloaded"}, Busy),
    ],
)
def test_azures_codes_count_behind_any_relay(transport, status, error, kind):
    response = httpx.Response(status, json={"error": error | {"message": "No."}})
    assert type(transport(None).error(response)) is kind


def test_the_wait_is_read_from_the_words():
    body = {"error": {"code": "429", "message": "Over the limit. Please retry after 6 seconds."}}
    assert OpenAI(None).error(httpx.Response(429, json=body)).retry_after == 6
