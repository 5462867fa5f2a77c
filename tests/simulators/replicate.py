import uuid
from datetime import UTC, datetime
from urllib.parse import urlencode

from paintonce.testing.faults import Reply
from paintonce.testing.simulator import Simulator, route

FLUX = "prompt seed aspect_ratio num_outputs megapixels output_format go_fast"
INPUTS = {
    "black-forest-labs/flux-schnell": FLUX,
    "black-forest-labs/flux-dev": FLUX + " image prompt_strength",
    "black-forest-labs/flux-kontext-pro": "prompt seed aspect_ratio input_image output_format",
    "black-forest-labs/flux-fill-pro": "prompt seed image mask",
    "ideogram-ai/ideogram-v2": "prompt seed image mask",
    "google/nano-banana": "prompt aspect_ratio image_input",
}
COMMUNITY = "prompt seed negative_prompt width height num_outputs image mask"
FILE = {"type": "string", "format": "uri"}
TYPES = {name: {"type": "integer"} for name in ("seed", "width", "height", "num_outputs")}
TYPES |= {"image": FILE, "mask": FILE}


def problem(status, detail):
    return Reply({"title": "Error", "detail": detail, "status": status}, status)


class ReplicateSimulator(Simulator):
    transport = "replicate"
    model = "black-forest-labs/flux-dev"
    masks = {"black-forest-labs/flux-fill-pro": "white", "ideogram-ai/ideogram-v2": "black"}
    finds_tasks = True
    page_size = 100
    schemas = {}  # the input schemas of community models
    named = {}  # what those refer to

    def refusal(self, kind):
        """Moderation is not among these: it shows as a failed prediction."""
        return {
            "busy": problem(429, "Request was throttled. Your rate limit resets in ~1s."),
            "bad_key": problem(401, "You did not pass a valid authentication token"),
            "no_credit": problem(402, "Insufficient credit"),
            "bad_request": problem(422, "- input.aspect_ratio: must be one of the listed values"),
        }.get(kind)

    def prediction(self, sale, **changes):
        url = f"{self.origin}/v1/predictions/{sale.id}"
        if sale.cancelled:
            state = {"status": "canceled"}
        elif not sale.ready:
            state = {"status": "processing", "logs": " 25%|##   | 7/28\n 50%|#####| 14/28"}
        elif sale.failed:
            state = {"status": "failed", "error": "E8367: The prediction stopped unexpectedly."}
        else:
            links = self.links(sale)
            listed = "num_outputs" in INPUTS.get(sale.request["model"], COMMUNITY)
            state = {"status": "succeeded", "output": links if listed else links[0]}
        return {
            "id": sale.id,
            "version": "hidden",
            **sale.request,
            "output": None,
            "error": None,
            "logs": "",
            "data_removed": False,
            "created_at": datetime.fromtimestamp(sale.created, UTC).strftime("%Y-%m-%dT%H:%M:%S.%f000Z"),
            "urls": {"get": url, "cancel": f"{url}/cancel"},
            **state,
            **changes,
        }

    @route("POST", "/v1/predictions", "submit")
    @route("POST", "/v1/{kind:models|deployments}/{owner}/{name}/predictions", "submit")
    def create(self, call):
        body = call.json
        self.only(body, "input webhook webhook_events_filter stream" + ("" if call.match else " version"))
        model = "{owner}/{name}".format(**call.match) if call.match else body["version"].partition(":")[0]
        if call.match.get("kind") == "models" and model not in INPUTS:
            return problem(404, "The requested resource could not be found.")
        inputs = body["input"]
        own = self.schemas.get(model)
        self.only(inputs, " ".join(own["properties"]) if own else INPUTS.get(model, COMMUNITY))
        self.require(1 <= inputs.get("num_outputs", 1) <= 4, "num_outputs")
        request = {"model": model, "input": inputs}
        sale = self.charge(inputs["prompt"], inputs.get("num_outputs", 1), request, uuid.uuid4().hex[:26])
        return Reply(self.prediction(sale, status="starting", output=None, error=None, logs=""), 201)

    @route("GET", "/v1/models/{owner}/{name}", "other")
    @route("GET", "/v1/models/{owner}/{name}/versions/{version}", "other")
    def describe(self, call):
        model = "{owner}/{name}".format(**call.match)
        if not (model in INPUTS or model in self.schemas or "version" in call.match):
            return problem(404, "Not found.")
        fields = INPUTS.get(model, COMMUNITY).split()
        usual = {"properties": {name: TYPES.get(name, {"type": "string"}) for name in fields}}
        named = {"Input": self.schemas.get(model, usual), "Output": FILE, **self.named}
        version = {"id": "1" * 64, "openapi_schema": {"components": {"schemas": named}}}
        entry = {"is_official": model in INPUTS, "visibility": "public", "latest_version": version}
        return Reply(version if "version" in call.match else entry)

    @route("GET", "/v1/search", "other")
    def search(self, call):
        found = [name.split("/") for name in self.schemas if call.query["query"] in name]
        models = [{"model": {"owner": owner, "name": name, "description": "Paints"}} for owner, name in found]
        return Reply({"query": call.query["query"], "models": models, "collections": [], "pages": []})

    @route("GET", "/v1/predictions/{id}", "poll")
    def get(self, call):
        sale = self.sales.get(call.match["id"])
        return Reply(self.prediction(sale)) if sale else problem(404, "Not found.")

    @route("POST", "/v1/predictions/{id}/cancel", "cancel")
    def cancel(self, call):
        if (sale := self.sales.get(call.match["id"])) and not sale.ready:
            sale.cancelled = True
        return self.get(call)

    @route("GET", "/v1/predictions", "other")
    def history(self, call):
        self.only(call.query, "created_after created_before cursor")
        start, end = (datetime.fromisoformat(call.query[f"created_{side}"]) for side in ("after", "before"))
        sales = [
            s
            for s in reversed(list(self.sales.values()))
            if start.timestamp() <= s.created <= end.timestamp()
        ]
        first = int(call.query.get("cursor", 0))
        last = first + self.page_size
        link = f"{self.origin}/v1/predictions?{urlencode({**call.query, 'cursor': last})}"
        results = [self.prediction(sale) for sale in sales[first:last]]
        return Reply({"next": link if len(sales) > last else None, "previous": None, "results": results})

    @route("POST", "/v1/files", "other")
    def upload(self, call):
        self.require("content" in call.form, "content")
        return Reply({"id": "f1", "urls": {"get": f"{self.origin}/v1/files/f1"}}, 201)
