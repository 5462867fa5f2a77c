from datetime import datetime

from paintonce.testing.faults import Reply
from paintonce.testing.simulator import Simulator, route

COMMON = "prompt seed output_format "
FLUX = COMMON + "image_size num_images num_inference_steps"
FIELDS = {
    "fal-ai/flux/schnell": FLUX,
    "fal-ai/flux/dev": FLUX,
    "fal-ai/qwen-image": FLUX + " negative_prompt",
    "fal-ai/flux-2-pro": COMMON + "image_size",
    "fal-ai/flux-2-pro/edit": COMMON + "image_size image_urls",
    "fal-ai/flux-pro/kontext": COMMON + "aspect_ratio num_images image_url",
    "fal-ai/flux-pro/v1/fill": COMMON + "num_images image_url mask_url",
}
REQUEST = "/{owner}/{app}/requests/{id}"
NOT_FOUND = Reply({"status": "NOT_FOUND"}, 404)


def openapi(name, schema, output="images"):
    def body(title):
        return {"content": {"application/json": {"schema": {"$ref": f"#/components/schemas/{title}"}}}}

    side = {"type": "integer", "exclusiveMinimum": 0, "maximum": 14142, "default": 512}
    named = {
        "Input": schema,
        "Output": {"type": "object", "properties": {name: {} for name in output.split()}},
        "ImageSize": {"type": "object", "properties": {"width": side, "height": side}},
    }
    paths = {
        f"/{name}": {"post": {"requestBody": body("Input")}},
        f"/{name}/requests/{{request_id}}": {"get": {"responses": {"200": body("Output")}}},
    }
    return {"openapi": "3.0.4", "paths": paths, "components": {"schemas": named}}


