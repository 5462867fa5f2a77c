import uuid
from collections import Counter
from datetime import UTC, datetime
from decimal import Decimal

import msgspec

from paintonce.testing import BatchLine, EconomySimulator, Rejected, Reply, VendorBatch, route
from tests.simulators.gemini import GeminiSimulator, camel_case, error

KIND = "type.googleapis.com/google.ai.generativelanguage.v1main.GenerateContentBatch"
STATES = {"validating": "PENDING", "cancelling": "RUNNING", "completed": "SUCCEEDED", "refused": "FAILED"}
QUOTA = "You exceeded your current quota, please check your plan and billing details."
# As gRPC's code, HTTP's status, their name and the words.
OBJECTIONS = {
    "full": (8, 429, "RESOURCE_EXHAUSTED", QUOTA),
    "model": (5, 404, "NOT_FOUND", "The model is not found, or is not supported for batchGenerateContent."),
    "invalid": (3, 400, "INVALID_ARGUMENT", "Request contains an invalid argument."),
}
LINE_ERRORS = {
    "busy": {"code": 8, "message": QUOTA},
    "unrun": {"code": 14, "message": "The model is overloaded. Please try again later."},
    "invalid": {"code": 3, "message": "Request contains an invalid argument."},
    "broken": {"code": 4, "message": "Deadline expired before operation could complete."},
}


def found(records, id):
    if id not in records:
        raise Rejected(error(403, "PERMISSION_DENIED", f"You may not access {id}, or it may not exist."))
    return records[id]


