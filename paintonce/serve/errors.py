"""Errors in OpenAI's shape. Clients resend after 408, 409, 429 and 5xx, so none of those follows a charge."""

import msgspec
from aiohttp import web

from paintonce import BadInput, DaemonUnavailable, NotFound, PaintonceError, Paused
from paintonce.ipc.apps import Outcome
from paintonce.serve.fields import BadField
from paintonce.web import Refusal

_TYPES = {
    401: "authentication_error",
    402: "insufficient_quota",
    429: "rate_limit_error",
    503: "server_error",
}
_OPENAI_CODES = {
    "BAD_TOKEN": "invalid_api_key",
    "UNKNOWN_MODEL": "model_not_found",
    "CONTENT_BLOCKED": "moderation_blocked",
}
_BUDGET_STEP = (
    "Its user can set the cap with `paintonce apps set {app} --budget '5 USD'`, in the vendor's currency."
)
_SHELL_WORDS = {
    "with --image": "as `image`",
    "Add --image": "Add `image`",
    "Add --mask": "Add `mask`",
    "with -m": "with `model`",
    " with --price 'AMOUNT CURRENCY', or": "",
}
_REPEAT = "Repeat the request later. If it was bought, the repeat gets that picture."


class ApiError(Refusal):
    def __init__(
        self, status: int, code: str, message: str, *, billed: str = "no", param: str | None = None
    ) -> None:
        super().__init__(status, _OPENAI_CODES.get(code, code.lower()), message)
        self.billed, self.param = billed, param


def before_buying(error: PaintonceError, app: str) -> ApiError:
    if error.code == "BAD_TOKEN":
        status = 401
    elif error.code in ("NO_BUDGET", "BUDGET_CURRENCY"):
        return ApiError(402, error.code, f"{error.message} {_BUDGET_STEP.format(app=app)}")
    elif isinstance(error, Paused) or error.code == "PRICE_UNKNOWN":
        status = 402
    elif isinstance(error, BadInput):
        status = 404 if isinstance(error, NotFound) else 400
    elif isinstance(error, DaemonUnavailable) or error.code == "INTERNAL":
        return after_buying(error)  # it may have taken the request before it went
    else:
        status = 422
    param = error.name if isinstance(error, BadField) else None
    said = f"{error.message} {error.next_step}".strip()
    for shell, http in _SHELL_WORDS.items():
        said = said.replace(shell, http)
    return ApiError(status, error.code, said, param=param)


def after_buying(error: PaintonceError) -> ApiError:
    if error.code == "BAD_TOKEN":
        return ApiError(401, error.code, "The app has been removed.", billed="maybe")
    return ApiError(422, error.code, f"{error.message} {_REPEAT}", billed="maybe")


def without_pictures(outcome: Outcome) -> ApiError:
    billed = {job.billed for job in outcome.jobs}
    surest = next((word for word in ("yes", "maybe") if word in billed), "no")
    code, said = (
        (outcome.problem.code, str(outcome.problem))
        if outcome.problem
        else ("NO_IMAGE", "It has no picture.")
    )
    if surest != "no":
        said += " Repeating the request now will not buy it again."
    return ApiError(402 if outcome.paused else 422, code, said, billed=surest)


def body(refusal: Refusal) -> bytes:
    error = {
        "message": refusal.message.encode(errors="replace").decode(),
        "type": _TYPES.get(refusal.status, "invalid_request_error"),
        "param": refusal.param if isinstance(refusal, ApiError) else None,
        "code": refusal.code,
        "billed": refusal.billed if isinstance(refusal, ApiError) else "no",
    }
    return msgspec.json.encode({"error": error})


def response(request: web.Request, refusal: Refusal) -> web.Response:
    may_retry = refusal.status in (408, 429, 503)
    headers = {"Retry-After": "2"} if may_retry else {"x-should-retry": "false"}
    if refusal.status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    # Open WebUI shows nothing of an error but the reason phrase.
    reason = one_line(refusal.message)
    return web.Response(
        status=refusal.status,
        reason=reason,
        headers=headers,
        body=body(refusal),
        content_type="application/json",
    )


def one_line(text: str) -> str:
    """Fit for a header, whatever a user or a vendor has put in it."""
    return "".join(each if " " <= each <= "~" else "?" for each in " ".join(text[:300].split()))
