"""All 16 bits of the colour files of which Pillow keeps the upper 8."""

import io
import re
import sys
from contextlib import suppress
from dataclasses import replace

import numpy as np

from dgsplits.images.decoding import upright
from dgsplits.images.loading import BadImageError, load, open_header
from dgsplits.images.metadata import without_metadata
from dgsplits.images.tiff import Samples, read_planar_tiff

_OTHER_BYTE_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


def read_deep_colour(data: bytes) -> Samples | None:
    """None for any other file, and for CMYK, whose inks have no white to scale by."""
    try:
        loaded = load(data, check_only=True)
    except BadImageError:
        return None
    if not loaded.has_deep_colour or loaded.image.mode == "CMYK":
        return None
    image = upright(loaded.image)
    upper = np.asarray(image, np.uint16)[..., :3]
    alpha = np.asarray(image.convert("RGBA"))[..., 3] if image.has_transparency_data else None
    coarse = Samples(upper * 257, is_inverted=False, orientation=1, alpha=alpha, is_coarse=True)
    with suppress(BadImageError):
        if planar := read_planar_tiff(data):
            return planar
        lower = _lower_bytes(without_metadata(data) if loaded.lost_metadata else data)
        if lower is not None:
            return replace(coarse, values=upper << 8 | lower, is_coarse=False)
    return coarse


def _lower_bytes(data: bytes) -> np.ndarray | None:
    """Told the other byte order, Pillow keeps the other byte. tifffile reads no PNG, nor LZW without imagecodecs."""
    image = open_header(io.BytesIO(data))
    tiles = []
    for tile in image.tile:
        raw_mode, *others = tile.args if isinstance(tile.args, tuple) else (tile.args,)
        found = re.fullmatch("(RGB[AX]?;16)([BLN])", str(raw_mode))
        if not found:
            return None
        tiles.append(tile._replace(args=(found[1] + _OTHER_BYTE_ORDER[found[2]], *others)))
    image.tile = tiles
    image.load()
    return np.asarray(upright(image))[..., :3]
