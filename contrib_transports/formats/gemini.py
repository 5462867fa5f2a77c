"""Google's `generateContent` body and reply, which gateways pass through."""

from decimal import Decimal
from typing import Any

from paintonce.contrib_transports.formats import flat
from paintonce.plugins.transport import Blocked, Done, Failed, Money, NoImage, Order, Picture, Quote

_TOP_LEVEL = ("safetySettings", "systemInstruction", "tools", "toolConfig")
_BLOCKED = ("SAFETY", "PROHIBITED", "RECITATION", "BLOCKLIST", "SPII")
_USUAL_OUTPUT_LIMIT = 32768
_TOKENS_PER_INPUT_IMAGE = 2240  # at the highest media resolution

# Google reads each name in two spellings.
RESERVED = frozenset(
    {"contents", "model", "seed", "generationConfig", "generation_config", "imageConfig", "image_config"}
    | {"candidateCount", "candidate_count", "responseModalities", "response_modalities", "image_size"}
    | {"aspectRatio", "aspect_ratio", "responseFormat", "response_format", "serviceTier", "service_tier"}
)


def body(order: Order) -> dict[str, Any]:
    """`imageSize` and the request's top-level names go to their places, other parameters to the config."""
    params = dict(order.params)
    top_level = {name: params.pop(name) for name in _TOP_LEVEL if name in params}
    size = str(params.pop("imageSize")) if "imageSize" in params else None
    config = flat.given(
        # Asking for text too lets a refusal explain itself.
        responseModalities=["TEXT", "IMAGE"],
        seed=order.seed,
        imageConfig=flat.given(aspectRatio=order.aspect, imageSize=size) or None,
    )
    images = [{"inlineData": {"mimeType": i.media_type, "data": i.base64()}} for i in order.images]
    contents = [{"role": "user", "parts": [{"text": order.prompt}, *images]}]
    return {"contents": contents, "generationConfig": config | params} | top_level


def read(reply: Any) -> Done | Failed:
    """Decide by whether an image is present, because the list of finish reasons keeps growing."""
    if not reply.keys() & {"candidates", "promptFeedback", "usageMetadata"}:
        raise ValueError("this is not a reply of generateContent")
    candidate = (reply.get("candidates") or [{}])[0]
    # Thoughts can hold drafts of the image.
    parts = [part for part in (candidate.get("content") or {}).get("parts") or () if not part.get("thought")]
    blobs = [part.get("inlineData") or part.get("inline_data") or {} for part in parts]
    if pictures := [Picture(blob["data"]) for blob in blobs if blob.get("data")]:
        return Done(pictures)
    feedback = reply.get("promptFeedback") or {}
    reason = feedback.get("blockReason") or candidate.get("finishReason") or "No candidates"
    texts = [feedback.get("blockReasonMessage"), candidate.get("finishMessage")]
    words = " ".join(filter(None, texts + [part.get("text") for part in parts]))
    blocked = feedback.get("blockReason") or any(word in reason for word in _BLOCKED)
    said = f"{reason}: {words}" if words else reason
    return Failed(Blocked(said) if blocked else NoImage(said), billed="maybe")


def quote(order: Order) -> Quote:
    """The model decides how long it thinks and how many images it draws, up to its output limit."""
    output = order.model.wire.get("max_output_tokens", _USUAL_OUTPUT_LIMIT)
    if isinstance(limit := order.params.get("maxOutputTokens"), int) and limit > 0:
        output = min(output, limit)
    text = order.prompt + str(order.params.get("systemInstruction", ""))
    tokens_in = len(text.encode(errors="replace")) + _TOKENS_PER_INPUT_IMAGE * len(order.images)
    return Quote(order.list_price().expected, price(order, input=tokens_in, image=output))


def price(order: Order, **tokens: int) -> Money | None:
    rates = order.model.wire.get("usd_per_million")
    # Tools, such as search, are billed by uses that no count of tokens shows.
    if not rates or "tools" in order.params or order.model.own_price:
        return None
    millionths = sum(Decimal(rates[kind]) * count for kind, count in tokens.items())
    return Money(millionths * order.rate / Decimal(10**6), "USD")
