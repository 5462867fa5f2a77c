"""Google's Gemini API. One blocking call makes the image, so a crash in the middle of it can cost one."""

import re
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import httpx
from msgspec.structs import replace

from paintonce.contrib_transports.formats import flat, gemini
from paintonce.contrib_transports.gemini_batches import GeminiBatches
from paintonce.plugins.transport import (
    BadKey,
    Busy,
    Done,
    Economy,
    Failed,
    Model,
    Money,
    NoCredit,
    Order,
    Transport,
    VendorError,
    read_json,
    read_models,
)


class Gemini(Transport):
    base_url = "https://generativelanguage.googleapis.com/v1beta"
    base_url_env = "GOOGLE_GEMINI_BASE_URL"
    key_env = ("GEMINI_API_KEY", "GOOGLE_API_KEY")
    preferred_key_env = "GOOGLE_API_KEY"
    models = read_models(__file__)
    default_model = "gemini-nano-banana-2.1"
    key_headers = {"x-goog-api-key": "{key}"}
    phrases = {
        r"^429 .*(limit: 0\b|credits are depleted|spending cap|PerDay)": NoCredit,
        # Google sheds load before it starts work. Other 503s, such as an expired deadline, come after.
        r"^\d+ UNAVAILABLE: .*(overloaded|high demand)": Busy,
    }
    quote = staticmethod(gemini.quote)
    check = staticmethod(flat.check_choices)
    reserved = gemini.RESERVED
    codes = {
        "API_KEY_INVALID": BadKey,  # which comes as a 400
        "FAILED_PRECONDITION": BadKey,  # the project's region or billing set-up
        "INTERNAL": Busy,  # Google documents that a 500 is not billed
    }
    concurrency = 8

    def submit(self, order: Order) -> httpx.Request:
        name = quote(order.model.name.removeprefix("models/"))
        return self.request("POST", f"/models/{name}:generateContent", json=gemini.body(order))

    def read_submit(self, response: httpx.Response, order: Order) -> Done | Failed:
        reply = read_json(response)
        outcome = gemini.read(reply)
        with suppress(LookupError, TypeError, AttributeError):
            return replace(outcome, cost=_used(order, reply["usageMetadata"], outcome))
        return outcome

    @classmethod
    def unlisted(cls, name: str) -> Model:
        return Model(
            name=name, listed=False, task=False, aspects=("any",), max_seed=2**31 - 1, images=(0, 14)
        )

    @classmethod
    def normalize(cls, base_url: str) -> str:
        url = re.sub(r"/models(/.*)?$", "", base_url.rstrip("/"))
        return url if re.search(r"/v1(beta|alpha)?$", url) else f"{url}/v1beta"

    def economy(self) -> Economy | None:
        return GeminiBatches(self)

    def explain(self, body: Any) -> tuple[str, str]:
        error = body["error"]
        details = error.get("details") or ()
        bad_key = any(detail.get("reason") == "API_KEY_INVALID" for detail in details)
        # Only the quota's id tells a daily limit from one that lifts within a minute.
        quotas = [v["quotaId"] for detail in details for v in detail.get("violations", ()) if "quotaId" in v]
        message = f"{error['message']} ({', '.join(quotas)})" if quotas else error["message"]
        return "API_KEY_INVALID" if bad_key else error.get("status", ""), message

    def error(self, response: httpx.Response) -> VendorError:
        error = super().error(response)
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            delays = [d["retryDelay"] for d in read_json(response)["error"]["details"] if "retryDelay" in d]
            error.retry_after = float(delays[0].removesuffix("s"))
        return error


def _used(order: Order, usage: Any, outcome: Done | Failed) -> Money | None:
    details = usage.get("candidatesTokensDetails") or ()
    image = sum(detail.get("tokenCount", 0) for detail in details if detail.get("modality") == "IMAGE")
    prompt, output = usage.get("promptTokenCount", 0), usage.get("candidatesTokenCount", image)
    if isinstance(outcome, Failed) and not details and str(outcome.error).startswith("IMAGE_"):
        image = output  # a picture was drawn and then withheld
    text = output - image + usage.get("thoughtsTokenCount", 0)
    # Gateways that do not count tokens report zeros.
    counted = min(prompt, text, image) >= 0 and (image if isinstance(outcome, Done) else prompt)
    return gemini.price(order, input=prompt, text=text, image=image) if counted else None
