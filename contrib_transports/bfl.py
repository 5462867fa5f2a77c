"""Black Forest Labs. A result's link lasts ten minutes, and a lost reply to a submit cannot be traced."""

import re
from decimal import Decimal
from typing import Any
from urllib.parse import quote

import httpx
from msgspec.structs import replace

from paintonce.contrib_transports.formats import fastapi, flat, flux, megapixels
from paintonce.contrib_transports.formats.common import assumed
from paintonce.plugins.transport import (
    BadInput,
    BadRequest,
    Done,
    Failed,
    Model,
    Money,
    Order,
    Quote,
    Running,
    Task,
    Transport,
    read_json,
    read_models,
)

_CLUSTER = re.compile(r"https://api\.([a-z0-9-]+\.)*bfl\.ai(/|$)")


class Bfl(Transport):
    base_url = "https://api.bfl.ai"
    key_env = ("BFL_API_KEY",)
    hosts = ("api.*.bfl.ai",)  # not the delivery hosts, which must not see the key
    models = read_models(__file__)
    default_model = "flux-2-pro"
    url_suffix = "/v1(/.*)?"
    key_headers = {"x-key": "{key}"}
    explain = staticmethod(fastapi.explain)
    # Each model is a route of its own, which an account or a region may lack.
    phrases = {
        r"(?i)^403 (?!.*(authenticat|key|account|credit)).*(flux|access|permi|region|allow|availab)": BadRequest
    }
    reserved = flux.RESERVED
    concurrency = 24
    result_lifetime = 600

    def submit(self, order: Order) -> httpx.Request:
        return self.request("POST", f"/v1/{quote(order.model.name)}", json=flux.body(order))

    def read_submit(self, response: httpx.Response, order: Order) -> Task:
        reply = read_json(response)
        return Task(reply["id"], flat.given(polling_url=reply.get("polling_url")), _cost(reply))

    async def poll(self, task: Task, order: Order) -> Running | Done | Failed:
        # Only the cluster in `polling_url` knows the task. A gateway may pass that URL on unchanged,
        # and is then asked itself.
        url, base = task.data.get("polling_url", ""), self.endpoint.base_url
        if url.startswith(base + "/") or (_CLUSTER.match(base) and _CLUSTER.match(url)):
            response = await self.send("GET", url)
        else:
            response = await self.send("GET", "/v1/get_result", params={"id": task.id})
        state = flux.read_poll(self, response)
        if isinstance(state, Done | Failed):
            return replace(state, cost=_cost(read_json(response)) or task.cost)
        return state

    def check(self, order: Order) -> None:
        flat.check_choices(order)
        if order.aspect and (limit := order.model.max_ratio):
            short, long = sorted(map(float, order.aspect.split(":")))
            if long > short * limit:
                raise BadInput(
                    f"{order.model.name} cannot paint at {order.aspect}.",
                    f"Keep the long side within {limit:.2f} times the short one.",
                )

    def quote(self, order: Order) -> Quote:
        return megapixels.quote(order) or super().quote(order)

    @classmethod
    def unlisted(cls, name: str) -> Model:
        return assumed(
            name,
            max_count=1,
            negative=False,
            aspects=("any",),
            images=(0, 8),
            wire={"image_list": "images"} if name.startswith("flux-3") else {},
        )


def _cost(reply: Any) -> Money | None:
    credits = reply.get("cost")
    return Money(Decimal(str(credits)) / 100, "USD") if isinstance(credits, int | float) else None
