"""The one image decoder, shared by scoring, training and reports."""

from dgsplits.images.decoding import (
    DECODER_VERSION,
    Examination,
    decode,
    examine,
    from_pillow,
    needs_copy,
    to_png,
    to_rgb,
    upright,
)
from dgsplits.images.loading import SUFFIXES, BadImageError, is_deep, load, read_image_file

__all__ = [
    "DECODER_VERSION",
    "SUFFIXES",
    "BadImageError",
    "Examination",
    "decode",
    "examine",
    "from_pillow",
    "is_deep",
    "load",
    "needs_copy",
    "read_image_file",
    "to_png",
    "to_rgb",
    "upright",
]