class GeminiBatchSimulator(EconomySimulator, GeminiSimulator):
    """Google has no line for "never run", so that fate is an overloaded model. Prices are those of `model`."""

    def __init__(self, **settings):
        super().__init__(**settings)
        self.keeps_finished = False  # an expired batch has no results, and a cancelled one is not known to
        self._arriving = {}

    def authorized(self, call):
        """An upload's address is its own credential. Google's client sends no key there."""
        return "upload_id" in call.query or super().authorized(call)

    def price(self, sale):
        return (10 * Decimal("1.5") + 100 * Decimal("7.5") + 1120 * 30).scaleb(-6)

    def take(self, batch, line):
        return self.sell(line.request)

    def file_id(self, batch, kind):
        return f"batch-{batch.id}"

    def objection(self, reason):
        return error(*OBJECTIONS[reason][1:])

    def server_error(self):
        return error(500, "INTERNAL", "An internal error has occurred.")

    def result(self, batch, line):
        if line.fate in LINE_ERRORS:
            return msgspec.json.encode({"key": line.key, "error": LINE_ERRORS[line.fate]})
        blocked = {"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}
        response = self.answer(line.sale).body if line.sale else blocked
        return msgspec.json.encode({"response": response, "key": line.key})

    def describe(self, batch):
        reached = batch.lines if batch.state == "refused" else batch.lines[: batch.reached]
        counts = Counter("failed" if line.fate in LINE_ERRORS else "successful" for line in reached)
        counts["pending"] = len(batch.lines) - len(reached)
        stats = {"requestCount": len(batch.lines)} | {f"{k}RequestCount": n for k, n in counts.items()}
        created = datetime.fromtimestamp(batch.created, UTC).strftime("%Y-%m-%dT%H:%M:%S.%f000Z")
        facts = {
            "@type": KIND,
            "name": f"batches/{batch.id}",
            "model": f"models/{batch.model}",
            "inputConfig": {"fileName": batch.upload},
            "createTime": created,
            "updateTime": created,
            "batchStats": {name: str(count) for name, count in stats.items() if count},
            "state": f"BATCH_STATE_{STATES.get(batch.state, batch.state.upper())}",
        } | ({"displayName": batch.label} if batch.label else {})
        operation = {"name": facts["name"], "metadata": facts} | ({} if batch.open else {"done": True})
        if batch.files and not batch.open:
            facts["output"] = {"responsesFile": f"files/{batch.files['output']}"}
            operation["response"] = {"@type": f"{KIND}Output"} | facts["output"]
        if batch.state == "refused":
            code, _, _, message = OBJECTIONS[batch.objection]
            operation["error"] = {"code": code, "message": message}
        return operation

    @route("POST", "/upload/v1beta/files", "other")
    def upload(self, call):
        if "upload_id" in call.query:
            return self._receive(call, call.query["upload_id"])
        headers = {name: call.headers.get(f"X-Goog-Upload-{name}") for name in ("Protocol", "Command")}
        self.require(headers == {"Protocol": "resumable", "Command": "start"}, "an upload begins with start")
        self.require(call.headers["X-Goog-Upload-Header-Content-Type"].endswith("jsonl"), "the type")
        self.only(camel_case(call.json)["file"], "displayName mimeType sizeBytes")
        id, size = uuid.uuid4().hex[:12], int(call.headers["X-Goog-Upload-Header-Content-Length"])
        self._arriving[id] = size, bytearray()
        url = f"{self.origin}/upload/v1beta/files?upload_id={id}&upload_protocol=resumable"
        return Reply(headers={"X-Goog-Upload-URL": url, "X-Goog-Upload-Status": "active"})

    def _receive(self, call, id):
        size, data = found(self._arriving, id)
        self.require(int(call.headers["X-Goog-Upload-Offset"]) == len(data), "the offset")
        data += call.body
        if call.headers["X-Goog-Upload-Command"] == "upload":
            self.require(len(call.body) % 2**23 == 0, "only the last piece may be short of 8 MiB")
            return Reply(headers={"X-Goog-Upload-Status": "active"})
        self.require(call.headers["X-Goog-Upload-Command"] == "upload, finalize", "the command")
        self.require(len(data) == size, "the size is not the one announced")
        self.uploads[id] = bytes(self._arriving.pop(id)[1])
        file = {"name": f"files/{id}", "uri": f"{self.base_url}/files/{id}", "state": "ACTIVE"}
        return Reply({"file": file | {"sizeBytes": str(size)}}, headers={"X-Goog-Upload-Status": "final"})

    @route("POST", "/v1beta/models/{model}:batchGenerateContent", "submit")
    def create_batch(self, call):
        self.only(call.json, "batch")
        self.only(body := camel_case(call.json["batch"]), "displayName inputConfig")
        self.only(body["inputConfig"], "fileName")
        self.require((upload := body["inputConfig"]["fileName"]).startswith("files/"), "the file's name")
        lines = []
        for row in map(msgspec.json.decode, found(self.uploads, upload.removeprefix("files/")).splitlines()):
            self.only(row, "key request")
            prompt = "".join(part.get("text", "") for part in row["request"]["contents"][0]["parts"])
            lines.append(BatchLine(row["key"], prompt, row["request"]))
        id = (uuid.uuid4().hex * 2)[:36]
        batch = VendorBatch(id, body["displayName"], call.match["model"], upload, lines, body)
        return self.create(batch, self.describe)

    @route("GET", "/v1beta/batches", "other")
    def list_batches(self, call):
        self.only(call.query, "pageSize pageToken")
        batches, more = self.listed(call.query.get("pageToken"), int(call.query.get("pageSize", 50)))
        page = {"operations": [*map(self.describe, batches)], "nextPageToken": more and batches[-1].id}
        return Reply({name: value for name, value in page.items() if value})

    @route("GET", "/v1beta/batches/{id}", "poll")
    def get_batch(self, call):
        return Reply(self.describe(found(self.batches, call.match["id"])))

    @route("POST", "/v1beta/batches/{id}:cancel", "cancel")
    def cancel_batch(self, call):
        self.stop(found(self.batches, call.match["id"]))
        return Reply({})

    @route("GET", "/v1beta/files/{id}:download", "download")
    @route("GET", "/download/v1beta/files/{id}:download", "download")
    def content(self, call):
        self.require(dict(call.query) == {"alt": "media"}, "alt=media")
        found(self.results, call.match["id"])
        return self.serve(call.match["id"])

    @route("DELETE", "/v1beta/files/{id}", "other")
    def delete_file(self, call):
        if len(id := call.match["id"]) > 40:
            return error(400, "INVALID_ARGUMENT", "File ID cannot be more than 40 characters.")
        found(self.uploads, id)
        del self.uploads[id]
        return Reply({})
