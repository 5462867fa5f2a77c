"""Alibaba Cloud Model Studio (DashScope)."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import httpx

from paintonce.contrib_transports.formats import dashscope
from paintonce.contrib_transports.formats.common import assumed, by_prefix, outcome, route, segment
from paintonce.contrib_transports.formats.flat import given
from paintonce.plugins.transport import (
    BadInput,
    BadKey,
    BadRequest,
    Blocked,
    Busy,
    Done,
    Failed,
    Lost,
    Model,
    NoCredit,
    Order,
    Quote,
    Running,
    Task,
    TaskFailed,
    Transport,
    VendorError,
    read_json,
    read_models,
)

_MAX_NEGATIVE = 500
_ROUTES = {
    "text": "text2image/image-synthesis",
    "images": "image2image/image-synthesis",
    "edit": "image2image/image-synthesis",
    "messages": "image-generation/generation",
    "direct": "multimodal-generation/generation",
}
_TEXT = {"wire": {"route": "text"}, "images": (0, 0)}
_DIRECT = {"wire": {"route": "direct"}, "task": False}
_LIKELIEST: dict[str, dict[str, Any]] = {
    "wan2.5-i2i": {"wire": {"route": "images"}},
    **dict.fromkeys(("wanx", "wan2.1", "wan2.2", "wan2.5", "qwen-image-plus", "flux", "stable"), _TEXT),
    **dict.fromkeys(("qwen-image-2.0", "qwen-image-edit", "qwen-image-max", "z-image"), _DIRECT),
    "": {"wire": {"route": "messages"}},
}
_OUTSIDE_BEIJING = re.compile(
    r"//(dashscope-\w+|[\w-]+\.dashscope|[\w-]+\.(?!cn-beijing)[\w-]+\.maas)\.aliyuncs"
)
# As in DashScope's own client, the other regions share the international host.
_SHARED_HOSTS = {"cn-beijing": "dashscope", "cn-hongkong": "cn-hongkong.dashscope"}
_CODES: dict[str, type[VendorError]] = {
    **dict.fromkeys(("ModelUnavailable", "ModelServingError"), Busy),
    **dict.fromkeys(("Arrearage", "AllocationQuota.FreeTierOnly", "CommodityNotPurchased"), NoCredit),
    **dict.fromkeys(("PrepaidBillOverdue", "PostpaidBillOverdue"), NoCredit),
    **dict.fromkeys(("DataInspectionFailed", "IPInfringementSuspect"), Blocked),
    **dict.fromkeys(("InvalidParameter", "InvalidURL", "BadRequest.InputDownloadFailed"), BadRequest),
    "InvalidApiKey": BadKey,
}


class DashScope(Transport):
    base_url = "https://dashscope.aliyuncs.com"
    base_url_env = (
        "DASHSCOPE_BASE_URL",
        "DASHSCOPE_HTTP_BASE_URL",
        "DASHSCOPE_WORKSPACE",
        "DASHSCOPE_REGION",
    )
    key_env = ("DASHSCOPE_API_KEY",)
    hosts = (
        "dashscope-intl.aliyuncs.com",
        "dashscope-us.aliyuncs.com",
        "cn-hongkong.dashscope.aliyuncs.com",
        "*.maas.aliyuncs.com",
    )
    models = read_models(__file__)
    default_model = "wan2.7-image"
    url_suffix = "/(api|compatible-mode)/v1(/.*)?"
    # The wrong mode for one model is no reason to pause the whole account.
    phrases = {
        "^[^:]*: Free allocated quota": NoCredit,
        r"^\d+ AccessDenied: .*synchronous calls": BadRequest,
    }
    reserved = dashscope.RESERVED
    codes = _CODES
    polls_per_second = 20
    # Up to 3 hours to finish, then 24 in which to fetch the result.
    task_lifetime = 27 * 3600
    result_lifetime = 24 * 3600

    @classmethod
    def unlisted(cls, name: str) -> Model:
        return assumed(name, **by_prefix(name, _LIKELIEST))

    @classmethod
    def variable(cls, name: str, environ: Mapping[str, str]) -> str:
        value = environ[name].strip()
        if name not in ("DASHSCOPE_WORKSPACE", "DASHSCOPE_REGION") or "://" in value:
            return value
        region = environ.get("DASHSCOPE_REGION", "").strip() or "cn-beijing"
        if name == "DASHSCOPE_REGION":
            return f"https://{_SHARED_HOSTS.get(region, 'dashscope-intl')}.aliyuncs.com"
        # What is no part of a host's name is passed on as it is, and then refused as a URL.
        is_host = re.fullmatch(r"[\w-]+ [\w-]+", f"{value} {region}")
        return f"https://{value}.{region}.maas.aliyuncs.com" if is_host else value

    def check(self, order: Order) -> None:
        if len(order.negative or "") > _MAX_NEGATIVE:
            raise BadInput(f"DashScope cuts a negative prompt at {_MAX_NEGATIVE} characters.", "Shorten it.")

    def quote(self, order: Order) -> Quote:
        # The list holds Beijing's prices, and the other regions charge more.
        return Quote() if self._is_outside_beijing else super().quote(order)

    @cached_property
    def _is_outside_beijing(self) -> bool:
        return bool(_OUTSIDE_BEIJING.search(self.endpoint.base_url))

    def submit(self, order: Order) -> httpx.Request:
        way = route(self, order)
        return self.request(
            "POST",
            f"/api/v1/services/aigc/{_ROUTES[way]}",
            json=dashscope.messages_body(order) if way in ("messages", "direct") else _flat(order, way),
            headers={} if way == "direct" else {"X-DashScope-Async": "enable"},
        )

    def read_submit(self, response: httpx.Response, order: Order) -> Task | Done | Failed:
        body = read_json(response)
        return Task(task_id) if (task_id := body["output"].get("task_id")) else _result(body)

    async def poll(self, task: Task, order: Order) -> Running | Done | Failed:
        body = await self.call("GET", _task_path(task))
        output = body["output"]
        match output["task_status"]:
            case "SUCCEEDED":
                return _result(body)
            case "FAILED":
                # A task whose every image failed may give the reason only beside the images.
                cause = output if output.get("code") else (output.get("results") or [output])[0]
                kind = _CODES.get(cause.get("code"))
                error = kind if kind in (Blocked, BadRequest) else TaskFailed
                return Failed(error(_reason(cause) or "The task failed."), "no")
            case "CANCELED":
                return Failed(TaskFailed("The task was cancelled at DashScope."), "no")
            case "UNKNOWN":
                return Failed(Lost("DashScope does not know the task. It keeps tasks for 24 hours."))
        return Running(detail="queued" if output["task_status"] == "PENDING" else "")

    async def cancel(self, task: Task, order: Order) -> bool:
        # A proxy's page can come with a 200 too, and confirms nothing.
        response = await self.send("POST", f"{_task_path(task)}/cancel")
        if not response.is_success:
            return False
        body = read_json(response)
        return "request_id" in body and not body.get("code")


def _task_path(task: Task) -> str:
    return f"/api/v1/tasks/{segment(task.id)}"


def _flat(order: Order, way: str) -> dict[str, Any]:
    parameters = dashscope.parameters(order)
    inputs = given(prompt=order.prompt, negative_prompt=order.negative)
    if way == "images":
        inputs["images"] = [image.data_uri() for image in order.images]
    if way == "edit":
        usual = "description_edit_with_mask" if order.mask else "description_edit"
        inputs |= given(
            function=parameters.pop("function", usual),
            base_image_url=order.images[0].data_uri(),
            mask_image_url=order.mask.data_uri() if order.mask else None,
        )
    return {"model": order.model.name, "input": inputs, "parameters": parameters}


def _result(body: Any) -> Done | Failed:
    output, usage = body["output"], body.get("usage") or {}
    count = usage.get("output_image_count") or usage.get("image_count", usage.get("output_image_count"))
    note = "; ".join(filter(None, map(_reason, output.get("results") or ())))
    result = outcome(dashscope.sources(output), output, billed_count=count, note=note)
    # Only the images that it counts are billed.
    return Failed(result.error, "no") if isinstance(result, Failed) and count == 0 else result


def _reason(item: dict[str, Any]) -> str:
    return ": ".join(item[name] for name in ("code", "message") if item.get(name))
