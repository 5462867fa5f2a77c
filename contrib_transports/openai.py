"""OpenAI's Images API, Azure OpenAI, and any gateway that copies them."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlencode

import httpx

from paintonce.contrib_transports.formats import azure, openai
from paintonce.contrib_transports.formats.common import assumed
from paintonce.contrib_transports.openai_batches import OpenAIBatches
from paintonce.plugins.transport import (
    BadInput,
    BadRequest,
    Blocked,
    Busy,
    Done,
    Economy,
    Failed,
    Model,
    NoCredit,
    Order,
    Quote,
    Transport,
    VendorError,
    read_json,
    read_models,
)

# As in OpenAI's client, these choose who pays for a key that serves several. They are kept in the account's URL, as
# its fragment, so that queued work and economy batches stay with their project through a restart.
_PAYERS = {"OPENAI_ORG_ID": "OpenAI-Organization", "OPENAI_PROJECT_ID": "OpenAI-Project"}


class OpenAI(Transport):
    base_url = "https://api.openai.com/v1"
    base_url_env = ("OPENAI_BASE_URL", *_PAYERS)
    takes_api_version = True
    key_env = ("OPENAI_API_KEY",)
    models = read_models(__file__)
    default_model = "gpt-image-2.6-flare"
    explain = staticmethod(openai.explain)
    # LiteLLM puts the HTTP status in place of OpenAI's code, and keeps only the words.
    phrases = {
        r"^\d+ 429: .*OpenAIException - You exceeded your current quota": NoCredit,
        r"^\d+ 400: .*(safety system|ContentPolicyViolation|content management policy)": Blocked,
    }
    retry_phrase = r"(?:try again in|retry after) (\d+(?:\.\d+)?) ?s"
    reserved = openai.RESERVED
    codes = openai.CODES
    # A crash loses every reply in flight, and small accounts get only five images a minute.
    concurrency = 4
    result_lifetime = 3600  # of a link, in the DALL-E dialect

    @classmethod
    def unlisted(cls, name: str) -> Model:
        return assumed(name, task=False, mask="alpha")

    @classmethod
    def variable(cls, name: str, environ: Mapping[str, str]) -> str:
        value = super().variable(name, environ)
        if name not in cls.base_url_env or not value or "#OpenAI-" in value:
            return value
        url = value if name == "OPENAI_BASE_URL" else cls.base_url
        payers = {header: id for each, header in _PAYERS.items() if (id := environ.get(each, "").strip())}
        return f"{url}#{urlencode(payers, errors='replace')}" if payers and "?" not in url else url

    @classmethod
    def normalize(cls, base_url: str) -> str:
        url, mark, payers = base_url.partition("#")
        return azure.normalize(url) if azure.is_azure(url) else openai.normalize(url, "/v1") + mark + payers

    def request(self, method: str, path: str, **parts: Any) -> httpx.Request:
        request = super().request(method, path, **parts)
        if payers := self.endpoint.base_url.partition("#")[2]:
            named = (each.partition("=") for each in payers.split("&"))
            request.headers.update({header: id for header, _, id in named if header in _PAYERS.values()})
        return request

    def credentials(self, key: str) -> Mapping[str, str]:
        url = self.endpoint.base_url
        if azure.is_azure(url):
            return azure.auth(key)
        # A relay with Azure's paths may read either header.
        return {**self.auth(key), **azure.auth(key)} if "/openai/" in url else self.auth(key)

    def usual_model(self) -> str:
        # A deployment's name is the user's to choose, but the portal suggests its model's.
        return name if (name := self._deployment()).startswith("gpt-image") else self.default_model

    def check(self, order: Order) -> None:
        if (name := self._deployment()) in self.models and name != order.model.name:
            raise BadInput(
                f"The provider's URL is for the deployment {name}, which would paint in place of {order.model.name}.",
                "Name that model, or end base_url at /openai/v1, where the model's name chooses the deployment.",
            )

    def _deployment(self) -> str:
        url = self.endpoint.base_url
        return azure.deployment(url) if "?" in url else ""

    def quote(self, order: Order) -> Quote:
        return openai.quote(order, order.params) if openai.is_metered(order) else super().quote(order)

    def submit(self, order: Order) -> httpx.Request:
        return openai.build(self.request, order, openai.fields(order))

    def read_submit(self, response: httpx.Response, order: Order) -> Done | Failed:
        return openai.read(read_json(response), order)

    def economy(self) -> Economy | None:
        return None if azure.is_azure(self.endpoint.base_url) else OpenAIBatches(self)

    def error(self, response: httpx.Response) -> VendorError:
        error = super().error(response)
        # A count above the account's limit per minute never passes, however long we wait.
        hopeless = response.headers.get("x-should-retry") == "false" or "Request too large" in str(error)
        return BadRequest(str(error)) if hopeless and isinstance(error, Busy) else error
