"""Datasets generated from MNIST by a seed. An image's file name is its index in train followed by test."""

import gzip
import zlib
from collections.abc import Callable
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from dgsplits._utils.seeding import shuffled, uniform
from dgsplits._utils.workers import progress
from dgsplits.errors import DgsplitsError
from dgsplits.images import BadImageError, decode
from dgsplits.sources.known import known_datasets
from dgsplits.sources.listing import Listing

Digits = dict[int, tuple[np.ndarray, int]]
Coin = Callable[[str], float]
_IDX_PARTS = ("train", "t10k")
_COLOUR_FLIPS = {"+90%": 0.1, "+80%": 0.2, "-90%": 0.9}


def find_mnist(root: Path, files: list[str]) -> Digits | None:
    """MNIST from its four IDX files or from `{train,test}/<digit>/<index>.png`; None for anything else."""
    by_name = {Path(file).name.removesuffix(".gz").replace(".idx", "-idx"): root / file for file in files}
    if all(f"{part}-{kind}-ubyte" in by_name for part in _IDX_PARTS for kind in ("images-idx3", "labels-idx1")):
        images = np.concatenate([_read_idx(by_name[f"{part}-images-idx3-ubyte"], 3) for part in _IDX_PARTS])
        labels = np.concatenate([_read_idx(by_name[f"{part}-labels-idx1-ubyte"], 1) for part in _IDX_PARTS])
        return dict(enumerate(zip(images, labels.tolist(), strict=True)))
    pngs = [root / file for file in files if file.lower().endswith(".png")]
    if not pngs or any(png.parent.parent.name not in ("train", "test") for png in pngs):
        return None
    if not all(png.stem.isdecimal() and png.parent.name.isdecimal() for png in pngs):
        raise DgsplitsError(f"The MNIST images under {root} must be named {{train,test}}/<digit>/<index>.png.")
    digits = {int(png.stem): (_read_png(png), int(png.parent.name)) for png in pngs}
    if len(digits) < len(pngs):
        raise DgsplitsError(f"The MNIST images under {root} repeat an index. Number test images after train's.")
    return digits


def digits_of(dataset: Any) -> Digits:
    """MNIST from a `datasets` dataset that has the splits train and test."""
    try:
        rows = chain(dataset["train"], dataset["test"])
        return {index: (np.asarray(row["image"].convert("L")), row["label"]) for index, row in enumerate(rows)}
    except KeyError as error:
        raise DgsplitsError(f"The Hub's copy of MNIST lacks {error}.") from error


def generate(name: str, digits: Digits, seed: int, scratch: Path) -> Listing:
    """Shuffle the digits and deal them out to the domains, as DomainBed does."""
    domains = list(known_datasets()[name].domains)
    rows = []
    with progress(f"Generating {name}", len(digits)) as bar:
        for place, index in enumerate(shuffled(digits, "mnist", seed)):
            domain = domains[place % len(domains)]
            image, label = GENERATORS[name](*digits[index], domain, _coin(seed, index))
            file = scratch / f"{index:05d}.png"
            save_png(image, file)
            rows.append((str(file), domain, str(label), file.name))
            bar.update()
    listing = Listing.of(rows)
    listing.settings["mnist_seed"] = seed
    if name == "rotated_mnist":
        listing.settings["rotation"] = "bicubic"  # a release without this key was rotated bilinearly
    listing.flags_used.add("--mnist-seed")
    return listing


def save_png(image: Image.Image, file: Path) -> None:
    image.save(file, compress_level=0)  # compressed bytes, and so digests, vary with the zlib version


def _coin(seed: int, index: int) -> Coin:
    return lambda purpose: uniform("mnist", seed, index, purpose)


def _rotated(pixels: np.ndarray, digit: int, domain: str, coin: Coin) -> tuple[Image.Image, int]:
    """Bicubic, as for DomainBed's published table. Its later code is bilinear; see benchmarks/protocols.md."""
    return Image.fromarray(pixels).rotate(int(domain), Image.Resampling.BICUBIC), digit


def _colored(pixels: np.ndarray, digit: int, domain: str, coin: Coin) -> tuple[Image.Image, int]:
    label = int((digit < 5) != (coin("label") < 0.25))
    channel = label ^ (coin("colour") < _COLOUR_FLIPS[domain])
    coloured = np.zeros((*pixels.shape, 3), np.uint8)
    coloured[..., channel] = pixels
    return Image.fromarray(coloured), label


def _shortcut(pixels: np.ndarray, digit: int, domain: str, coin: Coin) -> tuple[Image.Image, int]:
    """The background gives the digit away: by its shade, or by the direction and width of its stripes."""
    rows, columns = np.indices(pixels.shape)
    background = np.full(pixels.shape, 16 * (digit + 1) if domain == "shaded" else 0)
    if domain == "textured":
        across = (rows, columns, rows + columns, rows - columns, rows + 2 * columns)[digit % 5]
        background += 120 * (across // (2 + 2 * (digit // 5)) % 2)
    return Image.fromarray(np.maximum(pixels, background).astype(np.uint8)), digit


GENERATORS = {"rotated_mnist": _rotated, "colored_mnist": _colored, "shortcut_mnist": _shortcut}


def _read_png(path: Path) -> np.ndarray:
    try:
        return np.asarray(decode(path.read_bytes()).convert("L"))
    except BadImageError as error:
        raise DgsplitsError(f"{path}: {error}.") from error


def _read_idx(path: Path, dimensions: int) -> np.ndarray:
    try:
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        shape = np.frombuffer(data, ">u4", dimensions, offset=4)
        return np.frombuffer(data, np.uint8, offset=4 + 4 * dimensions).reshape(shape)
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise DgsplitsError(f"{path} is not a whole MNIST file: {error}.") from error
