from paintonce.testing.faults import Reply
from paintonce.testing.simulator import Simulator, route

COMMON = "prompt safety_tolerance "
FLUX_1 = COMMON + "seed output_format prompt_upsampling "
INPUTS = "input_image " + " ".join(f"input_image_{number}" for number in range(2, 9))
FLUX_3_ASPECTS = "auto 21:9 2:1 16:9 3:2 7:5 4:3 5:4 1:1 4:5 3:4 5:7 2:3 9:16 1:2 9:21"
FIELDS = {
    "flux-2-pro": COMMON + "seed output_format width height disable_pup " + INPUTS,
    "flux-kontext-pro": FLUX_1 + "aspect_ratio input_image input_image_2 input_image_3 input_image_4",
    "flux-pro-1.1": FLUX_1 + "width height image_prompt",
    "flux-pro-1.0-fill": FLUX_1 + "image mask steps guidance",
    "flux-3-image": COMMON + "aspect_ratio resolution images grounding",
}


class BflSimulator(Simulator):
    transport = "bfl"
    model = "flux-2-pro"
    credits = 3.0  # what a submit reports, in cents
    masks = {"flux-pro-1.0-fill": "white"}

    def authorized(self, call):
        return call.headers.get("x-key") == self.key

    def refusal(self, kind):
        fault = {"loc": ["body", "width"], "msg": "Input should be a multiple of 16", "type": "multiple_of"}
        return {
            "busy": Reply({"detail": "Too many active tasks"}, 429),
            "bad_key": Reply({"detail": "Not authenticated"}, 403),
            "no_credit": Reply({"detail": "Insufficient credits"}, 402),
            "bad_request": Reply({"detail": [fault]}, 422),
        }.get(kind)

    @route("POST", "/v1/{model}", "submit")
    def submit(self, call):
        model, body = call.match["model"], call.json
        if model not in FIELDS:
            return Reply({"detail": "Not Found"}, 404)
        self.only(body, FIELDS[model])
        self.require(isinstance(body.get("prompt"), str), "prompt")
        if model == "flux-3-image":
            self.require(body.get("aspect_ratio", "auto") in FLUX_3_ASPECTS.split(), "aspect_ratio")
        step = 16 if model.startswith("flux-2") else 32
        self.require(all(body.get(side, 0) % step == 0 for side in ("width", "height")), "size")
        for name in body.keys() & {"image", "mask", "image_prompt", *INPUTS.split()}:
            self.require(not body[name].startswith("data:"), "bare base64")
        sale = self.charge(body["prompt"], request=body)
        url = f"{self.origin}/v1/get_result?id={sale.id}&cluster=eu2"
        return Reply(
            {"id": sale.id, "polling_url": url, "cost": self.credits, "input_mp": 0.0, "output_mp": 1.0}
        )

    @route("GET", "/v1/get_result", "poll")
    def poll(self, call):
        reply = {"id": call.query["id"], "result": None, "progress": None, "details": None, "preview": None}
        sale = self.sales.get(call.query["id"])
        if sale is None:
            return Reply(reply | {"status": "Task not found"}, 404)
        if sale.cancelled or (sale.ready and sale.failed):
            return Reply(reply | {"status": "Error"}, 503)
        if not sale.ready:
            return Reply(reply | {"status": "Pending", "progress": 0.25})
        result = {"sample": self.links(sale)[0], "prompt": sale.prompt, "seed": sale.request.get("seed", 1)}
        return Reply(reply | {"status": "Ready", "result": result})
