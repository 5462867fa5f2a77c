"""OpenVINO Model Server: self-hosted and free, with a strict variant of OpenAI's format."""

import httpx

from paintonce.contrib_transports.formats import openai
from paintonce.contrib_transports.formats.common import assumed, outcome
from paintonce.plugins.transport import (
    BadKey,
    Busy,
    Done,
    Failed,
    Model,
    Order,
    Transport,
    read_json,
    read_models,
)


class Ovms(Transport):
    base_url = "http://localhost:8000/v3"
    needs_key = False
    free = True
    models = read_models(__file__)
    default_model = "OpenVINO/stable-diffusion-v1-5-int8-ov"
    # The server has no status for these two, so both arrive as 500.
    phrases = {"invalid or missing api-key": BadKey, "not loaded yet": Busy}
    reserved = openai.RESERVED | {"rng_seed", "num_images_per_prompt"}
    concurrency = 1

    @classmethod
    def unlisted(cls, name: str) -> Model:
        return assumed(name, task=False, negative="flux" not in name.lower(), images=(0, 1), mask="white")

    @classmethod
    def normalize(cls, base_url: str) -> str:
        return openai.normalize(base_url, "/v3")

    def submit(self, order: Order) -> httpx.Request:
        # With a seed of ours, sending again after a crash asks for the same picture.
        fields = openai.fields(order) | {"rng_seed": order.certain_seed}
        fields.pop("seed", None)
        return openai.build(self.request, order, order.model.wire.get("defaults", {}) | fields)

    def read_submit(self, response: httpx.Response, order: Order) -> Done | Failed:
        body = read_json(response)
        return outcome(openai.sources(body["data"]), body, seed=order.certain_seed)
