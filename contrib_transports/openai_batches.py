"""OpenAI's Batch API: upload a file of requests, create a batch, and fetch a file of results and one of errors."""

from typing import IO, Any

import httpx
import msgspec
from msgspec import Raw, Struct

from paintonce.contrib_transports.formats import batches, openai
from paintonce.contrib_transports.formats.common import segment
from paintonce.plugins.transport import (
    Answered,
    BadInput,
    Busy,
    Economy,
    Ended,
    Line,
    Lost,
    Order,
    Page,
    Refused,
    Task,
    Transport,
    Unrun,
    Waiting,
    read_json,
)

_LABEL = "paintonce"  # our key in a batch's metadata
_UPLOAD_SECONDS = 7 * 24 * 3600  # well past a batch's end, after which an upload that a crash left goes away
_TOKENS_PER_IMAGE = 3500  # as users measured against the queue's limit
_MAX_DATA_URI = 20 * 2**20
_UNRUN = ("batch_expired", "batch_cancelled")
_ENDS = {"completed": "", "expired": "it expired", "cancelled": "it was cancelled", "failed": "it failed"}


class _Response(Struct):
    status_code: int | None = None
    body: Raw = Raw(b"{}")


class _Result(Struct):
    custom_id: str
    response: _Response | None = None
    error: dict[str, Any] | None = None


class OpenAIBatches(Economy):
    def __init__(self, transport: Transport) -> None:
        self.transport = transport

    def line(self, key: str, order: Order) -> Line:
        body = openai.fields(order)
        if order.images:
            body["images"] = [_reference(image.data_uri()) for image in order.images]
        if order.mask:
            body["mask"] = _reference(order.mask.data_uri())
        line = {"custom_id": key, "method": "POST", "url": _endpoint(order), "body": body}
        return Line(
            msgspec.json.encode(line), batches.queued_tokens(order, _TOKENS_PER_IMAGE), _endpoint(order)
        )

    async def upload(self, file: IO[bytes], size: int, label: str) -> str:
        fields = {
            "purpose": "batch",
            "expires_after[anchor]": "created_at",
            "expires_after[seconds]": _UPLOAD_SECONDS,
        }
        part = (f"paintonce-{label}.jsonl", file, "application/jsonl")
        return _id(await self.transport.call("POST", "/files", data=fields, files={"file": part}))

    def create(self, upload: str, label: str, order: Order) -> httpx.Request:
        body = {
            "input_file_id": upload,
            "endpoint": _endpoint(order),
            "completion_window": "24h",
            "metadata": {_LABEL: label},
        }
        return self.transport.request("POST", "/batches", json=body)

    def read_created(self, response: httpx.Response) -> Task:
        return Task(_id(read_json(response)))

    async def page(self, after: str | None) -> Page:
        query = {"limit": "100"} | ({"after": after} if after else {})
        page = await self.transport.call("GET", "/batches", params=query)
        labelled = [((batch.get("metadata") or {}).get(_LABEL), batch) for batch in page["data"]]
        tasks = {label: Task(_id(batch)) for label, batch in labelled if label}
        return Page(tasks, _id(page["data"][-1]) if page.get("has_more") else None)

    async def poll(self, task: Task) -> Waiting | Refused | Ended:
        batch = await self.transport.call("GET", f"/batches/{segment(task.id)}")
        status, counts = batch["status"], batch.get("request_counts") or {}
        if status not in _ENDS:
            return Waiting(checking=status == "validating")
        if status == "completed" and counts.get("completed") and not batch.get("output_file_id"):
            raise Lost("the batch is complete, but names no file of results")
        files = [file for name in ("output_file_id", "error_file_id") if (file := batch.get(name))]
        errors = (batch.get("errors") or {}).get("data") or []
        started = files or batch.get("in_progress_at") or counts.get("completed") or counts.get("failed")
        if status == "failed" and not started:
            return self._refused(errors)
        words = [_ENDS[status], *(str(error.get("message")) for error in errors[:1])]
        return Ended(files, cancelled=status == "cancelled", note=": ".join(filter(None, words)))

    def download(self, file: str) -> httpx.Request:
        return self.transport.request("GET", f"/files/{segment(file)}/content")

    def read_line(self, data: bytes) -> Answered | Unrun:
        result = msgspec.json.decode(data, type=_Result)
        if result.response and (status := result.response.status_code or 0) >= 200:
            return Answered(result.custom_id, batches.response(status, result.response.body))
        code, message = openai.explain({"error": result.error or "The line holds no answer"})
        if code in _UNRUN:
            return Unrun(result.custom_id, message or code)
        # Such as a timeout. The code goes among the words, so that it cannot pass for a free refusal.
        words = ": ".join(filter(None, (code, message)))
        return Answered(result.custom_id, batches.response(502, {"error": {"message": words}}))

    async def cancel(self, task: Task) -> None:
        answer = await self.transport.send("POST", f"/batches/{segment(task.id)}/cancel")
        batches.checked(self.transport, answer, 409)  # it has ended already

    async def delete(self, file: str) -> None:
        batches.checked(self.transport, await self.transport.send("DELETE", f"/files/{segment(file)}"), 404)

    def _refused(self, errors: list[dict[str, Any]]) -> Refused:
        first = errors[0] if errors else {"message": "The batch failed its validation"}
        if first.get("code") == "token_limit_exceeded":
            return Refused(Busy(f"token_limit_exceeded: {first.get('message')}"))
        kind = self.transport.sort(400, *openai.explain(first))
        return Refused(kind(": ".join(filter(None, openai.explain(first)))))


def _endpoint(order: Order) -> str:
    return "/v1/images/edits" if order.images else "/v1/images/generations"


def _reference(data_uri: str) -> dict[str, str]:
    if len(data_uri) > _MAX_DATA_URI:
        raise BadInput(
            "OpenAI's batches take input images of up to 15 MB.", "Use a smaller file, or --no-economy."
        )
    return {"image_url": data_uri}


def _id(record: Any) -> str:
    if not isinstance(id := record["id"], str) or not id:
        raise ValueError("the answer has no id")
    return id
