import re
import uuid
from pathlib import Path

from paintonce.testing.faults import Reply
from paintonce.testing.simulator import Simulator, route

# Each class's inputs. A link is marked with the type that it must lead to.
NODES = {
    "CheckpointLoaderSimple": "ckpt_name",
    "CLIPTextEncode": "text clip:CLIP",
    "EmptyLatentImage": "width height batch_size",
    "KSampler": "model:MODEL seed steps cfg sampler_name scheduler denoise "
    "positive:CONDITIONING negative:CONDITIONING latent_image:LATENT",
    "VAEDecode": "samples:LATENT vae:VAE",
    "LoadImage": "image",
    "JoinImageWithAlpha": "image:IMAGE alpha:MASK",
    "SaveImage": "images:IMAGE filename_prefix",
    "SaveAnimatedWEBP": "images:IMAGE filename_prefix fps",
    "Image Saver": "images:IMAGE filename",  # a custom node
    "VHS_VideoCombine": "images:IMAGE filename_prefix frame_rate",
}
ENDINGS = {"SaveImage": "png", "SaveAnimatedWEBP": "webp"}
OUTPUTS = {
    "CheckpointLoaderSimple": ["MODEL", "CLIP", "VAE"],
    "CLIPTextEncode": ["CONDITIONING"],
    "EmptyLatentImage": ["LATENT"],
    "KSampler": ["LATENT"],
    "VAEDecode": ["IMAGE"],
    "LoadImage": ["IMAGE", "MASK"],
    "JoinImageWithAlpha": ["IMAGE"],
}
NODE_ERRORS = {
    "4": {
        "class_type": "CheckpointLoaderSimple",
        "dependent_outputs": ["9"],
        "errors": [{"type": "value_not_in_list", "message": "Value not in list", "details": "ckpt_name"}],
    }
}


def values(graph, name):
    return [node["inputs"][name] for node in graph.values() if name in node["inputs"]]


