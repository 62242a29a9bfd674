"""One scale for all the images of a dataset that have more than 8 bits a channel."""

import logging
import math
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from PIL import Image

from dgsplits._utils.files import bytes_digest
from dgsplits._utils.workers import map_ahead
from dgsplits.errors import examples
from dgsplits.images import BadImageError, decode, is_deep, load, read_image_file, to_png, upright

logger = logging.getLogger(__name__)
_INTEGER_WHITE = "white_of_integer_images"
_FLOAT_WHITE = "white_of_float_images"
# A picture is nearly black if 99% of it is below an eighth of white.
_DARK_PERCENTILE = 99
_DARK_SHARE_OF_WHITE = 1 / 8


@dataclass(frozen=True)
class _Levels:
    setting: str | None  # the white level that governs the image; None for colour, which arrives as 8 bits
    lowest: float
    bright: float
    highest: float


def scale_deep_images(name: str, rows: pl.DataFrame, scratch: Path) -> tuple[pl.DataFrame, dict[str, int]]:
    """The rows, and the white levels to record.

    Where the dataset's scale changes an image's pixels, its row moves to an 8-bit file. The new digest keeps it
    apart from whatever was cached, or released, for the same file under another scale.
    """
    deep = rows.filter("is_deep")
    if deep.is_empty():
        return rows, {}
    levels = list(map_ahead(_measure, deep["path"]))
    whites: dict[str, int] = {}
    for image in levels:
        if image.setting:
            whites[image.setting] = max(whites.get(image.setting, 1), _white_for(image.highest))
    for setting, white in whites.items():
        logger.info("%s: the %s is %s.", name, setting.replace("_", " "), f"{white:,}")
    _warn_about_black(name, deep["path"].to_list(), levels, whites)
    folder = Path(tempfile.mkdtemp(dir=scratch))

    def convert(path: str) -> tuple[str, str, str] | None:
        data = read_image_file(path)
        scaled = rescale(data, whites)
        if scaled is data:
            return None
        copy = folder / f"{bytes_digest(path.encode())}.png"
        copy.write_bytes(scaled)
        return path, str(copy), bytes_digest(scaled)

    converted = [result for result in map_ahead(convert, deep["path"].unique()) if result]
    copies = {path: copy for path, copy, _ in converted}
    digests = {path: digest for path, _, digest in converted}
    path = pl.col("path")
    rows = rows.with_columns(
        path=path.replace(copies),
        sha256=path.replace_strict(digests, default=pl.col("sha256"), return_dtype=pl.String),
        needs_copy=pl.col("needs_copy") & ~path.is_in(list(copies)),
    )
    return rows, whites


def rescale(data: bytes, settings: Mapping[str, int | str]) -> bytes:
    """A file as a dataset with these source settings holds it: `data` itself, unless its pixels must change."""
    if _INTEGER_WHITE not in settings and _FLOAT_WHITE not in settings:
        return data
    try:
        image = load(data, check_only=True).image
    except BadImageError:
        return data
    setting = _setting_of(image)
    if setting is None or setting not in settings:
        return data
    values = _values(upright(image)) * 255 / int(settings[setting])
    grey = Image.fromarray(values.round().clip(0, 255).astype(np.uint8))
    if grey.tobytes() == decode(data).getchannel(0).tobytes():
        return data
    return to_png(grey, compress_level=0)  # compressed bytes, and so digests, vary with the zlib version


def _white_for(highest: float) -> int:
    """The top of the fewest bits that hold the value: 1, 3, ..., 255, ..., 4095, ..."""
    return 2 ** math.ceil(max(highest, 1)).bit_length() - 1


def _setting_of(image: Image.Image) -> str | None:
    if not is_deep(image):
        return None
    return _FLOAT_WHITE if image.mode == "F" else _INTEGER_WHITE


def _values(image: Image.Image) -> np.ndarray:
    return np.nan_to_num(np.asarray(image, dtype=np.float32), posinf=0, neginf=0)


def _measure(path: str) -> _Levels:
    image = load(read_image_file(path)).image
    values = _values(image if is_deep(image) else image.convert("RGB"))
    lowest, bright, highest = np.percentile(values, [0, _DARK_PERCENTILE, 100]).tolist()
    return _Levels(_setting_of(image), lowest, bright, highest)


def _warn_about_black(name: str, paths: list[str], levels: list[_Levels], whites: Mapping[str, int]) -> None:
    dark = []
    negative = []
    for path, image in zip(paths, levels, strict=True):
        white = whites[image.setting] if image.setting else 255
        if image.bright < _DARK_SHARE_OF_WHITE * white:
            dark.append(path)
        if image.lowest < 0:
            negative.append(path)
    for files, outcome in (
        (dark, "come out nearly black at the dataset's scale"),
        (negative, "hold values below zero, which come out black"),
    ):
        if files:
            logger.warning(
                "%s: %s image(s) of more than 8 bits %s: %s. To choose the range yourself, save them with 8 bits.",
                name,
                f"{len(files):,}",
                outcome,
                examples(files, 3),
            )
