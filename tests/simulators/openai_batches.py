import time
import uuid
from decimal import Decimal

import msgspec

from paintonce.testing import BatchLine, EconomySimulator, Rejected, Reply, VendorBatch, route
from tests.simulators.openai import OpenAISimulator, answer, error, take

DAY = 24 * 3600
STATUS = {"running": "in_progress", "refused": "failed"}
OBJECTIONS = {
    "full": ("token_limit_exceeded", "Enqueued token limit reached. Try again once some batches end.", None),
    "model": ("model_not_found", "The provided model is not supported by the Batch API.", "body.model"),
    "invalid": ("duplicate_custom_id", "The custom_id for this request is a duplicate.", "custom_id"),
}
LINE_REFUSALS = {"blocked": "blocked", "busy": "busy", "invalid": "bad_request"}


def found(records, id):
    if id not in records:
        raise Rejected(error(404, None, f"No such object: {id}"))
    return records[id]


class OpenAIBatchSimulator(EconomySimulator, OpenAISimulator):
    """A full queue and a refused model always show after the 200, as at OpenAI."""

    model = "gpt-image-2.5-flare"

    def price(self, sale):
        return Decimal(14 * 5 + 196 * sale.n * 30).scaleb(-6)

    def take(self, batch, line):
        fields = dict(line.request)
        images, mask = fields.pop("images", []), fields.pop("mask", None)
        self.require(bool(images) == batch.request["endpoint"].endswith("edits"), "only edits have images")
        self.require(len(images) <= 16, "1 to 16 images")
        for reference in images + [mask] * bool(mask):
            self.only(reference, "image_url")
            self.require(reference["image_url"].startswith("data:image/"), "a data URI")
        return take(self, fields)

    def file_of(self, batch, line):
        return "output" if line.sale and line.fate != "broken" else "error"

    def file_id(self, batch, kind):
        return f"file-{uuid.uuid4().hex}"

    def server_error(self):
        return error(500, None, "The server had an error processing your request.", "server_error")

    def result(self, batch, line):
        record = {"id": f"batch_req_{line.key}", "custom_id": line.key, "response": None, "error": None}
        if line.fate == "unrun":
            code = "batch_cancelled" if batch.state == "cancelled" else "batch_expired"
            unrun = {"code": code, "message": "This request could not be executed before the batch ended."}
            return msgspec.json.encode(record | {"error": unrun})
        if line.fate == "broken":
            reply = self.server_error()
        else:
            reply = answer(self, line.sale) if line.sale else self.refusal(LINE_REFUSALS[line.fate])
        response = {"status_code": reply.status, "request_id": line.key, "body": reply.body}
        return msgspec.json.encode(record | {"response": response})

    def describe(self, batch):
        started = batch.state not in ("validating", "refused")
        made = sum(self.file_of(batch, line) == "output" for line in batch.lines)
        failed = (batch.reached if batch.open else len(batch.lines)) - made
        code, message, param = OBJECTIONS.get(batch.objection, (None,) * 3)
        errors = {
            "object": "list",
            "data": [{"code": code, "message": message, "param": param, "line": None}],
        }
        return {
            "id": batch.id,
            "object": "batch",
            "endpoint": (batch.request or {}).get("endpoint", "/v1/responses"),
            "input_file_id": batch.upload,
            "completion_window": "24h",
            "status": STATUS.get(batch.state, batch.state),
            "created_at": int(batch.created),
            "in_progress_at": int(batch.created) if started else None,
            "expires_at": int(batch.created) + DAY,
            "output_file_id": batch.files.get("output"),
            "error_file_id": batch.files.get("error"),
            "errors": errors if batch.state == "refused" else None,
            "request_counts": {
                "total": len(batch.lines) * started,
                "completed": made,
                "failed": failed * started,
            },
            "metadata": {"paintonce": batch.label} if batch.label else None,
        }

    @route("POST", "/v1/files", "other")
    def upload(self, call):
        form = call.form
        self.only(form, "file purpose expires_after[anchor] expires_after[seconds]")
        self.require(form["purpose"] == [b"batch"], "the purpose is batch")
        self.require(b'.jsonl"' in call.body, "the file is a .jsonl")
        self.require(form.get("expires_after[anchor]", [b"created_at"]) == [b"created_at"], "the anchor")
        seconds = int(form.get("expires_after[seconds]", [30 * DAY])[0])
        self.require(3600 <= seconds <= 30 * DAY, "the expiry is out of range")
        self.require(0 < len(data := form["file"][0]) <= 200_000_000, "the file is empty or too large")
        self.uploads[id := f"file-{uuid.uuid4().hex}"] = data
        now = int(time.time())
        facts = {"bytes": len(data), "created_at": now, "expires_at": now + seconds, "filename": "a.jsonl"}
        return Reply({"id": id, "object": "file", "purpose": "batch", "status": "processed"} | facts)

    @route("POST", "/v1/batches", "submit")
    def create_batch(self, call):
        body = call.json
        self.only(body, "input_file_id endpoint completion_window metadata output_expires_after")
        self.require(body["completion_window"] == "24h", "the window is 24h")
        self.require(body["endpoint"] in ("/v1/images/generations", "/v1/images/edits"), "the endpoint")
        metadata = body.get("metadata", {})
        self.require(all(len(k) <= 64 and len(v) <= 512 for k, v in metadata.items()), "metadata is too long")
        rows = [msgspec.json.decode(row) for row in found(self.uploads, body["input_file_id"]).splitlines()]
        for row in rows:
            self.only(row, "custom_id method url body")
            self.require((row["method"], row["url"]) == ("POST", body["endpoint"]), "one endpoint a file")
        models = {row["body"]["model"] for row in rows}
        self.require(len(models) == 1 and len(rows) <= 50_000, "one model and 50,000 lines a file")
        lines = [BatchLine(row["custom_id"], row["body"]["prompt"], row["body"]) for row in rows]
        id, label = f"batch_{uuid.uuid4().hex}", metadata.get("paintonce", "")
        batch = VendorBatch(id, label, models.pop(), body["input_file_id"], lines, body)
        return self.create(batch, self.describe)

    @route("GET", "/v1/batches", "other")
    def list_batches(self, call):
        self.only(call.query, "limit after")
        self.require(1 <= (limit := int(call.query.get("limit", 20))) <= 100, "the limit is out of range")
        batches, more = self.listed(call.query.get("after"), limit)
        ends = {"first_id": batches[0].id, "last_id": batches[-1].id} if batches else {}
        return Reply({"object": "list", "data": [*map(self.describe, batches)], "has_more": more} | ends)

    @route("GET", "/v1/batches/{id}", "poll")
    def get_batch(self, call):
        return Reply(self.describe(found(self.batches, call.match["id"])))

    @route("POST", "/v1/batches/{id}/cancel", "cancel")
    def cancel_batch(self, call):
        if not (batch := found(self.batches, call.match["id"])).open:
            return error(409, None, f"Cannot cancel a batch with status '{batch.state}'.")
        self.stop(batch)
        return Reply(self.describe(batch))

    @route("GET", "/v1/files/{id}/content", "download")
    def content(self, call):
        found(self.results, call.match["id"])
        return self.serve(call.match["id"])

    @route("DELETE", "/v1/files/{id}", "other")
    def delete_file(self, call):
        files = self.uploads if (id := call.match["id"]) in self.uploads else self.results
        found(files, id)
        del files[id]
        return Reply({"id": id, "object": "file", "deleted": True})