class FalSimulator(Simulator):
    transport = "fal"
    model = "fal-ai/flux/dev"
    masks = {"fal-ai/flux-pro/v1/fill": "white"}
    finds_tasks = True
    page_size = 100
    schemas = {}  # the input schemas of further models
    prices = {}  # their unit prices, each with its unit
    started = False  # whether unfinished requests have left the queue

    def authorized(self, call):
        return call.headers.get("Authorization") == f"Key {self.key}"

    def refusal(self, kind):
        """Moderation is not among these: it shows only in the result."""
        return {
            "busy": Reply({"request_id": None, "error": "Queue is too long"}, 429),
            "bad_key": Reply({"detail": "Invalid key", "type": "rejected_key"}, 401),
            "no_credit": Reply({"detail": "User is locked. Reason: Exhausted balance."}, 403),
            "bad_request": Reply({"detail": "Invalid header value"}, 400),
        }.get(kind)

    def _app(self, sale):
        return "/".join(sale.request["model"].split("/")[:2])

    def _sale(self, call):
        sale = self.sales.get(call.match["id"])
        return sale if sale and self._app(sale) == f"{call.match['owner']}/{call.match['app']}" else None

    def _status(self, sale, status, **more):
        url = f"{self.origin}/{self._app(sale)}/requests/{sale.id}"
        urls = {"response_url": url, "status_url": f"{url}/status", "cancel_url": f"{url}/cancel"}
        return {"status": status, "request_id": sale.id, "logs": None, "metrics": {}, **urls, **more}

    @route("POST", "/{model:.+}", "submit")
    def submit(self, call):
        model, body = call.match["model"], call.json
        if model not in FIELDS and model not in self.schemas:
            return Reply({"detail": f"Application {model!r} not found"}, 404)
        # Stricter than fal, which would accept the request and then ignore or reject the input.
        self.only(body, FIELDS.get(model) or " ".join(self.schemas[model]["properties"]))
        self.require(isinstance(body.get("prompt"), str), "prompt")
        size = body.get("image_size", "square")
        self.require(isinstance(size, str) or size.keys() == {"width", "height"}, "image_size")
        images = [body[name] for name in ("image_url", "mask_url") if name in body] + body.get(
            "image_urls", []
        )
        self.require(all(image.startswith(("data:", "http")) for image in images), "images are URLs")
        sale = self.charge(body["prompt"], body.get("num_images", 1), {"model": model, "input": body})
        return Reply(self._status(sale, "IN_QUEUE", queue_position=0), headers={"x-fal-request-id": sale.id})

    @route("GET", REQUEST + "/status", "poll")
    def status(self, call):
        if not (sale := self._sale(call)):
            return NOT_FOUND
        if sale.ready and sale.failed:
            error = {"error": "Runner disconnected", "error_type": "runner_disconnected"}
            return Reply(self._status(sale, "COMPLETED", **error))
        if sale.ready or sale.cancelled:
            return Reply(self._status(sale, "COMPLETED"))
        if self.started:
            return Reply(self._status(sale, "IN_PROGRESS"), 202)
        return Reply(self._status(sale, "IN_QUEUE", queue_position=2), 202)

    @route("GET", REQUEST, "other")
    def result(self, call):
        if not (sale := self._sale(call)):
            return Reply({"detail": "Request not found"}, 404)
        if sale.cancelled:
            return Reply({"detail": "Request was cancelled"}, 499)
        if not sale.ready:
            return Reply({"detail": "Request is still in progress"}, 400)
        if sale.failed:
            return Reply({"detail": "Runner disconnected", "error_type": "runner_disconnected"}, 503)
        images = [{"url": link, "content_type": "image/png"} for link in self.links(sale)]
        seed = sale.request["input"].get("seed", 1)
        return Reply({"images": images, "seed": seed, "has_nsfw_concepts": [False] * sale.n})

    @route("PUT", REQUEST + "/cancel", "cancel")
    def cancel(self, call):
        if not (sale := self._sale(call)):
            return NOT_FOUND
        if sale.ready or sale.cancelled:
            return Reply({"status": "ALREADY_COMPLETED"}, 400)
        if self.started:
            return Reply({"status": "CANCELLATION_REQUESTED"}, 202)
        sale.cancelled = True
        return Reply({"status": "OK"})

    @route("GET", "/v1/models", "other")
    def catalogue(self, call):
        self.only(call.query, "endpoint_id q category status limit expand")
        wanted = call.query.get("endpoint_id")
        names = [name for name in self.schemas if (name == wanted if wanted else call.query["q"] in name)]
        models = [
            {"endpoint_id": name, "metadata": {"category": "text-to-image", "description": "Paints\x1b[2J"}}
            | ({"openapi": openapi(name, self.schemas[name])} if "expand" in call.query else {})
            for name in names
        ]
        return Reply({"models": models, "next_cursor": None, "has_more": False})

    @route("GET", "/v1/models/pricing", "other")
    def pricing(self, call):
        prices = [
            {"endpoint_id": name, "unit_price": price, "unit": unit, "currency": "USD"}
            for name, (price, unit) in self.prices.items()
            if name == call.query["endpoint_id"]
        ]
        return Reply({"prices": prices, "next_cursor": None, "has_more": False})

    @route("GET", "/v1/models/requests/by-endpoint", "other")
    def history(self, call):
        self.only(call.query, "endpoint_id start end limit cursor expand")
        start, end = (datetime.fromisoformat(call.query[name]).timestamp() for name in ("start", "end"))
        # A request is listed only once it has left the queue.
        listed = [
            sale
            for sale in reversed(list(self.sales.values()))
            if sale.request["model"] == call.query["endpoint_id"]
            and start <= sale.created <= end
            and (self.started or sale.cancelled or sale.ready)
        ]
        first = int(call.query.get("cursor", 0))
        more = len(listed) > (last := first + self.page_size)
        items = [
            {"request_id": sale.id, "endpoint_id": sale.request["model"]}
            | ({"json_input": sale.request["input"]} if call.query.get("expand") == "payloads" else {})
            for sale in listed[first:last]
        ]
        return Reply({"items": items, "next_cursor": str(last) if more else None, "has_more": more})
