"""The demo's dataset: four shapes in four styles, with a few faults planted."""

import math
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

CLASSES = ("circle", "heart", "star", "triangle")
STYLES = ("flat", "mosaic", "neon", "pencil")
PER_CELL = 7
# File to the shape that it really shows.
WRONG_LABELS = {"flat/circle/0.png": "star", "neon/triangle/1.png": "heart", "pencil/heart/2.png": "triangle"}
WRITTEN_LABELS = ("flat/star/3.png", "neon/circle/4.png", "pencil/triangle/5.png")
_SIDE = 224


def draw_dataset(root: Path) -> None:
    generator = np.random.default_rng(0)
    for style, label, number in product(STYLES, CLASSES, range(PER_CELL)):
        name = f"{style}/{label}/{number}.png"
        image = _paint(_outline(WRONG_LABELS.get(name, label), generator), style, generator)
        if name in WRITTEN_LABELS:
            font = ImageFont.load_default(30)
            pen = ImageDraw.Draw(image)
            pen.text((_SIDE / 2, 200), label, "black", font, "mm", stroke_width=3, stroke_fill="white")
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        image.save(root / name)


def _outline(shape: str, generator: np.random.Generator) -> np.ndarray:
    """Points as complex numbers."""
    turn = np.linspace(0, 2 * math.pi, {"triangle": 3, "star": 10}.get(shape, 60), endpoint=False)
    points = -1j * np.exp(1j * turn)
    if shape == "star":
        points = points * np.tile([1, 0.42], 5)
    if shape == "heart":
        height = 13 * np.cos(turn) - 5 * np.cos(2 * turn) - 2 * np.cos(3 * turn) - np.cos(4 * turn)
        points = np.sin(turn) ** 3 - 1j * height / 16
    centre = _SIDE / 2 * (1 + 1j) + complex(*generator.uniform(-14, 14, 2))
    return centre + points * generator.uniform(55, 85) * np.exp(1j * generator.uniform(-0.3, 0.3))


def _paint(points: np.ndarray, style: str, generator: np.random.Generator) -> Image.Image:
    def colour(low: int, high: int) -> tuple[int, ...]:
        return tuple(generator.integers(low, high, 3).tolist())

    def corners(jitter: float = 0) -> list[tuple[float, float]]:
        shaken = np.column_stack([points.real, points.imag]) + generator.normal(0, jitter, (len(points), 2))
        return [(x, y) for x, y in [*shaken.tolist(), shaken[0].tolist()]]

    image = Image.new("RGB", (_SIDE, _SIDE), {"neon": "black", "pencil": "ivory"}.get(style) or colour(190, 255))
    pen = ImageDraw.Draw(image)
    if style == "pencil":
        for _ in range(3):
            pen.line(corners(1.6), colour(60, 90), 1)
    elif style == "neon":
        pen.line(corners(), colour(90, 255), 12, "curve")
        image = image.filter(ImageFilter.GaussianBlur(6))
        ImageDraw.Draw(image).line(corners(), "white", 2, "curve")
    else:
        pen.polygon(corners(), colour(0, 190))
    if style == "mosaic":
        tiles = int(generator.integers(10, 22))
        coarse = np.asarray(image.resize((tiles, tiles), Image.Resampling.BOX))
        coarse = coarse + generator.normal(0, 18, coarse.shape)
        image = Image.fromarray(coarse.clip(0, 255).astype(np.uint8)).resize(image.size, Image.Resampling.NEAREST)
    return image
