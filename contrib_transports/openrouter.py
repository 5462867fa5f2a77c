"""OpenRouter's image jobs: many makers' models as tasks, each with its real cost.

OpenRouter drops a parameter that the model lacks, and bills the picture all the same. So a model's `wire` names
those that it takes: `choices` with their values, and `params` for the rest.
"""

import re
from contextlib import suppress
from decimal import Decimal
from typing import Any

import httpx

from paintonce.contrib_transports.formats import flat, gemini, openai, openrouter_catalog
from paintonce.contrib_transports.formats.common import outcome, segment
from paintonce.plugins.transport import (
    BadInput,
    Blocked,
    Busy,
    Done,
    Failed,
    Listing,
    Lost,
    Model,
    Money,
    NoCredit,
    Order,
    Quote,
    Running,
    Task,
    TaskFailed,
    Transport,
    read_json,
    read_models,
)

_ROUTING_PARAMS = ("provider", "session_id", "user", "trace")
_MODEL_PARAMS = (
    *("resolution", "quality", "background", "output_format", "output_compression"),
    *("frame_count", "frame_duration_ms", "markup"),
)
_MODERATED = re.compile("moderat|safety|content.policy|prohibited|flagged", re.IGNORECASE)


class OpenRouter(Transport):
    base_url = "https://openrouter.ai/api/v1"
    key_env = ("OPENROUTER_API_KEY",)
    hosts = ("eu.openrouter.ai", "us.openrouter.ai")  # not the storage hosts, whose links need no key
    models = read_models(__file__)
    default_model = "google/gemini-nano-banana-2.1"
    reserved = openai.RESERVED | {"input_references", "response_format"}
    phrases = {"^403 .*(Key|Budget) limit exceeded": NoCredit, "^403 .*Request blocked": Blocked}
    codes = {
        "openrouter_in_flight_budget": Busy,  # a 402 that passes when earlier jobs have settled
        "openrouter_credits": NoCredit,
        "openrouter_key_limit": NoCredit,
        "content_policy_violation": Blocked,
        "refusal": Blocked,
    }
    result_lifetime = 3600  # only the most is documented, which is 24 hours

    @classmethod
    def unlisted(cls, name: str) -> Model:
        return Model(name=name, listed=False)

    async def read_model(self, name: str) -> Model | None:
        return await openrouter_catalog.read_model(self, name)

    async def search(self, text: str) -> list[Listing]:
        return await openrouter_catalog.search(self, text)

    @classmethod
    def normalize(cls, base_url: str) -> str:
        url = openai.normalize(base_url.rstrip("/").removesuffix("/jobs"), "/api/v1")
        return f"{url}/v1" if httpx.URL(url).path == "/api" else url

    def check(self, order: Order) -> None:
        flat.check_choices(order)
        wire = order.model.wire
        stated = wire.keys() & {"choices", "params"}
        own = (*wire.get("choices", ()), *wire.get("params", ())) if stated else _MODEL_PARAMS
        if unknown := order.params.keys() - {*own, *_ROUTING_PARAMS}:
            raise BadInput(
                f"{order.model.name} has no parameter {min(unknown)!r} at OpenRouter, which would ignore it.",
                f"It takes: {', '.join((*own, *_ROUTING_PARAMS))}. A maker's own go in provider.options.",
            )
        if not isinstance(order.params.get("provider", {}), dict):
            raise BadInput("`provider` must be a table.", """Write -p 'provider={"only": ["openai"]}'.""")

    def quote(self, order: Order) -> Quote:
        if "grid" in order.model.wire and openai.is_metered(order):
            return openai.quote(order, order.params)
        return gemini.quote(order) if "usd_per_million" in order.model.wire else super().quote(order)

    def submit(self, order: Order) -> httpx.Request:
        images = [{"type": "image_url", "image_url": {"url": image.data_uri()}} for image in order.images]
        body = openai.fields(order) | flat.given(input_references=images or None)
        if "resolution" in body:
            body["resolution"] = str(body["resolution"])  # `-p resolution=512` comes as a number
        # OpenRouter does not say whether trying a second provider can bill twice.
        body["provider"] = {"allow_fallbacks": False} | body.get("provider", {})
        return self.request("POST", "/images/jobs", json=body)

    def read_submit(self, response: httpx.Response, order: Order) -> Task:
        job = read_json(response)
        return Task(job["id"], flat.given(polling_url=job.get("polling_url")))

    async def poll(self, task: Task, order: Order) -> Running | Done | Failed:
        response = await self.send("GET", self._polling_url(task))
        if response.status_code == 404:
            return Failed(Lost(f"{self.error(response)} A job is kept for 24 hours at most."))
        if not response.is_success:
            raise self.error(response)
        job = read_json(response)
        status, cost = job["status"], _cost(job.get("usage"))
        if status == "completed" or (status == "failed" and job.get("urls")):
            return outcome(job.get("urls") or (), job, cost=cost)
        if status != "failed":
            return Running(detail="queued" if status == "pending" else "")
        words = str(job.get("error") or "The job failed.")
        error = Blocked(words) if _MODERATED.search(words) else TaskFailed(words)
        # A failed job is documented as free, but a cost that it reports stands.
        return Failed(error, "yes", cost) if cost and cost.amount else Failed(error, "no")

    def explain(self, body: Any) -> tuple[str, str]:
        """The code is only the HTTP status again. What tells errors apart is in `metadata`."""
        error = body["error"]
        about = error.get("metadata") or {}
        if reasons := about.get("reasons"):
            return "content_policy_violation", f"{error['message']} ({', '.join(reasons)})"
        return str(about.get("limit_source") or about.get("error_type") or ""), str(error["message"])

    def _polling_url(self, task: Task) -> str:
        """A job may live on a regional host. A relay may pass that URL on unchanged, and is then asked itself."""
        url, base = task.data.get("polling_url", ""), self.endpoint.base_url
        own = tuple(f"https://{host}/" for host in ("openrouter.ai", *self.hosts))
        if url.startswith(f"{base}/") or (base.startswith(own) and url.startswith(own)):
            return url
        return f"/images/jobs/{segment(task.id)}"


def _cost(usage: Any) -> Money | None:
    with suppress(LookupError, TypeError, ArithmeticError):
        amount = Decimal(str(usage["cost"]))
        # With the user's own key for the maker, `cost` is only OpenRouter's fee.
        if usage.get("is_byok"):
            amount += Decimal(str(usage["cost_details"]["upstream_inference_cost"]))
        if amount.is_finite() and amount >= 0:
            return Money(amount, "USD")
    return None
