import uuid
from base64 import b64encode

from paintonce.testing.faults import Reply
from paintonce.testing.simulator import Simulator, route
from tests.simulators import openai, resold

# What a model's schema declares besides these, by the start of its name.
TASK_FIELDS = "model prompt image images extra async "
OWN_FIELDS = {
    "gpt-image": "n size mask output_format",
    "gemini": "n aspect_ratio",
    "doubao-seedream": "n size aspect_ratio seed response_format",
    "qwen-image": "n size seed negative_prompt output_format response_format",
    "wan": "n size seed",
    "": "size aspect_ratio",
}


def error(status, code, message):
    return Reply({"error": {"message": message, "type": "api_error", "code": code, "tid": "1"}}, status)


class AiHubMixSimulator(Simulator):
    transport = "aihubmix"
    model = "qwen-image-2.0"
    masks = openai.OpenAISimulator.masks

    def authorized(self, call):
        header = {"ideogram": "Api-Key", "gemini": "x-goog-api-key"}.get(call.path.split("/")[1])
        return call.headers.get(header) == self.key if header else super().authorized(call)

    def refusal(self, kind):
        return {
            "busy": error(429, "rate_limited", "Too many requests."),
            "bad_key": error(401, "authentication_failed", "The key is not valid."),
            "no_credit": error(402, "insufficient_quota", "The balance is used up."),
            "blocked": error(422, "output_blocked", "The output was blocked."),
            "bad_request": error(400, "schema_violation", "The request does not fit the model's schema."),
        }[kind]

    @route("POST", "/ai/v1/images/generations", "submit")
    def create_task(self, call):
        body, model = call.json, call.json["model"]
        self.only(
            body, TASK_FIELDS + next(own for start, own in OWN_FIELDS.items() if model.startswith(start))
        )
        if model.startswith("gemini"):
            self.only(extra := body.get("extra", {}), "imageSize")
            self.require(extra.get("imageSize") != "4K" or "pro" in model, "imageSize")
        self.require(isinstance(body.get("async", False), bool), "async is a JSON boolean")
        self.require(not {"size", "aspect_ratio"} <= body.keys(), "size or aspect_ratio, not both")
        self.require("mask" not in body or body.keys() & {"image", "images"}, "a mask needs an image")
        sale = self.charge(body["prompt"], body.get("n", 1), body, f"task_{uuid.uuid4().hex}")
        return self._task(sale, "pending") if body.get("async") else self._finished(sale)

    @route("GET", "/ai/v1/images/{id}", "poll")
    def task(self, call):
        sale = self.sales.get(call.match["id"])
        if sale is None:
            return error(404, "task_not_found", "No such task.")
        if sale.cancelled or not sale.ready:
            return self._task(sale, "cancelled" if sale.cancelled else "in_progress")
        if sale.request["model"] == "qwen-image":
            return self._task(
                sale, "failed", error={"code": "result_delivery_failed", "message": "No result."}
            )
        return self._finished(sale)

    def _finished(self, sale):
        if sale.failed:
            return self._task(sale, "failed", error={"code": "internal_error", "message": "The run failed."})
        content = f"{self.origin}/ai/v1/images/{sale.id}/content/{sale.link_version}"
        output = [
            {"index": index, "type": "file", "b64_json": None, "content_url": f"{content}-{index}"}
            for index in range(sale.n)
        ]
        return self._task(sale, "completed", output=output)

    @route("GET", "/ai/v1/images/{id}/content/{version}-{index}", "download")
    def content(self, call):
        sale = self.sales.get(call.match["id"])
        if sale is None:
            return error(404, "result_not_found", "No such result.")
        if int(call.match["version"]) != sale.link_version:
            return error(410, "artifact_expired", "The result has expired.")
        return Reply(self.image(sale, int(call.match["index"])), headers={"Content-Type": "image/png"})

    @route("POST", "/v1/models/{maker}/{model}/predictions", "submit")
    def predict(self, call):
        self.only(call.json, "input")
        given = call.json["input"]
        if call.match["maker"] == "bfl":
            self.only(given, "prompt aspect_ratio width height seed safety_tolerance input_image")
            self.require(given.get("input_image", "data:").startswith(("data:", "http")), "URL or data URI")
            sale = self.charge(given["prompt"], 1, given, f"api.us1.bfl.{uuid.uuid4()}")
            return Reply({"output": [{"taskId": sale.id, "polling_url": f"{self.files_origin}/unused"}]})
        self.only(given, "prompt size n quality sampleCount")
        if call.match["model"].startswith("imagen"):
            sale = self.charge(given["prompt"], given.get("sampleCount", 4), given)
            images = [b64encode(self.image(sale, index)).decode() for index in range(sale.n)]
            return Reply({"output": {"b64_json": [{"bytesBase64": image} for image in images]}})
        sale = self.charge(given["prompt"], given.get("n", 1), given)
        return Reply({"output": [{"url": link} for link in self.links(sale)]})

    @route("GET", "/v1/tasks/{id}", "poll")
    def flux_task(self, call):
        return resold.flux_result(self, call.match["id"])

    @route("POST", "/v1/images/generations", "submit")
    def generate(self, call):
        if call.json["model"].startswith("doubao-seedream"):
            return resold.listing(self, resold.sell_seedream(self, call.json, "prompt"))
        return openai.sell(self, call.json)

    @route("POST", "/v1/images/edits", "submit")
    def edit(self, call):
        return openai.sell(self, openai.read_form(self, call))

    @route("POST", "/ideogram/v1/ideogram-v3/{action:generate|remix}", "submit")
    def ideogram(self, call):
        self.require(call.headers["Content-Type"].startswith("multipart/"), "multipart only")
        form = call.form
        self.only(form, "prompt negative_prompt num_images seed aspect_ratio rendering_speed image")
        self.require(("image" in form) == (call.match["action"] == "remix"), "only a remix has an image")
        self.require(b"x" in form.get("aspect_ratio", [b"1x1"])[0], "an aspect is written 16x9")
        return resold.listing(self, self.charge(form["prompt"][0].decode(), int(form["num_images"][0])))

    @route("POST", "/gemini/v1beta/models/{model}:generateContent", "submit")
    def gemini(self, call):
        return resold.sell_gemini(self, call.json)

    def _task(self, sale, status, **fields):
        task = {"id": sale.id, "object": "image", "model": sale.request["model"], "status": status}
        times = {"created_at": int(sale.created), "completed_at": None, "expires_at": None}
        return Reply(task | {"output": [], "error": None} | times | fields)
