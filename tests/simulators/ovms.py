import re

from paintonce.testing.faults import Reply
from paintonce.testing.simulator import Simulator, route
from tests.simulators.openai import inline, read_form

FIELDS = "model prompt negative_prompt size n rng_seed num_inference_steps guidance_scale response_format"


class OvmsSimulator(Simulator):
    """A server that was started with a key."""

    transport = "ovms"
    model = "OpenVINO/stable-diffusion-v1-5-int8-ov"
    masks = {"OpenVINO/stable-diffusion-v1-5-int8-ov": "white", "OpenVINO/FLUX.1-schnell-int4-ov": "white"}
    tasks = False
    free = True
    prefix = "/v3"

    def refusal(self, kind):
        return {
            "busy": Reply({"error": "Mediapipe is not loaded yet"}, 500),
            "bad_key": Reply({"error": "Unauthorized request due to invalid or missing api-key"}, 500),
            "bad_request": Reply({"error": "Mediapipe execution failed. MP status - INVALID_ARGUMENT"}, 400),
        }.get(kind)

    @route("POST", "/v3/images/generations", "submit")
    def generate(self, call):
        self.require(call.headers.get("Content-Type") == "application/json", "JSON only")
        return self._paint(call.json, FIELDS)

    @route("POST", "/v3/images/edits", "submit")
    def edit(self, call):
        self.require(len(call.form.get("image", ())) == 1, "exactly one part named image")
        return self._paint(read_form(self, call, image_parts=("image",)), f"{FIELDS} strength")

    def _paint(self, fields, allowed):
        self.only(fields, allowed)
        self.require(None not in fields.values(), "a null is refused")
        self.require(re.fullmatch(r"auto|\d+x\d+", fields.get("size", "auto")), "size is WxH")
        self.require(fields.get("response_format", "b64_json") == "b64_json", "only b64_json")
        self.require(fields.get("prompt") and 1 <= int(fields.get("n", 1)) <= 10, "prompt and n")
        sale = self.charge(fields["prompt"], int(fields.get("n", 1)), fields)
        if sale.failed:
            return Reply({"error": "Mediapipe execution failed. Error during images generation"}, 400)
        return Reply({"data": inline(self, sale)})
