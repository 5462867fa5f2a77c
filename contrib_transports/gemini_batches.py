"""Gemini's Batch API, in its file form. Inline results come in one reply, which can be too large ever to fetch."""

import asyncio
from typing import IO, Any

import httpx
import msgspec
from msgspec import Raw, Struct

from paintonce.contrib_transports.formats import batches, gemini
from paintonce.contrib_transports.formats.common import segment
from paintonce.plugins.transport import (
    Answered,
    Economy,
    Ended,
    Line,
    Lost,
    Order,
    Page,
    Refused,
    Task,
    Transport,
    Unclear,
    Waiting,
    read_json,
)

_PIECE_BYTES = 8 * 2**20  # as Google's client sends an upload
_TOKENS_PER_IMAGE = 2240
_ENDS = {"SUCCEEDED": "", "EXPIRED": "it expired", "CANCELLED": "it was cancelled", "FAILED": "it failed"}
_INVALID_ARGUMENT = 3
# Errors in a batch have gRPC's codes. One that is not here may have come after the work, so it stays unclear.
_HTTP = {
    _INVALID_ARGUMENT: (400, "INVALID_ARGUMENT"),
    4: (504, "DEADLINE_EXCEEDED"),
    5: (404, "NOT_FOUND"),
    7: (403, "PERMISSION_DENIED"),
    8: (429, "RESOURCE_EXHAUSTED"),
    9: (400, "FAILED_PRECONDITION"),
    11: (400, "OUT_OF_RANGE"),
    13: (500, "INTERNAL"),
    14: (503, "UNAVAILABLE"),
    16: (401, "UNAUTHENTICATED"),
}


class _Result(Struct):
    key: str
    response: Raw = Raw(b"null")
    error: dict[str, Any] | None = None


class GeminiBatches(Economy):
    lifetime = (2 + 6 * 7) * 24 * 3600  # a batch may wait for two days, and its results last six weeks

    def __init__(self, transport: Transport) -> None:
        self.transport = transport
        # Batches are in v1beta alone, and the paths of files begin before the version.
        self.root = transport.endpoint.base_url.rpartition("/")[0]

    def line(self, key: str, order: Order) -> Line:
        data = msgspec.json.encode({"key": key, "request": gemini.body(order)})
        return Line(data, batches.queued_tokens(order, _TOKENS_PER_IMAGE))

    async def upload(self, file: IO[bytes], size: int, label: str) -> str:
        """Google deletes it after 48 hours."""
        url = await self._start_upload(size, label)
        for offset in range(0, size, _PIECE_BYTES):
            command = "upload, finalize" if offset + _PIECE_BYTES >= size else "upload"
            headers = {"X-Goog-Upload-Command": command, "X-Goog-Upload-Offset": str(offset)}
            piece = await asyncio.to_thread(file.read, _PIECE_BYTES)
            answer = await self.transport.send("POST", url, headers=headers, content=piece)
            batches.checked(self.transport, answer)
        return _name(read_json(answer)["file"], "files")

    def create(self, upload: str, label: str, order: Order) -> httpx.Request:
        body = {"batch": {"displayName": label, "inputConfig": {"fileName": upload}}}
        url = self._url("models", order.model.name) + ":batchGenerateContent"
        return self.transport.request("POST", url, json=body)

    def read_created(self, response: httpx.Response) -> Task:
        return Task(_name(read_json(response), "batches"))

    async def page(self, after: str | None) -> Page:
        query = {"pageSize": "100"} | ({"pageToken": after} if after else {})
        page = await self.transport.call("GET", f"{self.root}/v1beta/batches", params=query)
        labelled = [
            (batch.get("metadata", {}).get("displayName"), batch) for batch in page.get("operations", ())
        ]
        tasks = {label: Task(_name(batch, "batches")) for label, batch in labelled if label}
        return Page(tasks, page.get("nextPageToken") or None)

    async def poll(self, task: Task) -> Waiting | Refused | Ended:
        batch = await self.transport.call("GET", self._url("batches", task.id))
        facts, error = batch["metadata"], batch.get("error") or {}
        state = facts["state"].rpartition("_")[2]
        if state not in _ENDS:
            return Waiting()
        outputs = (facts.get("output") or {}, batch.get("response") or {})
        files = [output["responsesFile"] for output in outputs if output.get("responsesFile")][:1]
        if state == "SUCCEEDED" and not files:
            raise Lost("the batch is complete, but names no file of results")
        if state == "FAILED" and not files and _ran_nothing(facts.get("batchStats") or {}, error):
            refusal = self.transport.error(_as_http(error))
            if not isinstance(refusal, Unclear):
                return Refused(refusal)
        note = ": ".join(filter(None, (_ENDS[state], error.get("message"))))
        return Ended(files, cancelled=state == "CANCELLED", note=note)

    def download(self, file: str) -> httpx.Request:
        url = self._url("files", file, "/download") + ":download"
        return self.transport.request("GET", url, params={"alt": "media"})

    def read_line(self, data: bytes) -> Answered:
        result = msgspec.json.decode(data, type=_Result)
        # With both, an empty response must not hide the error, nor an error a picture.
        if len(result.response) > len(b"null"):
            return Answered(result.key, batches.response(200, result.response))
        return Answered(result.key, _as_http(result.error or {}))

    async def cancel(self, task: Task) -> None:
        answer = await self.transport.send("POST", self._url("batches", task.id) + ":cancel")
        batches.checked(self.transport, answer)

    async def delete(self, file: str) -> None:
        # Google finds the names of its own result files too long (400), and calls a deleted file forbidden.
        answer = await self.transport.send("DELETE", self._url("files", file))
        batches.checked(self.transport, answer, 400, 403, 404)

    async def _start_upload(self, size: int, label: str) -> str:
        """Give the address for the bytes. As in Google's client, it stays on the account's own host."""
        headers = {
            "X-Goog-Upload-Protocol": "resumable",
            "X-Goog-Upload-Command": "start",
            "X-Goog-Upload-Header-Content-Length": str(size),
            "X-Goog-Upload-Header-Content-Type": "application/jsonl",
        }
        body = {"file": {"displayName": label, "mimeType": "application/jsonl", "sizeBytes": size}}
        answer = await self.transport.send(
            "POST", f"{self.root}/upload/v1beta/files", headers=headers, json=body
        )
        given = httpx.URL(batches.checked(self.transport, answer).headers["X-Goog-Upload-URL"])
        return str(httpx.URL(self.root).copy_with(raw_path=given.raw_path))

    def _url(self, kind: str, name: str, prefix: str = "") -> str:
        return f"{self.root}{prefix}/v1beta/{kind}/{segment(name.removeprefix(f'{kind}/'))}"


def _ran_nothing(counts: dict[str, str], error: dict[str, Any]) -> bool:
    """Counts lag and zeros are left out, so a missing count of successes is no proof by itself."""
    total, failed, made = (
        int(counts.get(name, 0)) for name in ("requestCount", "failedRequestCount", "successfulRequestCount")
    )
    return not made and (0 < total == failed or error.get("code") == _INVALID_ARGUMENT)


def _as_http(error: dict[str, Any]) -> httpx.Response:
    status, name = _HTTP.get(error.get("code", 0), (500, "UNKNOWN"))
    message = error.get("message") or "Google gave no reason"
    return batches.response(status, {"error": error | {"code": status, "status": name, "message": message}})


def _name(record: Any, kind: str) -> str:
    if not (name := str(record["name"])).startswith(f"{kind}/"):
        raise ValueError(f"the answer names none of the account's {kind}")
    return name
