import re

from paintonce.testing.faults import Reply
from paintonce.testing.simulator import Simulator, route

FIELDS = "model prompt negative_prompt image_size seed num_inference_steps guidance_scale cfg output_format"


def error(status, code, message):
    return Reply({"code": code, "message": message, "data": None}, status)


class SiliconSimulator(Simulator):
    transport = "silicon"
    model = "Kwai-Kolors/Kolors"
    tasks = False
    prefix = "/v1"

    def refusal(self, kind):
        return {
            "busy": error(429, 50604, "Request was rejected due to rate limiting. IPM limit reached."),
            "bad_key": Reply("Invalid token", 401),
            "no_credit": error(403, 30001, "Sorry, your account balance is insufficient"),
            "blocked": error(451, 20021, "The prompt contains prohibited or sensitive content."),
            "bad_request": error(400, 20015, "A parameter is not valid."),
        }[kind]

    @route("POST", "/v1/images/generations", "submit")
    def generate(self, call):
        body, model = call.json, call.json["model"]
        # The real service ignores what it does not know. Refusing it here shows up the mistake.
        own = {"Edit": "image image2 image3", "Kontext": "input_image aspect_ratio"}
        self.only(body, " ".join([FIELDS, *(fields for word, fields in own.items() if word in model)]))
        self.require(re.fullmatch(r"\d+x\d+", body.get("image_size", "1x1")), "image_size is WxH")
        self.require("image_size" in body or any(word in model for word in own), "image_size is required")
        self.require("num_inference_steps" in body or not model.endswith("FLUX.1-dev"), "steps are required")
        sale = self.charge(body["prompt"], 1, body)
        images = [] if sale.failed else [{"url": link} for link in self.links(sale)]
        return Reply(
            {"images": images, "data": images, "timings": {"inference": 1.2}, "seed": body.get("seed", 42)}
        )
