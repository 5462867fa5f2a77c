import re
import time
from base64 import b64encode

from paintonce.testing.faults import Reply
from paintonce.testing.simulator import Simulator, route

GPT_FIELDS = "model prompt n size quality complexity output_format output_compression background moderation"
GATEWAY_FIELDS = "model prompt n size quality style response_format seed negative_prompt aspect_ratio"


def error(status, code, message, kind="invalid_request_error"):
    return Reply({"error": {"message": message, "type": kind, "param": None, "code": code}}, status)


def inline(vendor, sale):
    return [{"b64_json": b64encode(vendor.image(sale, index)).decode()} for index in range(sale.n)]


def read_form(vendor, call, image_parts=("image", "image[]")):
    """Check the files of a multipart edit, and give its other fields as text."""
    form = dict(call.form)
    images = [image for name in image_parts for image in form.pop(name, ())]
    vendor.require(1 <= len(images) <= 16, "1 to 16 images")
    vendor.require(all(mask.startswith(b"\x89PNG") for mask in form.pop("mask", ())), "the mask is a PNG")
    return {name: value.decode() for name, (value,) in form.items()}


def sell(vendor, fields):
    return answer(vendor, take(vendor, fields))


def take(vendor, fields):
    vendor.require(fields.get("model") and fields.get("prompt"), "model and prompt are required")
    gpt = fields["model"].startswith("gpt-image")
    vendor.only(fields, GPT_FIELDS if gpt else GATEWAY_FIELDS)
    n, size = int(fields.get("n", 1)), fields.get("size", "auto")
    vendor.require(1 <= n <= 10, "n out of range")
    vendor.require(re.fullmatch(r"auto|\d+x\d+", size), "size is WxH")
    if gpt and size != "auto":
        short, long = sorted(map(int, size.split("x")))
        vendor.require(short % 16 == long % 16 == 0 and long <= min(3840, 3 * short), "bad sides")
        vendor.require(655360 <= short * long <= 8294400, "bad area")
    return vendor.charge(fields["prompt"], n, fields)


def answer(vendor, sale):
    """GPT image models answer as OpenAI does. Others answer as gateways do, in the DALL-E dialect."""
    fields, n = sale.request, sale.n
    gpt = fields["model"].startswith("gpt-image")
    linked = not gpt and fields.get("response_format") != "b64_json"
    data = [{"url": link} for link in vendor.links(sale)] if linked else inline(vendor, sale)
    body = {"created": int(time.time()), "data": [] if sale.failed else data}
    if gpt:
        body["usage"] = {
            "input_tokens": 14,
            "input_tokens_details": {"text_tokens": 14, "image_tokens": 0},
            "output_tokens": 196 * n,
            "total_tokens": 14 + 196 * n,
        }
    return Reply(body, headers={"x-request-id": sale.id})


class OpenAISimulator(Simulator):
    transport = "openai"
    model = "gpt-image-2.6-flare"
    masks = dict.fromkeys(
        (
            "gpt-image-2",
            "gpt-image-2.5-flare",
            "gpt-image-2.5-sunburst",
            "gpt-image-2.6-flare",
            "gpt-image-2.6-sunburst",
        ),
        "alpha",
    )
    tasks = False
    prefix = "/v1"

    def refusal(self, kind):
        return {
            "busy": error(429, "rate_limit_exceeded", "Rate limit reached for images per min.", "requests"),
            "bad_key": error(401, "invalid_api_key", "Incorrect API key provided."),
            "no_credit": error(
                429, "insufficient_quota", "You exceeded your current quota.", "insufficient_quota"
            ),
            "blocked": error(400, "moderation_blocked", "Your request was rejected by the safety system."),
            "bad_request": error(400, "invalid_value", "A parameter is not valid."),
        }[kind]

    @route("POST", "/v1/images/generations", "submit")
    def generate(self, call):
        return sell(self, call.json)

    @route("POST", "/v1/images/edits", "submit")
    def edit(self, call):
        if call.headers["Content-Type"].startswith("multipart/"):
            self.require(len(call.form.get("image", ())) <= 1, "several images are named image[]")
            return sell(self, read_form(self, call))
        self.require(call.json.get("images"), "no images")
        return sell(self, {name: v for name, v in call.json.items() if name not in ("images", "mask")})


class AzureSimulator(OpenAISimulator):
    """One deployment, at the URL that the portal shows for it."""

    version = "2025-04-01-preview"
    prefix = f"/openai/deployments/pics/images/generations?api-version={version}"

    def authorized(self, call):
        return call.headers.get("api-key") == self.key and "Authorization" not in call.headers

    def refusal(self, kind):
        status, code, message = {
            "busy": (429, "429", "You have exceeded the call rate limit. Please retry after 0 seconds."),
            "bad_key": (401, "401", "Access denied due to invalid subscription key or wrong API endpoint."),
            "no_credit": (429, "InsufficientQuota", "The subscription has no quota left."),
            "blocked": (400, "content_filter", "The response was filtered."),
            "bad_request": (400, "invalid_value", "A parameter is not valid."),
        }[kind]
        return Reply({"error": {"code": code, "message": message}}, status)

    @route("POST", "/openai/deployments/pics/images/{action:generations|edits}", "submit")
    def deployment(self, call):
        if dict(call.query) != {"api-version": self.version}:
            return Reply({"error": {"code": "404", "message": "Resource not found"}}, 404)
        return self.edit(call) if call.match["action"] == "edits" else self.generate(call)
