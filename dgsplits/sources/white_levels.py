"""Which stored value is white, whether the files leave that in doubt, and which images the choice serves badly."""

import logging
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dgsplits.errors import DgsplitsError, examples

logger = logging.getLogger(__name__)
# Rounding and resampling leave floats somewhat above the white that they were scaled to.
_CUSTOMARY_WHITES = (1, 255, 4095, 65535)
_MOST_OVERSHOOT = 1.3
_NO_DATA = 1e30  # GDAL and netCDF mark a missing value with a float beyond this
# A picture is nearly black if 99% of it is below an eighth of white, and lost if all of it is within two grey levels.
_BULK = 0.99
_DARK_SHARE_OF_WHITE = 1 / 8
_LOST_SHARE_OF_WHITE = 1 / 128
_FULL_SHARE = 0.9  # pictures that come this near the top of a bit depth were likely taken at that depth


@dataclass(frozen=True)
class Levels:
    lowest: float
    dim: float  # the bulk of the picture lies between this and `bright`
    bright: float
    top: float  # the highest value that does not mark a missing one
    highest: float
    white: int  # what this image alone would need
    is_finite: bool


@dataclass(frozen=True)
class DeepImage:
    path: str
    domain: str
    levels: Levels


def measure(stored: np.ndarray) -> Levels:
    """In the stored type, since float32 would round the largest 32-bit integer up to the next bit."""
    is_float = stored.dtype.kind == "f"
    values = np.nan_to_num(stored.astype(np.float64), copy=False, posinf=0, neginf=0) if is_float else stored
    data = np.where(np.abs(values) < _NO_DATA, values, 0) if is_float else values
    bottom = data.min().item()
    top = data.max().item()
    overshot = [white for white in _CUSTOMARY_WHITES if is_float and white < top <= _MOST_OVERSHOOT * white]
    # An extreme such as 9999 or -9999 may stand for missing data, however many pixels have it.
    return Levels(
        lowest=values.min().item(),
        dim=_quantile(data[data > bottom], 1 - _BULK, default=0),
        bright=_quantile(data[(data > 0) & (data < top)], _BULK, default=top),
        top=top,
        highest=values.max().item(),
        white=overshot[0] if overshot else _fewest_bits(top),
        is_finite=bool(np.isfinite(stored).all()),
    )


def _quantile(values: np.ndarray, share: float, default: float) -> float:
    return np.quantile(values, share, method="lower").item() if values.size else default


def _fewest_bits(highest: float) -> int:
    """The top of the fewest bits that hold the value: 1, 3, ..., 255, ..., 4095, ..."""
    return 2 ** math.ceil(max(highest, 1)).bit_length() - 1


def find_white(name: str, images: Sequence[DeepImage], domain_sizes: Mapping[str, int]) -> int:
    """For images of one kind. `domain_sizes` count the 8-bit images too."""
    brightest = max(images, key=lambda image: image.levels.top)
    white = max(image.levels.white for image in images)
    if doubt := next(_doubts(images, white, domain_sizes), None):
        raise DgsplitsError(
            f"{name}: the range of its images of more than 8 bits is ambiguous. The highest value is "
            f"{brightest.levels.top:g}, in {brightest.path}, which makes the range 0 to {white:,}. But {doubt}. "
            "Mend the files. For a release, you may instead give black and white with --pixel-range=LOW,HIGH."
        )
    if peaked := _peaked(images):
        _warn(name, peaked, f"have a few bright pixels that darken the rest, by raising white to {white:,}")
    return white


def _doubts(images: Sequence[DeepImage], white: int, domain_sizes: Mapping[str, int]) -> Iterator[str]:
    enough = _enough(images)
    fills_its_bits = max(image.levels.bright for image in images) >= _FULL_SHARE * enough
    is_suspect = fills_its_bits or enough in _CUSTOMARY_WHITES or white > 2 * enough + 1
    if is_suspect and (peaked := _peaked(images)):
        yield f"the pictures lie within 0 to {enough:,}, apart from outlying values in {_files(peaked)}"
    if signed := [image for image in images if image.levels.dim < -_DARK_SHARE_OF_WHITE * white]:
        lowest = min(image.levels.lowest for image in signed)
        yield f"values down to {lowest:g} would be lost from {_files(signed)}"
    if lost := [image for image in images if 0 < image.levels.top < _LOST_SHARE_OF_WHITE * white]:
        yield f"{_files(lost)} would come out black"
    dark = [image for image in images if 0 < image.levels.bright < _DARK_SHARE_OF_WHITE * white]
    for domain, count in Counter(image.domain for image in dark).items():
        if 2 * count > domain_sizes[domain]:
            own = [image for image in dark if image.domain == domain]
            yield f"most of the domain {domain!r} would come out nearly black: {_files(own)}"


def _enough(images: Sequence[DeepImage]) -> int:
    return _fewest_bits(max(image.levels.bright for image in images))


def _peaked(images: Sequence[DeepImage]) -> list[DeepImage]:
    enough = _enough(images)
    return [image for image in images if image.levels.white > enough]


def warn_about_scale(name: str, images: Sequence[DeepImage], black: float, white: float) -> None:
    """For the images that share a range."""
    span = white - black
    dark = [image for image in images if image.levels.bright < black + _DARK_SHARE_OF_WHITE * span]
    below = [image for image in images if image.levels.lowest < black]
    above = [image for image in images if image.levels.highest > white + span / 255]
    undefined = [image for image in images if not image.levels.is_finite]
    for found, outcome in (
        (dark, "come out nearly black at the dataset's scale"),
        (below, f"hold values below {black or 'zero'}, which come out black"),
        (above, f"hold values above white, which are read as {white:g}"),
        (undefined, "hold NaN or infinity, which come out black"),
    ):
        if found:
            _warn(name, found, outcome)


def _warn(name: str, images: Sequence[DeepImage], outcome: str) -> None:
    logger.warning(
        "%s: %s image(s) of more than 8 bits %s: %s. --pixel-range=LOW,HIGH sets the range.",
        name,
        f"{len(images):,}",
        outcome,
        examples([image.path for image in images], 3),
    )


def _files(images: Sequence[DeepImage]) -> str:
    return f"{len(images):,} file(s) ({examples([image.path for image in images], 3)})"
