import re
import uuid

from paintonce.testing.faults import Reply
from paintonce.testing.simulator import Rejected, Simulator, route

AIGC = "/api/v1/services/aigc"
DEFAULTS_TO_FOUR = ("wanx2.0", "wanx2.1-t2i", "wan2.1", "wan2.2", "wan2.5", "wan2.6")
DIRECT_ONLY = ("qwen-image-2.0", "qwen-image-edit", "qwen-image-max", "z-image")
TUNING = "n size seed prompt_extend watermark"


def error(status, code, message):
    return Reply({"request_id": str(uuid.uuid4()), "code": code, "message": message}, status)


def answer(output, **more):
    return Reply({"request_id": str(uuid.uuid4()), "output": output, **more})


def read_parameters(vendor, model, parameters, also=""):
    """Check the parameters, and give the number of images that will be billed."""
    vendor.only(parameters, f"{TUNING} {also}")
    vendor.require(re.fullmatch(r"\d+\*\d+|[124]K", parameters.get("size", "1K")), "size is W*H")
    vendor.require(0 <= parameters.get("seed", 0) < 2**31, "seed out of range")
    n = parameters.get("n", 4 if model.startswith(DEFAULTS_TO_FOUR) else 1)
    vendor.require(1 <= n <= (6 if model.startswith("qwen") else 4), "n out of range")
    return n


def read_messages(vendor, messages):
    """Check the one message, and give its prompt."""
    vendor.require(len(messages) == 1 and messages[0]["role"] == "user", "exactly one user message")
    parts = messages[0]["content"]
    texts = [part["text"] for part in parts if "text" in part]
    vendor.require(len(texts) == 1, "exactly one text part")
    vendor.require(
        all(p["image"].startswith(("data:image/", "http")) for p in parts if "image" in p), "image"
    )
    return texts[0]


def choices(links):
    return [
        {"finish_reason": "stop", "message": {"role": "assistant", "content": [{"image": link}]}}
        for link in links
    ]


class DashScopeSimulator(Simulator):
    transport = "dashscope"
    model = "wan2.2-t2i-flash"
    masks = {"wanx2.1-imageedit": "white"}
    waiting = "PENDING"  # set to RUNNING for unfinished tasks that can no longer be cancelled

    def refusal(self, kind):
        return {
            "busy": error(429, "Throttling.RateQuota", "Requests rate limit exceeded."),
            "bad_key": error(401, "InvalidApiKey", "Invalid API-key provided."),
            "no_credit": error(400, "Arrearage", "The account is in arrears."),
            "blocked": error(400, "DataInspectionFailed", "Input data may contain inappropriate content."),
            "bad_request": error(400, "InvalidParameter", "A parameter is not valid."),
        }[kind]

    @route("POST", f"{AIGC}/text2image/image-synthesis", "submit")
    def text_to_image(self, call):
        self.only(call.json["input"], "prompt negative_prompt")
        return self._accept(self._sell(call, call.json["input"].get("prompt"), task=True))

    @route("POST", f"{AIGC}/image2image/image-synthesis", "submit")
    def image_to_image(self, call):
        given = call.json["input"]
        if call.json["model"] == "wanx2.1-imageedit":
            self.only(given, "prompt function base_image_url mask_image_url")
            self.require(given.get("base_image_url") and given.get("function"), "image and function")
            masked = given["function"] == "description_edit_with_mask"
            self.require(masked == ("mask_image_url" in given), "the function must match the mask")
        else:
            self.only(given, "prompt negative_prompt images")
            self.require(1 <= len(given.get("images", ())) <= 3, "1 to 3 images")
        return self._accept(self._sell(call, given.get("prompt"), task=True, also="strength"))

    @route("POST", f"{AIGC}/image-generation/generation", "submit")
    def messages_task(self, call):
        return self._accept(self._sell_messages(call, task=True))

    @route("POST", f"{AIGC}/multimodal-generation/generation", "submit")
    def messages_direct(self, call):
        sale = self._sell_messages(call, task=False)
        return answer({"choices": choices(self.links(sale))}, usage={"image_count": sale.n})

    @route("GET", "/api/v1/tasks/{id}", "poll")
    def task(self, call):
        sale = self.sales.get(call.match["id"])
        output = {"task_id": call.match["id"], "task_status": self._status(sale)}
        if output["task_status"] == "FAILED":
            return answer(output | {"code": "InternalError.Algo", "message": "The run failed."})
        if output["task_status"] != "SUCCEEDED":
            return answer(output)
        if sale.request and "messages" in sale.request["input"]:
            output["choices"] = choices(self.links(sale))
        else:
            output["results"] = [{"orig_prompt": sale.prompt, "url": link} for link in self.links(sale)]
            output["task_metrics"] = {"TOTAL": sale.n, "SUCCEEDED": sale.n, "FAILED": 0}
        return answer(output, usage={"image_count": sale.n})

    @route("POST", "/api/v1/tasks/{id}/cancel", "cancel")
    def cancel(self, call):
        sale = self.sales.get(call.match["id"])
        if self._status(sale) != "PENDING":
            return error(400, "UnsupportedOperation", "Only a pending task can be cancelled.")
        sale.cancelled = True
        return Reply({"request_id": str(uuid.uuid4())})

    def _status(self, sale):
        if sale is None:
            return "UNKNOWN"
        if sale.cancelled:
            return "CANCELED"
        if not sale.ready:
            return self.waiting
        return "FAILED" if sale.failed else "SUCCEEDED"

    def _sell_messages(self, call, *, task):
        self.only(call.json["input"], "messages")
        prompt = read_messages(self, call.json["input"]["messages"])
        has_negative = not call.json["model"].startswith(("wan2.7", "qwen-image-2.1"))
        return self._sell(call, prompt, task=task, also="negative_prompt" if has_negative else "")

    def _sell(self, call, prompt, *, task, also=""):
        self.only(call.json, "model input parameters")
        self.require(prompt, "no prompt")
        model, as_task = call.json["model"], call.headers.get("X-DashScope-Async") == "enable"
        if as_task != task or (as_task and model.startswith(DIRECT_ONLY)):
            mode = "asynchronous" if as_task else "synchronous"
            raise Rejected(error(403, "AccessDenied", f"current user api does not support {mode} calls"))
        n = read_parameters(self, model, call.json.get("parameters", {}), also)
        return self.charge(prompt, n, call.json)

    def _accept(self, sale):
        return answer({"task_id": sale.id, "task_status": "PENDING"})
