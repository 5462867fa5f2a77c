"""A model's facts from its OpenAPI input schema, as fal and Replicate publish them.

An input gets a role only under a name that has that one meaning. Prose is read only to refuse more, so it never
decides a mask's colour. The result's `wire` is for `flat.inputs`.
"""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from paintonce.plugins.transport import Model, Parameter

_PROMPTS = ("prompt", "positive_prompt", "text_prompt")
_NEGATIVES = ("negative_prompt", "n_prompt", "neg_prompt", "negative")
_SEEDS = ("seed", "random_seed", "image_seed", "manual_seed")
_COUNTS = (
    *("num_images", "num_outputs", "number_of_images", "num_samples", "num_results", "number_of_outputs"),
    *("image_number", "image_num", "num_images_per_prompt", "num_output_images", "batch_size", "batch_count"),
)
_SIZES = ("image_size", "size", "resolution")
# Not `control_image` or `reference_image`, which guide a new picture and are not the photo to change.
_PHOTO = re.compile(r"((input|init|initial|source|base|img2img)_)?images?(_(input|path|urls?))?")
_MASK = re.compile(r"(input_)?mask(_image)?(_url)?")
_OTHER_ROLE = re.compile(r"(?i)\b(as (a )?style reference|for style guidance)")
_FOR_INPAINTING = re.compile(r"(?is)(?!.*(img2img|image.to.image))[\w ]* (for|to) in-?paint(ing)?(\.|$)")
_IMAGE_WINS = re.compile(r"(?i)(aspect.ratio|width)[^.]* (are ignored|is ignored|will match)")
_LOSES_TO_IMAGE = re.compile(r"(?i)ignored (if|when)[^.]*(input|inpainting|an|init) image")
_AT_MOST = re.compile(r"(?i)(?:up to |max(?:imum)?(?: of)? |\b\d-)(\d{1,2}) (?:\w+ )?(?:images?|urls?)\b")
_PRESETS = {
    "square": "1:1",
    "square_hd": "1:1",
    "landscape_4_3": "4:3",
    "landscape_16_9": "16:9",
    "portrait_4_3": "3:4",
    "portrait_16_9": "9:16",
}
# paintonce's own ceilings, for a schema that states none.
_MOST_IMAGES = 16
_LONGEST_SIDE = 16384
_MAX_SEED = 2**63 - 1
_MAX_DEPTH = 8

Node = Mapping[str, Any]
Facts = dict[str, Any]


class Document:
    """The named schemas of one OpenAPI document."""

    def __init__(self, openapi: Node) -> None:
        self.named: Node = openapi["components"]["schemas"]

    def forms(self, node: Node, depth: int = 0) -> Iterator[Node]:
        """Each form that a value may take, other than null, with references followed."""
        if depth > _MAX_DEPTH:
            raise ValueError("the schema refers to itself")
        own = {key: value for key, value in node.items() if key not in ("$ref", "allOf", "anyOf", "oneOf")}
        if "$ref" in node:
            inner = [self.named[node["$ref"].rpartition("/")[2]]]
        else:
            inner = node.get("allOf") or node.get("anyOf") or node.get("oneOf") or []
        if not inner and node.get("type") != "null":
            yield own
        for each in inner:
            yield from ({**form, **own} for form in self.forms(each, depth + 1))

    def one(self, node: Node) -> Node:
        """Of a value with several forms, only what is said of them all."""
        forms = list(self.forms(node))
        return forms[0] if len(forms) == 1 else node


