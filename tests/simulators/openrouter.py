"""Stricter than OpenRouter, which clamps an aspect that the model lacks and drops a parameter that it lacks."""

import time
import uuid

from paintonce.testing.faults import Reply
from paintonce.testing.simulator import Simulator, route

COMMON = "model prompt n aspect_ratio input_references provider session_id user trace "
ASPECTS = "1:1 2:3 3:2 3:4 4:3 9:16 16:9 21:9 "
# By maker: the further fields, the aspects, and the most images out and in.
MAKERS = {
    "openai": ("quality background output_format output_compression", ASPECTS + "auto", 10, 16),
    "google": ("resolution", ASPECTS + "4:5 5:4 1:4 4:1 1:8 8:1", 1, 14),
    "tencent": ("resolution seed size", ASPECTS, 1, 20),
}


def error(status, message, **metadata):
    return Reply({"error": {"code": status, "message": message, "metadata": metadata or None}}, status)


class OpenRouterSimulator(Simulator):
    transport = "openrouter"
    model = "openai/gpt-image-2.6-flare"
    prefix = "/api/v1"
    cost = 0.0125  # of one image

    def refusal(self, kind):
        return {
            "busy": error(402, "Retry after requests settle.", limit_source="openrouter_in_flight_budget"),
            "bad_key": error(401, "User not found."),
            "no_credit": error(402, "Insufficient credits.", limit_source="openrouter_credits"),
            "blocked": error(403, "Your input was flagged.", reasons=["violence"], flagged_input="a red fox"),
            "bad_request": error(400, "Invalid request parameters.", error_type="invalid_request"),
        }[kind]

    @route("POST", "/api/v1/images/jobs", "submit")
    def create_job(self, call):
        body = call.json
        if (maker := body["model"].partition("/")[0]) not in MAKERS:
            return error(404, f"No endpoints found for {body['model']}.", error_type="not_found")
        fields, aspects, most_out, most_in = MAKERS[maker]
        self.only(body, COMMON + fields)
        self.only(body.get("provider", {}), "allow_fallbacks data_collection ignore only options order sort")
        self.require(None not in body.values(), "no field is nullable")
        self.require(body.get("aspect_ratio", "1:1") in aspects.split(), "aspect_ratio")
        self.require(body.get("resolution", "1K") in ("512", "1K", "2K", "4K"), "resolution is a string")
        self.require(1 <= body.get("n", 1) <= most_out, "n")
        self.require(len(references := body.get("input_references", ())) <= most_in, "input_references")
        for reference in references:
            self.require(reference["type"] == "image_url", "a reference's type")
            self.require(reference["image_url"]["url"].startswith(("data:image/", "http")), "URL or data URI")
        id = f"gen-img-{int(time.time())}-{uuid.uuid4().hex[:20]}"
        return Reply(self._job(self.charge(body["prompt"], body.get("n", 1), body, id), "pending"), 202)

    @route("GET", "/api/v1/images/jobs/{id}", "poll")
    def job(self, call):
        sale = self.sales.get(call.match["id"])
        if sale is None:
            return error(404, "Resource not found")
        if not sale.ready:
            return Reply(self._job(sale, "in_progress"))
        if sale.failed:
            return Reply(self._job(sale, "failed") | {"error": "The provider returned an error."})
        usage = {
            "prompt_tokens": 9,
            "completion_tokens": 400,
            "total_tokens": 409,
            "cost": self.cost * sale.n,
        }
        result = {"urls": self.links(sale), "expires_at": int(sale.created) + 86400, "usage": usage}
        return Reply(self._job(sale, "completed") | {"generation_id": sale.id} | result)

    def _job(self, sale, status):
        return {"id": sale.id, "polling_url": f"{self.base_url}/images/jobs/{sale.id}", "status": status}
