"""Draws a layered landscape. The prompt's words choose the palette and the land; chance does the rest."""

import io
import math
import re
from collections.abc import Iterator, Mapping
from random import Random

from PIL import Image, ImageChops, ImageDraw, ImageFont

Colour = tuple[int, ...]
Point = tuple[float, float]

_LABEL = "paintonce sketch · no AI model"
_SMOOTHING = 3  # Pillow draws hard edges, so masks are drawn this much larger and then reduced

# The words that suggest a palette, then its zenith, mid sky, horizon, middle ground and foreground.
_PALETTES = {
    "night moon star stars midnight dark black space 夜 月 星": "070b26 1b2a5e 5f7fb8 22356b 060a1e",
    "dusk sunset evening twilight 黄昏 夕": "2d2a62 c8608a ffc48a 7a3f78 1d1538",
    "dawn sunrise morning spring pink rose flower flowers 晨 花": "8ea4d8 f3bfcb ffe9cf b583ab 453a6b",
    "red fire lava fox crimson 红 火": "5a1735 d9483b ffc27a a02c3a 2b0c1f",
    "orange autumn desert sand dune dunes brown 沙 秋": "5f9ea8 f0c9a0 ffe8bd d9803f 5b2422",
    "yellow gold golden sun summer wheat 金": "e9a04c f8d07a fff4cf cf9440 4f3a22",
    "green forest jungle tree trees garden meadow 绿 林": "5fa3a3 b9dcc3 f7f2c8 4a8f6d 0f2f2c",
    "blue sea ocean lake river beach lighthouse 蓝 海": "2f6fb5 8cc6e6 fdf0d8 2f86ad 0a2748",
    "white snow winter ice fog mist grey gray 雪 冬": "7f9cc0 c9d9ea fbf3ee 8fa9c9 2c3f60",
    "purple violet lavender neon magic 紫": "241657 8a55c4 ffb8d2 5d3aa0 150c38",
    "teal turquoise cyan aurora 青": "0b2f4a 1f8f95 cdf3d3 1a6b7a 061f30",
}
_LANDS = {
    "sea ocean lake river beach lighthouse boat island harbour harbor water 海 湖": "water",
    "forest jungle tree trees pine pines woods fox 林 树": "forest",
    "mountain mountains peak peaks alps snow volcano canyon 山": "peaks",
    "desert sand dune dunes hill hills meadow field garden 沙": "hills",
}


def draw(prompt: str, seed: int, size: tuple[int, int]) -> bytes:
    """A PNG that depends on nothing but the arguments."""
    chance = Random(f"{seed} {prompt}")
    palette = [tuple(bytes.fromhex(code)) for code in _suggested(_PALETTES, prompt, chance).split()]
    land = _suggested(_LANDS, prompt, chance)
    width, height = size
    horizon = round(height * chance.uniform(0.56, 0.66))
    picture = Image.new("RGB", size, palette[2])
    picture.paste(_sky(palette, (width, horizon), chance))
    if land == "water":
        for depth in (0.0, 0.25, 0.5):
            _add_ridge(picture, palette, "peaks", depth, horizon * (0.86 + 0.22 * depth), chance)
        _add_water(picture, palette, horizon, chance)
        _add_ridge(picture, palette, "hills", 1, height * 0.93, chance)
    else:
        layers = chance.randint(5, 7)
        for layer in range(layers):
            depth = layer / (layers - 1)
            level = horizon * 0.88 + (height * 0.92 - horizon * 0.88) * depth**1.25
            _add_ridge(picture, palette, land, depth, level, chance)
    _add_label(picture, palette[-1])
    png = io.BytesIO()
    picture.save(png, "PNG", compress_level=1)
    return png.getvalue()


def _suggested(choices: Mapping[str, str], prompt: str, chance: Random) -> str:
    """The first choice that one of the prompt's words suggests, or else any."""
    words = set(re.findall(r"[a-z]+", prompt.lower()))
    for hints, choice in choices.items():
        if any(hint in (words if hint.isascii() else prompt) for hint in hints.split()):
            return choice
    return chance.choice(list(choices.values()))


def _blend(stops: list[Colour], position: float) -> Colour:
    index = min(int(position * (len(stops) - 1)), len(stops) - 2)
    share = position * (len(stops) - 1) - index
    return tuple(round(a + (b - a) * share) for a, b in zip(stops[index], stops[index + 1], strict=True))


def _gradient(stops: list[Colour], size: tuple[int, int]) -> Image.Image:
    column = Image.new("RGB", (1, size[1]))
    column.putdata([_blend(stops, y / size[1]) for y in range(size[1])])
    return column.resize(size, Image.Resampling.NEAREST)


