"""From an image file to the pixels that a viewer shows."""

import io
import warnings
from dataclasses import dataclass

import numpy as np
from PIL import ExifTags, Image, ImageOps

from dgsplits.images.jpeg import lacks_pixels
from dgsplits.images.loading import Loaded, is_deep, load
from dgsplits.images.metadata import without_metadata
from dgsplits.images.tiff import has_unread_parts, read_unusual_tiff

# Part of every cache key: raise it whenever `decode` would give other pixels for a file that it read before.
DECODER_VERSION = 1

_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


@dataclass(frozen=True)
class Examination:
    needs_copy: bool  # `datasets` would fail on the file, or give other pixels than `decode`
    is_truncated: bool  # a JPEG that lacks some of its pixels
    is_deep: bool  # over 8 bits a channel, or otherwise in need of the dataset's scale
    has_unread_parts: bool  # further pages, frames or bands


def decode(data: bytes) -> Image.Image:
    """Upright 8-bit RGB, with transparency laid on white. A truncated JPEG comes out as DomainBed reads it."""
    return from_pillow(load(data).image)


def examine(data: bytes) -> Examination:
    """Check the whole file."""
    if read_unusual_tiff(data):
        return Examination(needs_copy=False, is_truncated=False, is_deep=True, has_unread_parts=has_unread_parts(data))
    loaded = load(data, check_only=True)
    # A camera's MPO file is a JPEG with a preview or a depth map behind it.
    is_animation = loaded.image.format not in ("TIFF", "MPO") and _is_animated(loaded.image)
    return Examination(
        needs_copy=_differs_in_datasets(loaded),
        is_truncated=loaded.lacks_end_marker and lacks_pixels(without_metadata(data)),
        is_deep=is_deep(loaded.image) or loaded.has_deep_colour,
        has_unread_parts=is_animation or has_unread_parts(data),
    )


def needs_copy(data: bytes) -> bool:
    return _differs_in_datasets(load(data, check_only=True))


def to_png(image: Image.Image, compress_level: int = -1) -> bytes:
    bare = Image.frombytes(image.mode, image.size, image.tobytes())  # leaves the metadata behind
    buffer = io.BytesIO()
    bare.save(buffer, "PNG", compress_level=compress_level)
    return buffer.getvalue()


def from_pillow(image: Image.Image) -> Image.Image:
    """What `decode` gives for the file that `image` was opened from."""
    image.load()  # a TIFF turns itself as it loads, and must not be turned twice
    return to_rgb(upright(image))


def upright(image: Image.Image) -> Image.Image:
    orientation = _orientation(image)
    return image.transpose(_TURNS[orientation]) if orientation else image


def to_rgb(image: Image.Image) -> Image.Image:
    if is_deep(image):
        image = _lone_deep_image_to_grey(image)
    elif image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _lone_deep_image_to_grey(image: Image.Image) -> Image.Image:
    """Format-1 releases were scored with this guess. `sources.deep_images` replaces a file that it would misjudge."""
    values: np.ndarray = np.nan_to_num(np.asarray(image, dtype=np.float32))
    # Pillow's own conversion clips at 255, which turns a 16-bit picture white.
    if image.mode.startswith("I;16") or values.max() > 255:
        values = values / 257
    elif image.mode == "F" and values.max() <= 1:
        values = values.clip(0) * 255
    return Image.fromarray(values.round().clip(0, 255).astype(np.uint8))


def _differs_in_datasets(loaded: Loaded) -> bool:
    image = loaded.image
    if loaded.lacks_end_marker or loaded.lost_metadata:
        return True
    try:
        if image.getexif().get(ExifTags.Base.Orientation) is not None:
            ImageOps.exif_transpose(image)
    except Exception:  # damaged EXIF surfaces as any of a dozen types
        return True
    if not (image.has_transparency_data or is_deep(image)):
        return False
    with warnings.catch_warnings(action="ignore"):
        return image.convert("RGB").tobytes() != to_rgb(image).tobytes()


def _is_animated(image: Image.Image) -> bool:
    try:
        return getattr(image, "is_animated", False)
    except Exception:  # a later frame is damaged
        return True


def _orientation(image: Image.Image) -> int | None:
    try:
        value = image.getexif().get(ExifTags.Base.Orientation)
        return value if value in _TURNS else None
    except Exception:  # unreadable EXIF says nothing about rotation
        return None
