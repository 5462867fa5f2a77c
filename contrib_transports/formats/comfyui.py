"""ComfyUI's graphs, in API format: the built-in one, and changes to a user's own."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from paintonce.plugins.transport import BadRequest

Graph = dict[str, Any]
Places = Mapping[str, str | list[str]]  # where each value goes, as NODE.INPUT

_SAMPLING = {"steps": 20, "cfg": 7.0, "sampler_name": "euler", "scheduler": "normal", "denoise": 1.0}
_NODES: dict[str, tuple[str, dict[str, Any]]] = {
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
BUILT_IN_PLACES = {
    "checkpoint": "load.ckpt_name",
    "prompt": "prompt.text",
    "negative": "negative.text",
    "width": "canvas.width",
    "height": "canvas.height",
    "n": "canvas.batch_size",
    **{name: f"sample.{name}" for name in ("seed", *_SAMPLING)},
}
_WORDS = re.compile("prompt|positive|^text")
_MASK_OUTPUT = 1  # of LoadImage
# The built-in save nodes. Each names its files PREFIX_00001_.ENDING, and counts up.
_ENDINGS = {"SaveImage": "png", "SaveSVGNode": "svg", "SaveAnimatedPNG": "png", "SaveAnimatedWEBP": "webp"}
_VIDEO_INPUTS = {"fps", "frame_rate"}
SPARE = "-spare"  # ends the id of a node that `_add_spare_savers` adds


def built_in() -> Graph:
    return {node: {"class_type": kind, "inputs": dict(inputs)} for node, (kind, inputs) in _NODES.items()}


def read(name: str) -> Graph:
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


def has_prompt(graph: Graph) -> bool:
    """Whether some node takes words, by the names of its inputs. In doubt it does, so no prompt is dropped."""
    return any(_WORDS.search(name) for node in graph.values() for name in node["inputs"])


def fill(graph: Graph, values: Mapping[str, Any], places: Places, token: str) -> Graph:
    """Put each value in its places, and the token in the name of every file that is saved."""
    photo_places = {place for name in values if name.startswith("image") for place in _each(places[name])}
    for name, value in values.items():
        for place in _each(places[name]):
            node, _, field = place.partition(".")
            if field not in graph.get(node, {}).get("inputs", {}):
                raise BadRequest(f"options.inputs sends {name} to {place}, which the workflow lacks.")
            if name == "mask" and place in photo_places:
                node = _split_off_mask(graph, node)
            graph[node]["inputs"][field] = value
    _add_spare_savers(graph)
    # A graph equal to the last one does not run, and reports the earlier files even if they are gone.
    for step in graph.values():
        if isinstance(step["inputs"].get("filename_prefix"), str):
            step["inputs"]["filename_prefix"] += f"_{token}"
    return graph


def saved_names(graph: Graph) -> list[str]:
    """How each node names its pictures, as PREFIX.ENDING. An animated one counts only if there is no still one."""
    savers = [node for node in graph.values() if _has_known_names(node)]
    return [
        f"{node['inputs']['filename_prefix']}.{_ENDINGS[node['class_type']]}"
        for node in [node for node in savers if not _is_animated(node)] or savers
    ]


def _has_known_names(node: Any) -> bool:
    prefix = node["inputs"].get("filename_prefix")
    return node["class_type"] in _ENDINGS and isinstance(prefix, str) and "%" not in prefix


def _is_animated(node: Any) -> bool:
    return not _VIDEO_INPUTS.isdisjoint(node["inputs"])


def _add_spare_savers(graph: Graph) -> None:
    """After a restart, a file is found only by its name. So what is saved under unknown names is saved again."""
    covered = [
        node["inputs"].get("images")
        for node in graph.values()
        if _has_known_names(node) and not _is_animated(node)
    ]
    for id, node in list(graph.items()):
        inputs, kind = node["inputs"], node["class_type"]
        saves = "save" in kind.lower() or "filename_prefix" in inputs
        if not saves or _has_known_names(node):
            continue
        named = {"filename_prefix": "paintonce/spare"}
        link = inputs.get("images") or inputs.get("image")
        if kind in _ENDINGS:
            graph[id + SPARE] = {"class_type": kind, "inputs": inputs | named}
        elif isinstance(link, list) and link not in covered and not _is_animated(node):
            graph[id + SPARE] = {"class_type": "SaveImage", "inputs": {"images": link} | named}
            covered.append(link)


def _each(places: str | list[str]) -> list[str]:
    return [places] if isinstance(places, str) else places


def _split_off_mask(graph: Graph, loader: str) -> str:
    """ComfyUI's editor keeps a mask in its photo's transparency. Ours is a file of its own, so it needs a node."""
    twin = f"{loader}-mask"
    users = [
        (node["inputs"], name)
        for node in graph.values()
        for name, link in node["inputs"].items()
        if link == [loader, _MASK_OUTPUT]
    ]
    if not users:
        raise BadRequest(f"The mask would do nothing: the workflow does not use the MASK of node {loader}.")
    for inputs, name in users:
        inputs[name] = [twin, _MASK_OUTPUT]
    graph[twin] = graph[loader] | {"inputs": dict(graph[loader]["inputs"])}
    return twin
