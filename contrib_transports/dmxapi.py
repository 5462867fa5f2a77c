"""DMXAPI, a reseller that passes on several makers' formats. Only FLUX answers with a task."""

import re
from typing import Any
from urllib.parse import quote

import httpx

from paintonce.contrib_transports.formats import dashscope, flux, gemini, openai
from paintonce.contrib_transports.formats.common import ONE_IMAGE, assumed, by_prefix, outcome, route
from paintonce.plugins.transport import (
    BadRequest,
    Done,
    Failed,
    Model,
    NoCredit,
    Order,
    Running,
    Task,
    Transport,
    read_json,
    read_models,
)

_MARKDOWN_IMAGE = re.compile(r"!\[[^\]]*\]\((https?://\S+)\)")
_LIKELIEST: dict[str, dict[str, Any]] = {
    "flux-2": {"wire": {"route": "flux"}, "task": True, "images": (0, 8)} | ONE_IMAGE,
    "gemini": {"wire": {"route": "gemini"}, "sides": None, "aspects": ("any",)} | ONE_IMAGE,
    "doubao-seedream-4": {"wire": {"route": "seedream"}} | ONE_IMAGE,
    "doubao-seedream": {"wire": {"route": "responses"}} | ONE_IMAGE,
    "qwen-image-2.0": {"wire": {"route": "nested"}},
    **{prefix: {"wire": {"route": "messages"}} for prefix in ("qwen-image", "wan", "z-image")},
    "gpt-image": {"wire": {"route": "openai"}, "mask": "alpha"},
    "": {"wire": {"route": "openai"}, "mask": "unknown"},
}


class DmxApi(Transport):
    base_url = "https://www.dmxapi.cn"
    key_env = ("DMXAPI_API_KEY", "DMX_API_KEY", "DMXAPI_KEY")
    hosts = ("www.dmxapi.com", "ssvip.dmxapi.com")
    models = read_models(__file__)
    default_model = "wan2.7-image"
    former_default = "flux-2-pro"
    url_suffix = "/v1(/images/generations|/responses)?"
    # The FLUX and Gemini routes read the key where those makers do.
    key_headers = {"Authorization": "Bearer {key}", "x-key": "{key}", "x-goog-api-key": "{key}"}
    explain = staticmethod(openai.explain)
    # The second means no channel for the model. Any other 503 may be the proxy's, after the order went through.
    phrases = {"^403 .*(quota|额度)": NoCredit, "^503 .*(available channel|可用渠道)": BadRequest}
    reserved = (openai.RESERVED | dashscope.RESERVED | flux.RESERVED | gemini.RESERVED) - {"response_format"}
    codes = openai.CODES
    # On most routes, a crash loses every reply in flight.
    concurrency = 4
    result_lifetime = 600  # flux-2-pro; Alibaba's and Seedream's links last a day

    @classmethod
    def unlisted(cls, name: str) -> Model:
        return assumed(name, **{"task": False} | by_prefix(name, _LIKELIEST))

    def submit(self, order: Order) -> httpx.Request:
        name = quote(order.model.name)
        match way := route(self, order):
            case "flux":
                return self.request("POST", f"/flux/v1/{name}", json=flux.body(order))
            case "gemini":
                return self.request("POST", f"/v1beta/models/{name}:generateContent", json=gemini.body(order))
            case "seedream":
                return self.request("POST", "/v1/images/generations", json=openai.seedream_fields(order))
            case "responses":
                body = openai.seedream_fields(order)
                body["input"] = body.pop("prompt")
                return self.request("POST", "/v1/responses", json=body)
            case "messages" | "nested":
                body = dashscope.messages_body(order)
                if way == "nested":
                    body["input"]["parameters"] = body.pop("parameters")
                return self.request("POST", "/v1/responses", json=body)
        fields = openai.fields(order, order.model.wire.get("separator", "x"))
        return openai.build(self.request, order, fields, prefix="/v1", many="image")

    def read_submit(self, response: httpx.Response, order: Order) -> Task | Done | Failed:
        body = read_json(response)
        if links := _images(body):
            return outcome(links, body)
        if body.get("error"):
            return openai.failure(body, order)
        match route(self, order):
            case "flux":
                # `polling_url` is BFL's, where our key must not go, and `cost` is not DMXAPI's price.
                return Task(body["id"])
            case "gemini":
                return gemini.read(body)
        upstream = (body.get("extra") or {}).get("output") or {}
        if upstream.get("task_status", "SUCCEEDED") != "SUCCEEDED":
            return openai.failure(
                {"message": f"The upstream task is {upstream['task_status']}."} | upstream, order
            )
        return outcome((), upstream or body["output" if "output" in body else "data"])

    async def poll(self, task: Task, order: Order) -> Running | Done | Failed:
        return flux.read_poll(self, await self.send("GET", "/flux/v1/get_result", params={"id": task.id}))


def _images(body: Any) -> list[str]:
    """Each model puts its images somewhere else, and some in two places. The fullest place is taken."""
    output = body.get("output") or []
    places = [
        openai.sources(body.get("data")),
        dashscope.sources((body.get("extra") or {}).get("output") or {}),
        dashscope.sources(output) if isinstance(output, dict) else _in_messages(output),
    ]
    return max(([source for source in place if source] for place in places), key=len)


def _in_messages(messages: list[Any]) -> list[str | None]:
    links: list[str | None] = []
    for part in (part for message in messages for part in message.get("content") or ()):
        text = part.get("text") or ""
        links += [text] if part.get("type") == "image" else _MARKDOWN_IMAGE.findall(text)
    return links
