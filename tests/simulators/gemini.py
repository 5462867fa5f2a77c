import base64
import re

from paintonce.testing.faults import Reply
from paintonce.testing.simulator import Simulator, route

RPC = "type.googleapis.com/google.rpc."


def error(code, status, message, *details):
    return Reply({"error": {"code": code, "message": message, "status": status, "details": details}}, code)


def quota_error(quota_id):
    return error(
        429,
        "RESOURCE_EXHAUSTED",
        "You exceeded your current quota, please check your plan and billing details.",
        {"@type": RPC + "QuotaFailure", "violations": [{"quotaId": quota_id}]},
        {"@type": RPC + "RetryInfo", "retryDelay": "0.05s"},
    )


def camel_case(value):
    """Google reads `mime_type` as `mimeType`, at any depth."""
    if isinstance(value, dict):
        return {re.sub("_(.)", lambda m: m[1].upper(), k): camel_case(v) for k, v in value.items()}
    return [camel_case(item) for item in value] if isinstance(value, list) else value


class GeminiSimulator(Simulator):
    transport = "gemini"
    model = "gemini-nano-banana-2.1"
    tasks = False
    prefix = "/v1beta"

    def authorized(self, call):
        return call.headers.get("x-goog-api-key") == self.key

    def refusal(self, kind):
        """Moderation is not among these: it answers 200."""
        reason = {"@type": RPC + "ErrorInfo", "reason": "API_KEY_INVALID"}
        return {
            "busy": quota_error("GenerateRequestsPerMinutePerProjectPerModel"),
            "bad_key": error(400, "INVALID_ARGUMENT", "API key not valid.", reason),
            "no_credit": error(429, "RESOURCE_EXHAUSTED", "Your prepayment credits are depleted."),
            "bad_request": error(400, "INVALID_ARGUMENT", "Request contains an invalid argument."),
        }.get(kind)

    @route("POST", "/{version:v1|v1beta}/models/{model}:generateContent", "submit")
    def generate(self, call):
        return self.answer(self.sell(call.json))

    def sell(self, request):
        body = camel_case(request)
        config = body.get("generationConfig", {})
        self.only(body, "contents generationConfig safetySettings systemInstruction tools toolConfig")
        self.only(config, "responseModalities seed imageConfig candidateCount temperature maxOutputTokens")
        self.only(config.get("imageConfig", {}), "aspectRatio imageSize")
        self.require(
            config.get("imageConfig", {}).get("imageSize", "1K") in ("512", "1K", "2K", "4K"), "size"
        )
        self.require(config.get("candidateCount", 1) == 1, "one candidate")
        self.require("IMAGE" in config.get("responseModalities", ["IMAGE"]), "modalities")
        parts = body["contents"][0]["parts"]
        for part in parts:
            self.only(part, "text inlineData")
            self.only(part.get("inlineData", {}), "mimeType data")
        return self.charge("".join(part.get("text", "") for part in parts), request=body)

    def answer(self, sale):
        if sale.failed:
            return Reply({"candidates": [{"finishReason": "IMAGE_OTHER"}]})
        draft, image = (
            {"inlineData": {"mimeType": "image/png", "data": base64.b64encode(self.image(sale, i)).decode()}}
            for i in (1, 0)
        )
        content = {"role": "model", "parts": [draft | {"thought": True}, {"text": "Here it is."}, image]}
        usage = {
            "promptTokenCount": 10,
            "thoughtsTokenCount": 90,
            "candidatesTokenCount": 1130,
            "candidatesTokensDetails": [{"modality": "IMAGE", "tokenCount": 1120}],
        }
        return Reply({"candidates": [{"finishReason": "STOP", "content": content}], "usageMetadata": usage})