def _sky(palette: list[Colour], size: tuple[int, int], chance: Random) -> Image.Image:
    width, height = size
    sky = _gradient(palette[:3], size)
    light = _blend([palette[2], (255, 255, 250)], 0.7)
    if sum(palette[0]) < 150:
        pen = ImageDraw.Draw(sky, "RGBA")
        for _ in range(width * height // 2000):
            star = chance.random() * width, chance.random() ** 2 * height * 0.7
            pen.circle(star, chance.choice((0.5, 0.5, 0.5, 1)), (*light, chance.randint(50, 230)))
    # Random bytes, stretched wide, make soft banks of cloud, which thin out towards the zenith.
    noise = Image.frombytes("L", (5, 16), chance.randbytes(80)).resize(size, Image.Resampling.BICUBIC)
    clouds = noise.point(lambda level: 170 * (level / 255) ** 4)
    sky.paste(palette[2], mask=ImageChops.multiply(clouds, Image.linear_gradient("L").resize(size)))
    x, y = width * chance.uniform(0.2, 0.8), height * chance.uniform(0.35, 0.65)
    radius = min(size) * chance.uniform(0.07, 0.15)
    glow = Image.radial_gradient("L").point(lambda distance: 150 * max(0, 1 - distance / 180) ** 2.5)
    disc = Image.new("L", (800, 800))
    ImageDraw.Draw(disc).circle((400, 400), 380, 255)
    for mask, reach in ((glow, round(radius * 6)), (disc, round(radius))):
        sky.paste(light, (round(x) - reach, round(y) - reach), mask.resize((2 * reach, 2 * reach)))
    return sky


def _add_ridge(
    picture: Image.Image, palette: list[Colour], land: str, depth: float, level: float, chance: Random
) -> None:
    """`depth` runs from 0, far and hazy, to 1, near and dark. `level` is the mean height of the crest."""
    width, height = picture.size
    unit = min(width, height)
    is_rugged = land == "peaks" or (land == "forest" and depth < 0.3)
    swell = unit * (0.11 - 0.05 * depth if is_rugged else 0.045)
    crest = [(x, level + swell * rise) for x, rise in _relief(width, unit, is_rugged, chance)]
    shapes = [[(0, height), *crest, (crest[-1][0], height)]]
    if land == "forest" and not is_rugged:
        tall = unit * (0.02 + 0.11 * depth**2)
        for foot in chance.choices(crest, k=round(2.2 * width / tall)):
            shapes += _pine(foot, tall * chance.uniform(0.5, 1.2))
    top = min(height - 1, int(min(y for shape in shapes for _, y in shape)))
    mask = Image.new("L", (width * _SMOOTHING, (height - top) * _SMOOTHING))
    pen = ImageDraw.Draw(mask)
    for shape in shapes:
        pen.polygon([(x * _SMOOTHING, (y - top) * _SMOOTHING) for x, y in shape], 255)
    colour = _blend([_blend(palette[1:3], 0.5), *palette[3:]], 0.16 + 0.84 * depth)
    mist = _blend([colour, palette[2]], 0.45 * (1 - depth))
    picture.paste(_gradient([colour, mist, mist], (width, height - top)), (0, top), mask.reduce(_SMOOTHING))


def _relief(width: int, unit: int, is_rugged: bool, chance: Random) -> list[Point]:
    """A sum of ever finer waves. Folding them at zero makes sharp summits."""
    octaves = range(6 if is_rugged else 2)
    waves = [
        (chance.uniform(2.2, 3.6) * 2.1**n / unit, chance.uniform(0, math.tau), 0.46**n) for n in octaves
    ]

    def wave(angle: float) -> float:
        return 1.6 * abs(math.sin(angle)) - 1.1 if is_rugged else math.sin(angle)

    return [
        (x, sum(share * wave(x * pace + shift) for pace, shift, share in waves))
        for x in range(0, width + 3, 3)
    ]


def _pine(foot: Point, tall: float) -> Iterator[list[Point]]:
    x, y = foot
    for tier in (0.45, 0.65, 0.85, 1.0):
        tip, skirt, half = y - tall * tier, y - tall * (1.5 * tier - 0.8), tall * (0.34 - 0.22 * tier)
        yield [(x, tip), (x + half, skirt), (x - half, skirt)]


def _add_water(picture: Image.Image, palette: list[Colour], horizon: int, chance: Random) -> None:
    width, height = picture.size
    size = width, height - horizon
    mirror = picture.crop((0, 0, width, horizon)).transpose(Image.Transpose.FLIP_TOP_BOTTOM).resize(size)
    water = mirror.copy()
    for y in range(size[1]):
        ripple = round(chance.gauss(0, 0.001 + 0.009 * y / size[1]) * width)
        water.paste(mirror.crop((0, y, width, y + 1)), (ripple, y))
    picture.paste(Image.blend(water, _gradient(palette[2:4], size), 0.35), (0, horizon))


def _add_label(picture: Image.Image, shade: Colour) -> None:
    text = _LABEL if picture.width >= 200 else _LABEL.replace(" · ", "\n").replace(" ", "\n", 1)
    font = ImageFont.load_default(max(10, min(picture.size) // 55))
    margin = min(picture.size) // 40
    corner = picture.width - margin, picture.height - margin
    ImageDraw.Draw(picture).text(
        corner,
        text,
        "#e8e8e8",
        font,
        anchor="rd",
        align="right",
        spacing=0,
        stroke_width=1,
        stroke_fill=shade,
    )
