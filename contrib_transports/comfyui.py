"""A ComfyUI server, running a built-in text-to-image graph or the user's own workflow.

`options.workflow` is the path of a workflow exported in API format. `options.inputs` says where each value
goes in it, as `NODE.INPUT` or a list of those: `prompt`, `negative`, `seed`, `width`, `height`, `n`,
`checkpoint`, `image`, `image2` and so on, `mask`, and any further name for `-p` to set. An input that a
request does not set keeps the workflow's value, except for the seed.
"""

import copy
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import httpx
import msgspec
from msgspec.structs import replace

from paintonce.contrib_transports.formats import flat
from paintonce.contrib_transports.formats.common import segment
from paintonce.plugins.transport import (
    BadInput,
    BadRequest,
    Done,
    Endpoint,
    Failed,
    InputImage,
    Lost,
    Model,
    NoImage,
    Order,
    Picture,
    Running,
    Task,
    TaskFailed,
    Transport,
    VendorError,
    read_json,
    read_models,
)

Graph = dict[str, Any]

_SAMPLING = {"steps": 20, "cfg": 7.0, "sampler_name": "euler", "scheduler": "normal", "denoise": 1.0}
_NODES = {
    "load": ("CheckpointLoaderSimple", {"ckpt_name": ""}),
    "prompt": ("CLIPTextEncode", {"text": "", "clip": ["load", 1]}),
    "negative": ("CLIPTextEncode", {"text": "", "clip": ["load", 1]}),
    "canvas": ("EmptyLatentImage", {"width": 1024, "height": 1024, "batch_size": 1}),
    "sample": (
        "KSampler",
        {"model": ["load", 0], "positive": ["prompt", 0], "negative": ["negative", 0]}
        | {"latent_image": ["canvas", 0], "seed": 0, **_SAMPLING},
    ),
    "decode": ("VAEDecode", {"samples": ["sample", 0], "vae": ["load", 2]}),
    "save": ("SaveImage", {"images": ["decode", 0], "filename_prefix": "paintonce/image"}),
}
_GRAPH: Graph = {node: {"class_type": kind, "inputs": inputs} for node, (kind, inputs) in _NODES.items()}
_INPUTS = {
    "checkpoint": "load.ckpt_name",
    "prompt": "prompt.text",
    "negative": "negative.text",
    "width": "canvas.width",
    "height": "canvas.height",
    "n": "canvas.batch_size",
    **{name: f"sample.{name}" for name in ("seed", *_SAMPLING)},
}
_IMAGES = ("image", "image2", "image3", "image4")
_MARK = "paintonce"
_INTERRUPTS_BY_ID = [0, 3, 57]  # older servers stop whichever job is running


