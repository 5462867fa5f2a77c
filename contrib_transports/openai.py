"""OpenAI's Images API, and any gateway that copies it."""

import httpx

from paintonce.contrib_transports.formats import openai
from paintonce.contrib_transports.formats.common import assumed
from paintonce.contrib_transports.openai_batches import OpenAIBatches
from paintonce.plugins.transport import (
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


class OpenAI(Transport):
    base_url = "https://api.openai.com/v1"
    base_url_env = "OPENAI_BASE_URL"
    key_env = ("OPENAI_API_KEY",)
    models = read_models(__file__)
    default_model = "gpt-image-2.6-flare"
    explain = staticmethod(openai.explain)
    # LiteLLM puts the HTTP status in place of OpenAI's code, and keeps only the words.
    phrases = {
        r"^\d+ 429: .*OpenAIException - You exceeded your current quota": NoCredit,
        r"^\d+ 400: .*rejected by the safety system": Blocked,
    }
    retry_phrase = r"try again in (\d+(?:\.\d+)?)s"
    reserved = openai.RESERVED
    codes = openai.CODES
    # A crash loses every reply in flight, and small accounts get only five images a minute.
    concurrency = 4
    result_lifetime = 3600  # of a link, in the DALL-E dialect

    @classmethod
    def unlisted(cls, name: str) -> Model:
        return assumed(name, task=False, mask="alpha")

    @classmethod
    def normalize(cls, base_url: str) -> str:
        return openai.normalize(base_url, "/v1")

    def quote(self, order: Order) -> Quote:
        return openai.quote(order, order.params) if openai.is_metered(order) else super().quote(order)

    def submit(self, order: Order) -> httpx.Request:
        return openai.build(self.request, order, openai.fields(order))

    def read_submit(self, response: httpx.Response, order: Order) -> Done | Failed:
        return openai.read(read_json(response), order)

    def economy(self) -> Economy | None:
        return OpenAIBatches(self)

    def error(self, response: httpx.Response) -> VendorError:
        error = super().error(response)
        # A count above the account's limit per minute never passes, however long we wait.
        hopeless = response.headers.get("x-should-retry") == "false" or "Request too large" in str(error)
        return BadRequest(str(error)) if hopeless and isinstance(error, Busy) else error
