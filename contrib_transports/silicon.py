"""SiliconFlow. Its one route looks like OpenAI's, but has other names and ignores those it does not know."""

from collections.abc import Sequence

import httpx

from paintonce.contrib_transports.formats import flat, openai
from paintonce.contrib_transports.formats.common import assumed, outcome
from paintonce.plugins.transport import (
    BadRequest,
    Blocked,
    Busy,
    Done,
    Failed,
    Model,
    NoCredit,
    Order,
    Quote,
    Transport,
    read_json,
    read_models,
)

_INTERNATIONAL = "api.siliconflow.com"
_IMAGE_FIELDS = ("image", "image2", "image3")


class Silicon(Transport):
    base_url = "https://api.siliconflow.cn/v1"
    key_env = ("SILICONFLOW_API_KEY",)
    hosts = (_INTERNATIONAL,)
    models = read_models(__file__)
    default_model = "Qwen/Qwen-Image"
    phrases = {
        "^429 .*IPD": NoCredit,  # the daily limit does not lift while we wait
        "^451 ": Blocked,
        "^403 (?!30001:|50505:)": BadRequest,  # it is about one model, not about the key
    }
    reserved = openai.RESERVED | {*_IMAGE_FIELDS, "input_image"}
    # With watermark = false, the legal duty to label an image as made by AI passes to the user.
    option_names = frozenset({"watermark"})
    codes = {"30001": NoCredit, "50505": Busy}
    concurrency = 2
    result_lifetime = 3600

    @classmethod
    def unlisted(cls, name: str) -> Model:
        # Other models take an input image, ignore it, and bill for an unrelated picture.
        fields: Sequence[str] = ()
        if "kontext" in name.lower():
            fields = ["input_image"]
        elif "edit" in name.lower():
            fields = _IMAGE_FIELDS
        return assumed(name, task=False, max_count=1, images=(0, len(fields)), wire={"image_fields": fields})

    @classmethod
    def normalize(cls, base_url: str) -> str:
        return openai.normalize(base_url, "/v1")

    def quote(self, order: Order) -> Quote:
        # The list holds the prices of the China site.
        return Quote() if _INTERNATIONAL in self.endpoint.base_url else super().quote(order)

    def submit(self, order: Order) -> httpx.Request:
        model = order.model
        asked = flat.given(
            model=model.name,
            prompt=order.prompt,
            negative_prompt=order.negative,
            image_size=order.size.text() if order.size else None,
            aspect_ratio=order.aspect,
            batch_size=order.n if order.n > 1 else None,  # only if the config says that a model has it
            seed=order.seed,
        )
        # The size is required, except by the models that edit.
        usual = {} if model.images[1] else {"image_size": next(iter(model.sizes), "1024x1024")}
        names = model.wire.get("image_fields", _IMAGE_FIELDS)
        images = {names[index]: image.data_uri() for index, image in enumerate(order.images)}
        return self.request(
            "POST",
            "/images/generations",
            json=usual | model.wire.get("required", {}) | order.params | asked | images,
            headers={"X-Enable-Watermark": "0"} if self.endpoint.options.get("watermark") is False else {},
        )

    def read_submit(self, response: httpx.Response, order: Order) -> Done | Failed:
        body = read_json(response)
        # `data` repeats `images`.
        items = body.get("images") or body["data" if "data" in body else "images"]
        return outcome(openai.sources(items), body, seed=body.get("seed"))
