"""DomainBed's random crop in Pillow alone, so that a worker process needs no torch."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
from PIL import Image

from dgsplits.images.decoding import decode, from_pillow
from dgsplits.images.jpeg import EndedStream
from dgsplits.images.loading import open_header
from dgsplits.images.metadata import JPEG_SIGNATURE

Box = tuple[int, int, int, int]  # left, top, right, bottom
_LEAST_AREA = 0.7
_WIDEST = 4 / 3
_ATTEMPTS = 10
_LEAST_SHRINKING = 1.2  # of a reduced JPEG's smallest crop, so that the resizing still decides how sharp it is
CROP_DRAWS = 2 + 2 * _ATTEMPTS  # a place, and each attempt's area and shape


def random_crops(files: Sequence[bytes], draws: np.ndarray, size: int) -> Iterator[bytes]:
    """Each crop's pixels, by row, column and channel. `draws` has `CROP_DRAWS` uniform numbers for each file."""
    least_side = math.ceil(size * _LEAST_SHRINKING / math.sqrt(_LEAST_AREA / _WIDEST))
    for data, own in zip(files, draws.tolist(), strict=True):
        image = decode_reduced(data, least_side)
        box = crop_box(image.width, image.height, own)
        yield image.crop(box).resize((size, size), Image.Resampling.BILINEAR).tobytes()


def decode_reduced(data: bytes, least_side: int) -> Image.Image:
    """As `decode`, but a JPEG is read at a half, a quarter or an eighth of its size if that leaves `least_side`."""
    if data.startswith(JPEG_SIGNATURE):
        with suppress(Exception):  # `decode` knows how to read a damaged file, or to say why it cannot
            image = open_header(EndedStream(data))
            image.draft(None, (least_side, least_side))
            return from_pillow(image)
    return decode(data)


def crop_box(width: int, height: int, draws: Sequence[float]) -> Box:
    """The distribution of torchvision's RandomResizedCrop: the first attempt that fits, or else the middle."""
    across, down, *attempts = draws
    for area_draw, shape_draw in zip(attempts[::2], attempts[1::2], strict=True):
        area = width * height * (_LEAST_AREA + (1 - _LEAST_AREA) * area_draw)
        ratio = _WIDEST ** (2 * shape_draw - 1)
        crop_width = round(math.sqrt(area * ratio))
        crop_height = round(math.sqrt(area / ratio))
        if 0 < crop_width <= width and 0 < crop_height <= height:
            left = int(across * (width - crop_width + 1))
            top = int(down * (height - crop_height + 1))
            return left, top, left + crop_width, top + crop_height
    crop_width = min(width, round(height * _WIDEST))
    crop_height = min(height, round(width * _WIDEST))
    left = (width - crop_width) // 2
    top = (height - crop_height) // 2
    return left, top, left + crop_width, top + crop_height
