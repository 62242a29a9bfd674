"""Which stored value is white, and which images that choice serves badly."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dgsplits.errors import examples

logger = logging.getLogger(__name__)
# Rounding and resampling leave floats somewhat above the white that they were scaled to.
_CUSTOMARY_WHITES = (1, 255, 4095, 65535)
_MOST_OVERSHOOT = 1.3
_NO_DATA = 1e30  # GDAL and netCDF mark a missing value with a float beyond this
# A picture is nearly black if 99% of it is below an eighth of white.
_BRIGHT_QUANTILE = 0.99
_DARK_SHARE_OF_WHITE = 1 / 8


@dataclass(frozen=True)
class Levels:
    lowest: float
    bright: float
    highest: float
    white: int  # what this image alone would need


def measure(stored: np.ndarray) -> Levels:
    """In the stored type, since float32 would round the largest 32-bit integer up to the next bit."""
    is_float = stored.dtype.kind == "f"
    values = np.nan_to_num(stored.astype(np.float64), copy=False, posinf=0, neginf=0) if is_float else stored
    data = np.where(np.abs(values) < _NO_DATA, values, 0) if is_float else values
    top = data.max().item()
    overshot = [white for white in _CUSTOMARY_WHITES if is_float and white < top <= _MOST_OVERSHOOT * white]
    bright = np.quantile(data, _BRIGHT_QUANTILE, method="lower").item()
    return Levels(values.min().item(), bright, values.max().item(), overshot[0] if overshot else _fewest_bits(top))


def _fewest_bits(highest: float) -> int:
    """The top of the fewest bits that hold the value: 1, 3, ..., 255, ..., 4095, ..."""
    return 2 ** math.ceil(max(highest, 1)).bit_length() - 1


def warn_about_scale(name: str, images: Sequence[tuple[str, Levels]], white: int) -> None:
    """For the paths and levels of the images that share `white`."""
    enough = _fewest_bits(max(levels.bright for _, levels in images))
    dark = [path for path, levels in images if levels.bright < _DARK_SHARE_OF_WHITE * white]
    negative = [path for path, levels in images if levels.lowest < 0]
    clipped = [path for path, levels in images if levels.highest > white * 256 / 255]
    peaked = [path for path, levels in images if levels.white >= 3 * enough]
    for files, outcome in (
        (dark, "come out nearly black at the dataset's scale"),
        (negative, "hold values below zero, which come out black"),
        (clipped, f"hold values above white, which are read as {white:,}"),
        (peaked, f"have a few bright pixels that darken the rest, by raising white from {enough:,} to {white:,}"),
    ):
        if files:
            logger.warning(
                "%s: %s image(s) of more than 8 bits %s: %s. To choose the range yourself, save them with 8 bits.",
                name,
                f"{len(files):,}",
                outcome,
                examples(files, 3),
            )
