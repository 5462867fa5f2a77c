import re
import uuid

from paintonce.testing.faults import Reply
from paintonce.testing.simulator import Simulator, route


def error(status, message):
    return Reply({"errors": {"message": message}, "request_id": "r1"}, status)


class ModelScopeSimulator(Simulator):
    transport = "modelscope"
    model = "Qwen/Qwen-Image-2512"

    def refusal(self, kind):
        return {
            "busy": error(429, "Request limit exceeded, please slow down."),
            "bad_key": error(401, "Authentication failed, please make sure that a valid token is supplied."),
            "no_credit": error(429, "You exceeded your current quota"),
            "bad_request": error(400, "submit failed with status code: 40212"),
        }.get(kind)

    @route("POST", "/v1/images/generations", "submit")
    def submit(self, call):
        body = call.json
        self.require(call.headers.get("X-ModelScope-Async-Mode") == "true", "async mode")
        self.only(body, "model prompt negative_prompt size seed steps guidance image_url loras")
        self.require("/" in body["model"] and len(body["prompt"]) < 2000, "model and prompt")
        self.require(re.fullmatch(r"\d+x\d+", body.get("size", "760x1280")), "size")
        self.require(0 <= body.get("seed", 0) < 2**31, "seed")
        sale = self.charge(body["prompt"], request=body, id=str(uuid.uuid4().int >> 80))
        return Reply({"task_status": "SUCCEED", "task_id": sale.id, "request_id": "r1"})

    @route("GET", "/v1/tasks/{id}", "poll")
    def poll(self, call):
        sale = self.sales.get(call.match["id"])
        if sale is None or call.headers.get("X-ModelScope-Task-Type") != "image_generation":
            return error(500, "task not found")
        if sale.cancelled or (sale.ready and sale.failed):
            return Reply({"task_status": "FAILED", "errors": {"code": 500, "message": "Inference failed."}})
        if not sale.ready:
            return Reply({"task_status": "PROCESSING", "task_id": ""})
        return Reply({"task_status": "SUCCEED", "task_id": "", "output_images": self.links(sale)})
