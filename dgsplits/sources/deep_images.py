"""One scale for all the images of a dataset that have more than 8 bits a channel."""

import logging
import math
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from PIL import ExifTags, Image

from dgsplits._utils.files import bytes_digest
from dgsplits._utils.workers import map_ahead
from dgsplits.errors import examples
from dgsplits.images import BadImageError, decode, is_deep, load, read_image_file, to_png, to_rgb, upright
from dgsplits.images.tiff import Samples, read_unusual_tiff

logger = logging.getLogger(__name__)
_INTEGER_WHITE = "white_of_integer_images"
_FLOAT_WHITE = "white_of_float_images"
_TIFF_READER = "reader_of_unusual_tiffs"  # a release without it holds what Pillow made of them
# A picture is nearly black if 99% of it is below an eighth of white.
_DARK_PERCENTILE = 99
_DARK_SHARE_OF_WHITE = 1 / 8


@dataclass(frozen=True)
class _Levels:
    setting: str | None  # the white level that governs the image; None for colour, which arrives as 8 bits
    lowest: float
    bright: float
    highest: float
    is_unusual_tiff: bool


def scale_deep_images(name: str, rows: pl.DataFrame, scratch: Path) -> tuple[pl.DataFrame, dict[str, int | str]]:
    """The rows, and the settings to record.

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
    settings: dict[str, int | str] = {**whites}
    if any(image.is_unusual_tiff for image in levels):
        settings[_TIFF_READER] = "tifffile"
    folder = Path(tempfile.mkdtemp(dir=scratch))

    def convert(path: str) -> tuple[str, str, str] | None:
        data = read_image_file(path)
        scaled = rescale(data, settings)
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
    return rows, settings


def rescale(data: bytes, settings: Mapping[str, int | str]) -> bytes:
    """A file as a dataset with these source settings holds it: `data` itself, unless its pixels must change."""
    if _TIFF_READER in settings and (samples := read_unusual_tiff(data)):
        return _stable_png(_picture_of(samples, settings))
    if _INTEGER_WHITE not in settings and _FLOAT_WHITE not in settings:
        return data
    try:
        image = load(data, check_only=True).image
    except BadImageError:
        return data
    setting = _setting_of(image)
    if setting is None or setting not in settings:
        return data
    grey = _to_8_bits(_values(upright(image)), int(settings[setting]))
    if grey.tobytes() == decode(data).getchannel(0).tobytes():
        return data
    return _stable_png(grey)


def decode_new_file(data: bytes, settings: Mapping[str, int | str]) -> Image.Image:
    """A file from outside a dataset, at that dataset's scale."""
    samples = read_unusual_tiff(data)
    return to_rgb(_picture_of(samples, settings)) if samples else decode(rescale(data, settings))


def _picture_of(samples: Samples, settings: Mapping[str, int | str]) -> Image.Image:
    values, setting = _values_and_setting(samples)
    white = int(settings.get(setting) or _white_for(values.max())) if setting else 255
    picture = _to_8_bits(white - values if samples.is_inverted else values, white)
    picture.getexif()[ExifTags.Base.Orientation] = samples.orientation
    return upright(picture)


def _values_and_setting(samples: Samples) -> tuple[np.ndarray, str | None]:
    stored = samples.values
    if stored.dtype.name == "uint8":
        return _values(stored), None
    if stored.dtype.name == "uint16" and stored.ndim == 3:
        return _values(stored >> 8), None  # as Pillow reads the other layouts of such a file
    return _values(stored), _FLOAT_WHITE if stored.dtype.kind == "f" else _INTEGER_WHITE


def _to_8_bits(values: np.ndarray, white: int) -> Image.Image:
    return Image.fromarray((values * 255 / white).round().clip(0, 255).astype(np.uint8))


def _stable_png(image: Image.Image) -> bytes:
    return to_png(image, compress_level=0)  # compressed bytes, and so digests, vary with the zlib version


def _white_for(highest: float) -> int:
    """The top of the fewest bits that hold the value: 1, 3, ..., 255, ..., 4095, ..."""
    return 2 ** math.ceil(max(highest, 1)).bit_length() - 1


def _setting_of(image: Image.Image) -> str | None:
    if not is_deep(image):
        return None
    return _FLOAT_WHITE if image.mode == "F" else _INTEGER_WHITE


def _values(image: Image.Image | np.ndarray) -> np.ndarray:
    return np.nan_to_num(np.asarray(image, dtype=np.float32), posinf=0, neginf=0)


def _measure(path: str) -> _Levels:
    data = read_image_file(path)
    samples = read_unusual_tiff(data)
    if samples:
        values, setting = _values_and_setting(samples)
    else:
        image = load(data).image
        values, setting = _values(image if is_deep(image) else image.convert("RGB")), _setting_of(image)
    lowest, bright, highest = np.percentile(values, [0, _DARK_PERCENTILE, 100]).tolist()
    return _Levels(setting, lowest, bright, highest, is_unusual_tiff=samples is not None)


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