class ComfyUISimulator(Simulator):
    transport = "comfyui"
    model = "auto"
    masks = {"auto": "alpha"}  # as LoadImage reads one
    mask_options = {
        "workflow": str(Path(__file__).with_name("comfyui_inpainting.json")),
        "inputs": {"prompt": "2.text", "image": "3.image", "mask": "3.image"},
    }
    finds_tasks = True
    free = True
    version = "0.3.64"
    honours_ids = True
    started = False  # whether the first unfinished job is running
    checkpoints = ("sdxl.safetensors", "sd15.safetensors")

    def __init__(self, **options):
        super().__init__(**options)
        self.uploads = {}  # by name
        self.on_disk = {}  # the images of jobs that a restart has taken out of the history, by path

    def restart(self):
        for sale in self.sales.values():
            for node in sale.request["prompt"].values():
                if sale.ready and (ending := ENDINGS.get(node["class_type"])):
                    prefix = node["inputs"]["filename_prefix"].replace("%year%", "2027")
                    for i in range(sale.n):
                        self.on_disk[f"{prefix}_{i + 1:05}_.{ending}"] = self.image(sale, i)
        self.forget()

    def authorized(self, call):
        return True

    def refusal(self, kind):
        error = {"type": "prompt_outputs_failed_validation", "message": "Validation failed.", "details": ""}
        return Reply({"error": error, "node_errors": NODE_ERRORS}, 400) if kind == "bad_request" else None

    def _validate(self, graph):
        for node in graph.values():
            self.require(node["class_type"] in NODES, "class_type")
            inputs = dict(field.partition(":")[::2] for field in NODES[node["class_type"]].split())
            self.require(node["inputs"].keys() == inputs.keys(), f"inputs of {node['class_type']}")
            for name, kind in inputs.items():
                if kind:
                    source, index = node["inputs"][name]
                    self.require(OUTPUTS[graph[source]["class_type"]][index] == kind, f"link {name}")
        self.require(set(values(graph, "ckpt_name")) <= set(self.checkpoints), "ckpt_name")

    def _item(self, sale):
        request = sale.request
        return [request["number"], sale.id, request["prompt"], request.get("extra_data", {}), []]

    @route("POST", "/prompt", "submit")
    def submit(self, call):
        body, graph = call.json, call.json["prompt"]
        self.only(body, "prompt prompt_id client_id extra_data front")
        self.require("Origin" not in call.headers, "Origin")
        self._validate(graph)
        id = body.get("prompt_id") if self.honours_ids else None
        self.require(id is None or id == str(uuid.UUID(id)), "prompt_id")
        texts = [graph[node]["inputs"]["text"] for node, _ in values(graph, "positive")]
        count = max(values(graph, "batch_size"), default=1)
        sale = self.charge("".join(texts), count, body | {"number": len(self.sales)}, id)
        return Reply({"prompt_id": sale.id, "number": sale.request["number"], "node_errors": {}})

    def _unfinished(self):
        items = [self._item(sale) for sale in list(self.sales.values()) if not (sale.ready or sale.cancelled)]
        return items[: self.started], items[self.started :]

    @route("GET", "/queue", "poll")
    def queue(self, call):
        running, pending = self._unfinished()
        return Reply({"queue_running": running, "queue_pending": pending[::-1]})

    def _entry(self, sale):
        images = [{"filename": f"{i}.png", "subfolder": sale.id, "type": "output"} for i in range(sale.n)]
        preview = {"filename": "preview.png", "subfolder": "", "type": "temp"}
        outputs, last = {"9": {"images": images}, "10": {"images": [preview]}}, ["execution_success", {}]
        if sale.cancelled:
            outputs, last = {}, ["execution_interrupted", {}]
        elif sale.failed:
            facts = {"node_type": "KSampler", "exception_message": "Out of memory\n"}
            outputs, last = {}, ["execution_error", facts]
        status = {
            "status_str": "success" if outputs else "error",
            "completed": bool(outputs),
            "messages": [last],
        }
        return {"prompt": self._item(sale), "outputs": outputs, "status": status, "meta": {}}

    @route("GET", "/history", "other")
    @route("GET", "/history/{id}", "other")
    def history(self, call):
        sales = [sale for id, sale in list(self.sales.items()) if call.match.get("id", id) == id]
        ended = [sale for sale in sales if (sale.ready or sale.cancelled) and not sale.request.get("deleted")]
        return Reply({sale.id: self._entry(sale) for sale in ended})

    @route("GET", "/view", "download")
    def view(self, call):
        if image := self.on_disk.get(f"{call.query['subfolder']}/{call.query['filename']}".lstrip("/")):
            return Reply(image, headers={"Content-Type": "image/png"})
        sale = self.sales.get(call.query["subfolder"])
        if sale is None or call.query["type"] != "output":
            return Reply(status=404)
        image = self.image(sale, int(call.query["filename"].removesuffix(".png")))
        return Reply(image, headers={"Content-Type": "image/png"})

    @route("POST", "/queue", "cancel")
    def delete(self, call):
        for _, id, *_ in self._unfinished()[1]:
            if id in call.json["delete"]:
                self.sales[id].cancelled = self.sales[id].request["deleted"] = True
        return Reply()

    @route("POST", "/interrupt", "cancel")
    def interrupt(self, call):
        for _, id, *_ in self._unfinished()[0]:
            self.sales[id].cancelled = call.json.get("prompt_id", id) == id
        return Reply()

    @route("POST", "/upload/image", "other")
    def upload(self, call):
        self.only(call.form, "image subfolder type overwrite")
        subfolder = call.form.get("subfolder", [b""])[0].decode()
        self.uploads[re.search(rb'filename="([^"]+)"', call.body)[1]] = call.form["image"][0]
        return Reply({"name": f"in ({len(self.uploads)}).png", "subfolder": subfolder, "type": "input"})

    @route("GET", "/models/checkpoints", "other")
    def list_checkpoints(self, call):
        return Reply(self.checkpoints)

    @route("GET", "/system_stats", "other")
    def system_stats(self, call):
        return Reply({"system": {"comfyui_version": self.version}})