class ComfyUI(Transport):
    base_url = "http://127.0.0.1:8188"
    needs_key = False
    free = True
    models = read_models(__file__)
    default_model = "auto"
    # Its web framework's words for a graph that validation chokes on, as it would again.
    phrases = {"got itself in trouble": BadRequest}
    reserved = frozenset(
        {"checkpoint", "prompt", "negative", "seed", "width", "height", "n", "mask", *_IMAGES}
    )
    option_names = frozenset({"workflow", "inputs"})
    concurrency = 4  # the server runs one at a time, and each poll reads its whole queue

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        self._own_workflow: str = endpoint.options.get("workflow", "")
        self._inputs: Mapping[str, str | list[str]] = _INPUTS
        if self._own_workflow:
            self._inputs = endpoint.options.get("inputs", {})
            # A workflow can hold partner nodes, which are billed.
            self.free = False  # type: ignore[misc]

    def check(self, order: Order) -> None:
        asked = self._values(order).keys() | _uploads(order).keys()
        if missing := ", ".join(sorted(asked - self._inputs.keys())):
            graph = "The workflow" if self._own_workflow else "The built-in graph"
            raise BadInput(
                f"{graph} has no input for: {missing}.",
                "In the provider's options, name a `workflow` and say in `inputs` where each value goes, "
                'as in inputs = { prompt = "6.text" }.',
            )

    def _values(self, order: Order) -> dict[str, Any]:
        asked = flat.given(
            checkpoint=None if order.model.name == self.default_model else order.model.name,
            prompt=order.prompt,
            negative=order.negative,
            # The workflow's own seed would paint the same picture each time, and its own count any number.
            seed=order.certain_seed if "seed" in self._inputs else order.seed,
            n=order.n if order.n > 1 or "n" in self._inputs else None,
        )
        return asked | flat.dimensions(order) | order.params

    async def prepare(self, order: Order) -> Order:
        values = {
            name: await self._upload(image, f"{order.token}-{name}")
            for name, image in _uploads(order).items()
        }
        if not self._own_workflow and order.model.name == self.default_model:
            checkpoints = await self.call("GET", "/models/checkpoints")
            if not checkpoints:
                raise BadRequest("The server has no checkpoint. Put one in its models/checkpoints folder.")
            values["checkpoint"] = checkpoints[0]
        return replace(order, params=order.params | values)

    async def _upload(self, image: InputImage, stem: str) -> str:
        stored = await self.call(
            "POST", "/upload/image", files={"image": image.part(stem)}, data={"subfolder": _MARK}
        )
        # The server renames a file whose name is taken.
        return "/".join(filter(None, [stored.get("subfolder"), stored["name"]]))

    def submit(self, order: Order) -> httpx.Request:
        graph = _read_workflow(self._own_workflow) if self._own_workflow else copy.deepcopy(_GRAPH)
        for name, value in self._values(order).items():
            places = self._inputs[name]
            for place in [places] if isinstance(places, str) else places:
                node, _, field = place.partition(".")
                if field not in graph.get(node, {}).get("inputs", {}):
                    raise BadRequest(f"options.inputs sends {name} to {place}, which the workflow lacks.")
                graph[node]["inputs"][field] = value
        # A graph equal to the last one does not run, and reports the earlier files even if they are gone.
        for step in graph.values():
            if isinstance(step["inputs"].get("filename_prefix"), str):
                step["inputs"]["filename_prefix"] += f"_{order.token}"
        body = {"prompt_id": order.token, "extra_data": {_MARK: order.token}, "prompt": graph}
        return self.request("POST", "/prompt", json=body)

    def read_submit(self, response: httpx.Response, order: Order) -> Task:
        # An older server makes up its own id. Outputs with `node_errors` are dropped while the others run.
        reply = read_json(response)
        return Task(reply["prompt_id"], flat.given(dropped=_node_errors(reply) or None))

    async def poll(self, task: Task, order: Order) -> Running | Done | Failed:
        # A job moves from the queue to the history, so reading them the other way round could miss it.
        running, waiting = await self._queue()
        if task.id in running:
            return Running(detail="running")
        if task.id in waiting:
            return Running(detail=f"number {list(waiting).index(task.id) + 1} in the queue")
        entry = (await self._history(task.id)).get(task.id)
        if entry is None:
            return Failed(Lost("The job is in neither the queue nor the history. A restart empties both."))
        status, dropped = entry.get("status") or {}, task.data.get("dropped", "")
        if status.get("status_str") == "error":
            error: VendorError = TaskFailed(_last_words(status["messages"]))
        elif pictures := self._pictures(entry["outputs"], order):
            return Done(pictures, note=dropped)
        else:
            error = NoImage(f"The graph saved no image. {dropped}".strip())
        return Failed(error, billed="maybe" if self._own_workflow else "no")

    def _pictures(self, outputs: Any, order: Order) -> list[Picture]:
        files = [file for output in outputs.values() for file in output.get("images", ())]
        queries = [{name: file[name] for name in ("filename", "subfolder", "type")} for file in files]
        seed = self._values(order).get("seed")
        return [
            Picture(f"{self.endpoint.base_url}/view?{urlencode(query)}", seed=seed)
            for query in queries
            if query["type"] == "output"  # the others are previews
        ]

    async def cancel(self, task: Task, order: Order) -> bool:
        # Both calls answer 200 whatever happened, so only the queue and the history can confirm.
        _, waited = await self._queue()
        await self.send("POST", "/queue", json={"delete": [task.id]})
        running, waiting = await self._queue()
        if task.id in running:
            version = (await self.call("GET", "/system_stats"))["system"].get("comfyui_version", "")
            if [int(part) for part in re.findall(r"\d+", version)] >= _INTERRUPTS_BY_ID:
                await self.send("POST", "/interrupt", json={"prompt_id": task.id})
            return False
        return task.id in waited and task.id not in waiting and not await self._history(task.id)

    async def find(self, order: Order, sent_at: float) -> Task | None:
        running, waiting = await self._queue()
        # Under an older server's own id, only the mark shows that the job is ours.
        history = await self._history(order.token) or await self.call("GET", "/history?max_items=200")
        marks = running | waiting | {id: entry["prompt"][3] for id, entry in history.items()}
        return next((Task(id) for id, extra in marks.items() if extra.get(_MARK) == order.token), None)

    async def _queue(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The running and the waiting jobs in order of service, each id with its `extra_data`."""
        queue = await self.call("GET", "/queue")
        running, waiting = (
            {item[1]: item[3] for item in sorted(queue[part], key=lambda item: item[0])}
            for part in ("queue_running", "queue_pending")
        )
        return running, waiting

    async def _history(self, id: str) -> Any:
        return await self.call("GET", f"/history/{segment(id)}")

    @classmethod
    def unlisted(cls, name: str) -> Model:
        """Any other name is a checkpoint's file name."""
        return replace(cls.models[cls.default_model], name=name, listed=False)

    def explain(self, body: Any) -> tuple[str, str]:
        error = body["error"]
        parts = [error["message"], error.get("details"), _node_errors(body)]
        return error["type"], " ".join(filter(None, parts))


def _uploads(order: Order) -> dict[str, InputImage]:
    return dict(zip(_IMAGES[: len(order.images)], order.images, strict=True)) | flat.given(mask=order.mask)


def _read_workflow(name: str) -> Graph:
    path = Path(name).expanduser()
    if not path.is_absolute():
        raise BadRequest(f"options.workflow must be an absolute path, and {name!r} is not.")
    try:
        graph = msgspec.json.decode(path.read_bytes(), type=Graph)
    except (OSError, ValueError) as error:
        raise BadRequest(f"Cannot read the workflow {path}: {error}") from error
    if not all(isinstance(node, dict) and {"class_type", "inputs"} <= node.keys() for node in graph.values()):
        raise BadRequest(f"{path} is not in API format. In ComfyUI, save it with Export (API).")
    return graph


def _node_errors(reply: Any) -> str:
    return "; ".join(
        f"{node['class_type']}: {error['message']} {error.get('details', '')}".strip()
        for node in (reply.get("node_errors") or {}).values()
        for error in node["errors"]
    )


def _last_words(messages: Any) -> str:
    for event, facts in messages:
        if event == "execution_error":
            return f"{facts['node_type']} failed: {facts['exception_message'].strip()}"
    return "The job was interrupted."
