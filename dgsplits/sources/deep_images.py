"""One scale for all the images of a dataset that have more than 8 bits a channel."""

import logging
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
from dgsplits.images.deep_colour import read_deep_colour
from dgsplits.images.tiff import Samples, read_unusual_tiff
from dgsplits.sources.white_levels import DeepImage, Levels, find_white, measure, warn_about_scale

logger = logging.getLogger(__name__)
_INTEGER_WHITE = "white_of_integer_images"
_FLOAT_WHITE = "white_of_float_images"
_COLOUR_WHITE = "white_of_16_bit_colour_images"
_BLACK = "black_of_deep_images"  # only where the user gave the range
_FULL_RANGE = 65535
_TIFF_READER = "reader_of_unusual_tiffs"  # a release without it holds what Pillow made of them
_THUMBNAILS = "thumbnails_of_tiffs"  # a release without it holds the first page, whatever that is


@dataclass(frozen=True)
class _Measured:
    path: str
    setting: str | None  # the white level that governs the image; None if it arrives as 8 bits
    levels: Levels
    is_unusual_tiff: bool
    is_coarse: bool
    follows_thumbnail: bool


def scale_deep_images(
    name: str, rows: pl.DataFrame, scratch: Path, pixel_range: tuple[float, float] | None = None
) -> tuple[pl.DataFrame, dict[str, int | str]]:
    """The rows, and the settings to record.

    Where the dataset's scale changes an image's pixels, its row moves to an 8-bit file. The new digest keeps it
    apart from whatever was cached, or released, for the same file under another scale.
    """
    deep = rows.filter("is_deep")
    if deep.is_empty():
        return rows, {}
    images = list(map_ahead(_measure, deep["path"]))
    settings: dict[str, int | str] = {}
    domain_sizes = dict(rows["domain"].value_counts().rows())
    for setting in dict.fromkeys(image.setting for image in images):
        alike = [
            DeepImage(image.path, domain, image.levels)
            for image, domain in zip(images, deep["domain"], strict=True)
            if image.setting == setting
        ]
        if setting and pixel_range:  # as text, since a setting is never a float
            settings[_BLACK], settings[setting] = map(str, pixel_range)
        elif setting:
            settings[setting] = white = find_white(name, alike, domain_sizes)
            logger.info("%s: the %s is %s.", name, setting.replace("_", " "), f"{white:,}")
        warn_about_scale(name, alike, *_range_of(settings, setting))
    if _scales_colour(settings) and (coarse := [image.path for image in images if image.is_coarse]):
        logger.warning(
            "%s: only the upper 8 bits of %s image(s) can be read, so they lose shades: %s. Save them as plain RGB.",
            name,
            f"{len(coarse):,}",
            examples(coarse, 3),
        )
    if any(image.is_unusual_tiff for image in images):
        settings[_TIFF_READER] = "tifffile"
    if any(image.follows_thumbnail for image in images):
        settings[_THUMBNAILS] = "skipped"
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
    if _TIFF_READER in settings and (samples := read_unusual_tiff(data, skip_thumbnail=_THUMBNAILS in settings)):
        return _stable_png(_picture_of(samples, settings))
    if _scales_colour(settings) and (samples := read_deep_colour(data)):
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
    grey = _to_8_bits(np.asarray(upright(image)), *_range_of(settings, setting))
    if grey.tobytes() == decode(data).getchannel(0).tobytes():
        return data
    return _stable_png(grey)


def decode_new_file(data: bytes, settings: Mapping[str, int | str]) -> Image.Image:
    """A file from outside a dataset, at that dataset's scale."""
    samples = read_unusual_tiff(data)
    return to_rgb(_picture_of(samples, settings)) if samples else decode(rescale(data, settings))


def _scales_colour(settings: Mapping[str, int | str]) -> bool:
    """Colour that fills its 16 bits keeps the upper 8, as all colour does in a release without the setting."""
    return settings.get(_COLOUR_WHITE, _FULL_RANGE) != _FULL_RANGE


def _range_of(settings: Mapping[str, int | str], setting: str | None) -> tuple[float, float]:
    """The values of black and white."""
    if setting is None:
        return 0, 255
    return float(settings.get(_BLACK, 0)), float(settings[setting])


def _picture_of(samples: Samples, settings: Mapping[str, int | str]) -> Image.Image:
    values, setting = _values_and_setting(samples)
    if setting == _COLOUR_WHITE and not _scales_colour(settings):
        values, setting = values >> 8, None
    if setting and setting not in settings:
        settings = {setting: measure(values).white}
    picture = _to_8_bits(values, *_range_of(settings, setting), samples.is_inverted)
    if samples.alpha is not None:
        picture = to_rgb(Image.fromarray(np.dstack([np.asarray(picture), samples.alpha])))
    picture.getexif()[ExifTags.Base.Orientation] = samples.orientation
    return upright(picture)


def _values_and_setting(samples: Samples) -> tuple[np.ndarray, str | None]:
    stored = samples.values
    if stored.dtype.name == "uint8":
        return stored, None
    if stored.dtype.name == "uint16" and stored.ndim == 3:
        return stored, _COLOUR_WHITE
    return stored, _FLOAT_WHITE if stored.dtype.kind == "f" else _INTEGER_WHITE


@np.errstate(over="ignore")  # a value that overflows is clipped all the same
def _to_8_bits(stored: np.ndarray, black: float, white: float, is_inverted: bool = False) -> Image.Image:
    values = np.where(np.isfinite(stored), stored.astype(np.float32) - black, 0)
    span = white - black
    if is_inverted:
        values = span - values
    return Image.fromarray((values * 255 / span).round().clip(0, 255).astype(np.uint8))


def _stable_png(image: Image.Image) -> bytes:
    return to_png(image, compress_level=0)  # compressed bytes, and so digests, vary with the zlib version


def _setting_of(image: Image.Image) -> str | None:
    if not is_deep(image):
        return None
    return _FLOAT_WHITE if image.mode == "F" else _INTEGER_WHITE


def _measure(path: str) -> _Measured:
    data = read_image_file(path)
    unusual = read_unusual_tiff(data)
    samples = unusual or read_deep_colour(data)
    if samples:
        values, setting = _values_and_setting(samples)
    else:
        image = load(data).image
        values, setting = np.asarray(image if is_deep(image) else image.convert("RGB")), _setting_of(image)
    return _Measured(
        path,
        setting,
        measure(values),
        is_unusual_tiff=bool(unusual),
        is_coarse=bool(samples and samples.is_coarse),
        follows_thumbnail=bool(unusual and unusual.follows_thumbnail),
    )