def read(name: str, document: Document, schema: Node, *, uri_files: bool) -> Model:
    """`uri_files` says that this vendor marks every file input with `format: uri`."""
    schema = document.one(schema)
    inputs = {field: document.one(node) for field, node in schema["properties"].items()}
    required = [field for field in schema.get("required", ()) if inputs[field].get("default") is None]
    files = {field: node for field, node in inputs.items() if _holds_files(document, node, uri_files)}
    prompt, negative = (_first(inputs, names, "string") for names in (_PROMPTS, _NEGATIVES))
    facts: Facts = {"negative": bool(negative), "max_prompt": inputs.get(prompt, {}).get("maxLength")}
    wire: Facts = {
        "prompt_field": prompt or None,
        "negative_field": negative or None,
        "required": required,
        "lists": [field for field, node in inputs.items() if node.get("type") == "array"],
    }
    for more, notes in (
        _seed(inputs),
        _count(inputs),
        _shape(document, inputs),
        _photo(files, required),
        _mask(files),
    ):
        facts |= more
        wire |= notes
    if _photo_sets_shape(inputs, wire):
        wire["image_sets_aspect"] = True
    photos = (_prose(inputs[field]) for field in wire.get("image_fields", ()))
    if "mask_field" in wire and not facts.get("images", (1,))[0] and any(map(_FOR_INPAINTING.match, photos)):
        wire["image_needs_mask"] = True
    if made := inputs.get("output_format", {}).get("default"):
        facts["output_format"] = str(made)
    # A count that `-p` set would get around the price.
    params = {field: _parameter(node) for field, node in inputs.items() if field not in (prompt, *_COUNTS)}
    if not prompt:
        wire["no_prompt"] = True
    return Model(name=name, params=params, wire={k: v for k, v in wire.items() if v is not None}, **facts)


def why_no_painter(*, has_image: bool, has_media: bool) -> str:
    """Empty if it is one. An image beside a video, a sound or a mesh is only its preview."""
    if not has_image:
        return "returns no image"
    return "makes video, sound or 3D models" if has_media else ""


def _first(inputs: Mapping[str, Node], names: Iterable[str], *types: str) -> str:
    return next((name for name in names if inputs.get(name, {}).get("type") in types), "")


def _parameter(node: Node) -> Parameter:
    kind = node.get("type")
    choices = node.get("enum") or ([node["const"]] if "const" in node else ())
    return Parameter(
        kind if isinstance(kind, str) else "", tuple(choices), node.get("minimum"), node.get("maximum")
    )


def _bounds(node: Node, most: int) -> tuple[int, int]:
    """Of a positive whole number. Old schemas give an exclusive bound as a flag, and it is then left out."""
    above, below = (node.get(key) for key in ("exclusiveMinimum", "exclusiveMaximum"))
    least = above + 1 if type(above) in (int, float) and above is not None else node.get("minimum") or 1
    most = min(
        most, below - 1 if type(below) in (int, float) and below is not None else node.get("maximum", most)
    )
    return max(math.ceil(least), 1), int(most)


def _seed(inputs: Mapping[str, Node]) -> tuple[Facts, Facts]:
    if not (field := _first(inputs, _SEEDS, "integer", "number")) or "enum" in inputs[field]:
        return {}, {}
    return {"max_seed": _bounds(inputs[field], _MAX_SEED)[1]}, {"seed_field": field}


def _count(inputs: Mapping[str, Node]) -> tuple[Facts, Facts]:
    if not (field := _first(inputs, _COUNTS, "integer", "number")):
        return {}, {}
    least, most = _bounds(inputs[field], _MOST_IMAGES)
    if choices := inputs[field].get("enum"):
        most = next(n for n in range(1, most + 2) if n not in choices or n > most) - 1
    if least > 1 or most < 1:
        return {}, {"unusable": f"cannot make just one image, as its {field} does not allow that"}
    return {"max_count": most}, {"count_field": field}


def _shape(document: Document, inputs: Mapping[str, Node]) -> tuple[Facts, Facts]:
    facts, wire = _size(document, inputs)
    ratio = inputs.get("aspect_ratio", {})
    aspects = [each for each in ratio.get("enum", ()) if re.fullmatch(r"[1-9]\d*:[1-9]\d*", str(each))]
    if "enum" not in ratio and re.fullmatch(r"\d+:\d+", str(ratio.get("default"))):
        aspects = ["any"]
    # Where there are both, a size counts only if it is switched on, or if no aspect is in force.
    switches = {
        field: "custom"
        for field in ("aspect_ratio", *_SIZES)
        if "custom" in inputs.get(field, {}).get("enum", ())
    }
    if switches and facts:
        wire["with_size"] = switches
    elif ratio.get("default") is not None:
        facts, wire = {}, {}
    if aspects:
        return facts | {"aspects": tuple(aspects)}, wire | {"aspect_field": "aspect_ratio"}
    presets = {
        aspect: name
        for name, aspect in _PRESETS.items()
        if name in inputs.get("image_size", {}).get("enum", ())
    }
    if presets and not facts:
        return {"aspects": tuple(presets)}, {"aspect_field": "image_size", "aspect_names": presets}
    return facts, wire


