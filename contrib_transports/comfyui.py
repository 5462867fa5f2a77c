"""A ComfyUI server, running a built-in text-to-image graph or the user's own workflow.

`options.workflow` is the path of a workflow exported in API format. `options.inputs` says where each value
goes in it, as `NODE.INPUT` or a list of those: `prompt`, `negative`, `seed`, `width`, `height`, `n`,
`checkpoint`, `image`, `image2` and so on, `mask`, and any further name for `-p` to set. An input that a
request does not set keeps the workflow's value, except for the seed. With `options.partner_key`, the provider's
key is that of a Comfy account, for partner nodes.
"""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from typing import Any
from urllib.parse import urlencode

import httpx
from msgspec.structs import replace

from paintonce.contrib_transports.formats import comfyui as graphs
from paintonce.contrib_transports.formats import flat
from paintonce.contrib_transports.formats.common import segment
from paintonce.plugins.transport import (
    BadInput,
    BadKey,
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

_IMAGES = ("image", "image2", "image3", "image4")
_MARK = "paintonce"
_MOST_FILES = 256
_FIRST_BYTES = (b"\x89PNG", b"RIFF", b"<svg", b"<?xm")
_PICTURE = re.compile(r"\.(png|jpe?g|webp|gif|avif|bmp|tiff?|jxl|svg)$", re.IGNORECASE)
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
    option_names = frozenset({"workflow", "inputs", "partner_key"})
    concurrency = 4  # the server runs one at a time, and each poll reads its whole queue

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        self._own_workflow: str = endpoint.options.get("workflow", "")
        self._is_partner_key = bool(endpoint.options.get("partner_key"))
        self._inputs: graphs.Places = graphs.BUILT_IN_PLACES
        if self._own_workflow:
            self._inputs = endpoint.options.get("inputs", {})
            # A workflow can hold partner nodes, which are billed.
            self.free = False  # type: ignore[misc]

    def credentials(self, key: str) -> Mapping[str, str]:
        return {} if self._is_partner_key else self.auth(key)

    def check(self, order: Order) -> None:
        asked = self._values(order).keys() | _uploads(order).keys()
        if "prompt" not in self._inputs and not self._has_prompt:
            asked.remove("prompt")  # as for an upscaler, where it only names the picture
        if missing := ", ".join(sorted(asked - self._inputs.keys())):
            graph = "The workflow" if self._own_workflow else "The built-in graph"
            raise BadInput(
                f"{graph} has no input for: {missing}.",
                "In the provider's options, name a `workflow` and say in `inputs` where each value goes, "
                'as in inputs = { prompt = "6.text" }.',
            )

    @cached_property
    def _has_prompt(self) -> bool:
        try:
            return graphs.has_prompt(graphs.read(self._own_workflow))
        except BadRequest as error:
            raise BadInput(str(error)) from None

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
        values = {name: await self._upload(image) for name, image in _uploads(order).items()}
        if not self._own_workflow and order.model.name == self.default_model:
            checkpoints = await self.call("GET", "/models/checkpoints")
            if not checkpoints:
                raise BadRequest("The server has no checkpoint. Put one in its models/checkpoints folder.")
            values["checkpoint"] = checkpoints[0]
        return replace(order, params=order.params | values)

    async def _upload(self, image: InputImage) -> str:
        # Uploads cannot be deleted, but the server keeps one copy of the same bytes under the same name.
        stem = hashlib.sha256(image.data).hexdigest()[:32]
        stored = await self.call(
            "POST", "/upload/image", files={"image": image.part(stem)}, data={"subfolder": _MARK}
        )
        # The server renames a file whose name is taken.
        return "/".join(filter(None, [stored.get("subfolder"), stored["name"]]))

    def submit(self, order: Order) -> httpx.Request:
        extra = {_MARK: order.token}
        if self._is_partner_key:
            if not self.endpoint.key:
                raise BadKey("options.partner_key is set, so partner nodes need a key of your Comfy account")
            extra["api_key_comfy_org"] = self.endpoint.key
        body = {"prompt_id": order.token, "extra_data": extra, "prompt": self._graph(order)}
        return self.request("POST", "/prompt", json=body)

    def _graph(self, order: Order) -> graphs.Graph:
        graph = graphs.read(self._own_workflow) if self._own_workflow else graphs.built_in()
        values = {
            name: value
            for name, value in self._values(order).items()
            if name != "prompt" or name in self._inputs
        }
        if missing := values.keys() - self._inputs.keys():
            raise BadRequest(f"options.inputs no longer has a place for {min(missing)}.")
        return graphs.fill(graph, values, self._inputs, order.token)

    def read_submit(self, response: httpx.Response, order: Order) -> Task:
        # An older server makes up its own id. Outputs with `node_errors` are dropped while the others run.
        reply = read_json(response)
        data = flat.given(dropped=_node_errors(reply) or None)
        if sent := response.request.content:  # a reply that is read again after a crash has none
            # The workflow's file may change before these are needed.
            data["saved"] = json.dumps(graphs.saved_names(json.loads(sent)["prompt"]))
        return Task(reply["prompt_id"], data)

    async def poll(self, task: Task, order: Order) -> Running | Done | Failed:
        # A job moves from the queue to the history, so reading them the other way round could miss it.
        running, waiting = await self._queue()
        if task.id in running:
            return Running(detail="running")
        if task.id in waiting:
            return Running(detail=f"number {list(waiting).index(task.id) + 1} in the queue")
        entry = (await self._history(task.id)).get(task.id)
        if entry is None:
            if files := await self._left_on_disk(task, order):
                return Done(self._pictures(files, order))
            return Failed(Lost("The job is in neither the queue nor the history. A restart empties both."))
        status, dropped = entry.get("status") or {}, task.data.get("dropped", "")
        if status.get("status_str") == "error":
            error: VendorError = TaskFailed(_last_words(status["messages"]))
        elif pictures := self._pictures(_saved_pictures(entry["outputs"]), order):
            return Done(pictures, note=dropped)
        else:
            error = NoImage(f"The graph saved no image. {dropped}".strip())
        return Failed(error, billed="maybe" if self._own_workflow else "no")

    def _pictures(self, files: list[Any], order: Order) -> list[Picture]:
        queries = [{name: file[name] for name in ("filename", "subfolder", "type")} for file in files]
        seed = self._values(order).get("seed")
        return [Picture(f"{self.endpoint.base_url}/view?{urlencode(query)}", seed=seed) for query in queries]

    async def _left_on_disk(self, task: Task, order: Order) -> list[Any]:
        """The files of a job that the server has forgotten. They have our token in their names."""
        try:
            saved = task.data.get("saved")
            names = json.loads(saved) if saved else graphs.saved_names(self._graph(order))
        except BadRequest:
            return []  # the workflow has gone, or changed
        files = []
        for name, nodes in Counter(names).items():
            # With some node's picture missing, the others may be mere steps on the way to it.
            if len(found := await self._numbered_files(name)) < nodes:
                return []
            files += found
        return files

    async def _numbered_files(self, name: str) -> list[Any]:
        prefix, _, ending = name.rpartition(".")
        subfolder, _, stem = prefix.replace("\\", "/").rpartition("/")
        files = []
        for number in range(1, _MOST_FILES + 1):
            file = {"filename": f"{stem}_{number:05}_.{ending}", "subfolder": subfolder, "type": "output"}
            response = await self.send("GET", "/view", params=file, headers={"Range": "bytes=0-3"})
            if response.is_server_error:
                raise self.error(response)
            if not response.content.startswith(_FIRST_BYTES):
                break
            files.append(file)
        return files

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
        if ours := [id for id, extra in marks.items() if extra.get(_MARK) == order.token]:
            return Task(ours[0])
        task = Task(order.token)
        return task if await self._left_on_disk(task, order) else None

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


def _saved_pictures(outputs: Any) -> list[Any]:
    """Previews and videos are among the `images` too.

    Still pictures come before animated ones, and the workflow's own files before our spare copies. A custom node
    may report none of its own.
    """
    ranked: dict[tuple[bool, bool], list[Any]] = {}
    for node, output in outputs.items():
        rank = any(output.get("animated", ())), node.endswith(graphs.SPARE)
        for file in output.get("images", ()):
            if file["type"] == "output" and _PICTURE.search(file["filename"]):
                ranked.setdefault(rank, []).append(file)
    return ranked[min(ranked)] if ranked else []


def _node_errors(reply: Any) -> str:
    return "; ".join(
        f"{node['class_type']}: {error['message']} {error.get('details', '')}".strip()
        for node in (reply.get("node_errors") or {}).values()
        for error in node["errors"]
    )


def _last_words(messages: Any) -> str:
    for event, facts in messages:
        if event == "execution_error":
            said = f"{facts['node_type']} failed: {facts['exception_message'].strip()}"
            return f"{said} Partner nodes need options.partner_key." if "Please login" in said else said
    return "The job was interrupted."
