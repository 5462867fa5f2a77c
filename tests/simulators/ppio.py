import re

from paintonce.testing.faults import Reply
from paintonce.testing.simulator import Simulator, route

STAR, CROSS = r"\d+\*\d+", r"\d+x\d+|[1-4]K"
# By the start of the path: the fields besides `prompt`, and the spelling of `size`.
TASKS = {
    "qwen-image-txt2img": ("size watermark", STAR),
    "qwen-image-edit": ("image seed output_format watermark", None),
    "z-image-turbo": ("size seed loras", STAR),
    "hunyuan-image-3": ("size seed watermark", STAR),
    "glm-image": ("size quality watermark_enabled", CROSS),
    "jimeng-txt2img": ("width height seed use_pre_llm logo_info", None),
    "flux-1-kontext-dev": ("images size num_images seed output_format", STAR),
    "flux-1-kontext": ("images aspect_ratio seed guidance_scale", None),
}
REQUIRED = "model_name prompt image_num steps guidance_scale sampler_name"
INPAINTING = "inpainting_full_res inpainting_full_res_padding inpainting_mask_invert initial_noise_multiplier"
CHECKPOINTS = {
    "txt2img": "width height",
    "img2img": "width height image_base64",
    "inpainting": "image_base64 mask_image_base64",
}


def error(status, reason, message):
    return Reply({"code": status, "reason": reason, "message": message}, status)


class PpioSimulator(Simulator):
    transport = "ppio"
    model = "z-image-turbo"
    masks = {"sd_xl_base_1.0.safetensors": "white"}

    def refusal(self, kind):
        return {
            "busy": error(429, "RATE_LIMIT_EXCEEDED", "Too many requests."),
            "bad_key": error(403, "INVALID_API_KEY", "The key is not valid."),
            "no_credit": error(400, "BILLING_BALANCE_NOT_ENOUGH", "The balance is too low."),
            "blocked": error(400, "ILLEGAL_PROMPT", "The prompt is not allowed."),
            "bad_request": error(400, "INVALID_REQUEST_BODY", "A parameter is not valid."),
        }[kind]

    @route("POST", "/v3/async/{name}", "submit")
    def create_task(self, call):
        name, body = call.match["name"], call.json
        if name in CHECKPOINTS:
            self.only(body, "request extra")
            required = f"{REQUIRED} {CHECKPOINTS[name]}"
            # The vendor's own client spells out the options that it does not use.
            body = {field: value for field, value in body["request"].items() if value not in (None, {})}
            self.only(
                body, f"{required} negative_prompt seed strength {INPAINTING if name == 'inpainting' else ''}"
            )
            self.require(body.keys() >= set(required.split()), f"required: {required}")
        elif known := next((facts for start, facts in TASKS.items() if name.startswith(start)), None):
            self._check(body, *known)
        else:
            return error(404, "API_NOT_FOUND", "No such API.")
        n = body.get("image_num") or body.get("num_images", 1)
        return Reply({"task_id": self.charge(body["prompt"], n, call.json).id})

    @route("POST", "/v3/seedream-{version}", "submit")
    def seedream(self, call):
        images = "images" if call.match["version"] == "4.0" else "image"
        self._check(call.json, f"size watermark sequential_image_generation {images}", CROSS)
        return Reply({"images": self.links(self.charge(call.json["prompt"], 1, call.json))})

    @route("GET", "/v3/async/task-result", "poll")
    def task(self, call):
        self.require(call.headers.get("Content-Type") == "application/json", "polls carry a content type")
        sale = self.sales.get(call.query["task_id"])
        if sale is None:
            return error(404, "TASK_NOT_FOUND", "No such task.")
        failed = sale.cancelled or (sale.ready and sale.failed)
        status = "FAILED" if failed else "SUCCEED" if sale.ready else "PROCESSING"
        task = {
            "task_id": sale.id,
            "task_type": "TXT_TO_IMG",
            "status": f"TASK_STATUS_{status}",
            "reason": "The run failed." if failed else "",
            "eta": 0,
            "progress_percent": 0,
        }
        links = self.links(sale) if status == "SUCCEED" else []
        images = [{"image_url": link, "image_url_ttl": "0", "image_type": "png"} for link in links]
        return Reply({"task": task, "images": images, "videos": [], "audios": [], "extra": {}})

    def _check(self, body, fields, spelling):
        self.only(body, f"prompt {fields}")
        self.require(body.get("prompt"), "no prompt")
        self.require("size" not in body or re.fullmatch(spelling, body["size"]), "the spelling of size")
