import base64

from paintonce.testing.faults import Reply
from paintonce.testing.simulator import Simulator, route

COMMON = "prompt negative_prompt width height seed "
NOT_FOUND = Reply({"error": "job not found"}, 404)


class SdCppSimulator(Simulator):
    transport = "sdcpp"
    model = "loaded"
    masks = {"loaded": "white", "sdapi": "white"}
    free = True
    started = False  # whether unfinished jobs are generating

    def authorized(self, call):
        return True

    def refusal(self, kind):
        return {
            "busy": Reply({"error": "job queue is full"}, 429),
            "bad_request": Reply({"error": "invalid generation parameters"}, 400),
        }.get(kind)

    def _images(self, sale):
        return [base64.b64encode(self.image(sale, index)).decode() for index in range(sale.n)]

    @route("POST", "/sdcpp/v1/img_gen", "submit")
    def submit(self, call):
        body = call.json
        self.only(
            body, COMMON + "batch_count output_format sample_params init_image strength mask_image ref_images"
        )
        self.require(body.get("prompt") and 1 <= body.get("batch_count", 1) <= 8, "prompt and count")
        sale = self.charge(body["prompt"], body.get("batch_count", 1), body)
        url = f"/sdcpp/v1/jobs/{sale.id}"
        return Reply({"id": sale.id, "kind": "img_gen", "status": "queued", "poll_url": url}, 202)

    @route("GET", "/sdcpp/v1/jobs/{id}", "poll")
    def job(self, call):
        if not (sale := self.sales.get(call.match["id"])):
            return NOT_FOUND
        if sale.cancelled:
            state = {"status": "cancelled", "error": {"code": "cancelled", "message": "job cancelled"}}
        elif not sale.ready:
            state = {"status": "generating"} if self.started else {"status": "queued", "queue_position": 2}
        elif sale.failed:
            state = {"status": "failed", "error": {"code": "generation_failed", "message": "no results"}}
        else:
            images = [{"index": i, "b64_json": image} for i, image in enumerate(self._images(sale))]
            state = {"status": "completed", "result": {"output_format": "png", "images": images}}
        return Reply({"id": sale.id, "queue_position": 0, "result": None, "error": None} | state)

    @route("POST", "/sdcpp/v1/jobs/{id}/cancel", "cancel")
    def cancel(self, call):
        if (sale := self.sales.get(call.match["id"])) and not sale.ready:
            if self.started:
                return Reply({"error": "job is generating"}, 409)
            sale.cancelled = True
        return self.job(call)

    @route("POST", "/sdapi/v1/{route:txt2img|img2img}", "submit")
    def blocking(self, call):
        body, edit = call.json, call.match["route"] == "img2img"
        self.only(body, COMMON + "batch_size steps cfg_scale" + " init_images mask denoising_strength" * edit)
        self.require(not edit or isinstance(body.get("init_images"), list), "init_images")
        sale = self.charge(body["prompt"], body.get("batch_size", 1), body)
        return Reply({"images": self._images(sale), "parameters": body, "info": ""})