def _size(document: Document, inputs: Mapping[str, Node]) -> tuple[Facts, Facts]:
    for field in _SIZES:
        for form in document.forms(inputs.get(field, {})):
            sides = {side: document.one(node) for side, node in form.get("properties", {}).items()}
            if facts := _sides(sides):
                return facts, {"size_field": field, "size_form": "table"}
    if facts := _sides(inputs):
        return facts, {"size_form": "sides"}
    for field in _SIZES:
        choices = inputs.get(field, {}).get("enum", ())
        if sizes := [each for each in choices if re.fullmatch(r"[1-9]\d*x[1-9]\d*", str(each))]:
            return {"sizes": tuple(sizes)}, {"size_field": field, "size_form": "text"}
    return {}, {}


def _sides(inputs: Mapping[str, Node]) -> Facts:
    width, height = inputs.get("width", {}), inputs.get("height", {})
    if not {width.get("type"), height.get("type")} <= {"integer", "number"}:
        return {}
    if "enum" in width or "enum" in height:
        widths, heights = (
            [side for side in node.get("enum", ())[:64] if side > 0] for node in (width, height)
        )
        sizes = tuple(f"{int(across)}x{int(down)}" for across in widths for down in heights)
        return {"sizes": sizes} if sizes else {}
    least, most = zip(_bounds(width, _LONGEST_SIDE), _bounds(height, _LONGEST_SIDE), strict=True)
    step = math.lcm(*(int(node.get("multipleOf", 1)) or 1 for node in (width, height)))
    return {"sides": (max(least), min(most)), "step": step}


def _holds_files(document: Document, node: Node, uri_files: bool) -> bool:
    item = document.one(node.get("items", {})) if node.get("type") == "array" else node
    return (
        item.get("type") == "string" and "enum" not in item and (item.get("format") == "uri" or not uri_files)
    )


def _photo(files: Mapping[str, Node], required: list[str]) -> tuple[Facts, Facts]:
    fields = [
        field
        for field, node in files.items()
        if _PHOTO.fullmatch(field) and not _OTHER_ROLE.search(_prose(node))
    ]
    if len(fields) > 1:
        fields = [field for field in fields if field in required]
    if len(fields) != 1:
        return {}, {}
    node, fewest, most = files[fields[0]], int(fields[0] in required), 1
    if node["type"] == "array":
        # Beyond the number in its description, some models drop images without a word.
        stated = [int(count) for count in _AT_MOST.findall(_prose(node))]
        most = min(node.get("maxItems", _MOST_IMAGES), _MOST_IMAGES, *stated)
        fewest = fewest and max(node.get("minItems", 1), 1)
    return {"images": (fewest, most)}, {"image_fields": fields}


def _mask(files: Mapping[str, Node]) -> tuple[Facts, Facts]:
    fields = [field for field, node in files.items() if _MASK.fullmatch(field) and node["type"] == "string"]
    return ({"mask": "unknown"}, {"mask_field": fields[0]}) if len(fields) == 1 else ({}, {})


def _photo_sets_shape(inputs: Mapping[str, Node], wire: Facts) -> bool:
    shapes = (inputs.get(field, {}) for field in ("aspect_ratio", "width", "image_size"))
    return any(_IMAGE_WINS.search(_prose(inputs[field])) for field in wire.get("image_fields", ())) or any(
        _LOSES_TO_IMAGE.search(_prose(node)) for node in shapes
    )


def _prose(node: Node) -> str:
    return str(node.get("description") or "")[:1000]
