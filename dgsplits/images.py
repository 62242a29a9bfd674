"""The one image decoder, shared by scoring, training and reports."""

import io
import os
import stat
import warnings

import numpy as np
from PIL import ExifTags, Image, ImageOps

from dgsplits.errors import DgsplitsError, first_line

# Part of every cache key: raise it whenever `decode` would give other pixels.
DECODER_VERSION = 1
MAX_PIXELS = 80_000_000
# Resizing the short side of a thin strip to 224 would take gigabytes.
MAX_ASPECT_RATIO = 1000
MAX_FILE_BYTES = 512 * 2**20
SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif", ".ppm", ".pgm"}

# Pillow would otherwise hand an EPS file to Ghostscript, which runs it.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "PPM")
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

warnings.filterwarnings("ignore", message="(Possibly c|C)orrupt EXIF|Truncated File Read", module="PIL")


class BadImageError(DgsplitsError):
    """The bytes are not a whole image within the limits."""


def read_image_file(path: str) -> bytes:
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise BadImageError("not a plain file")
        if status.st_size > MAX_FILE_BYTES:
            raise BadImageError(f"over the limit of {MAX_FILE_BYTES // 2**20} MiB")
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        raise BadImageError("missing" if isinstance(error, FileNotFoundError) else str(error.strerror)) from error


def decode(data: bytes) -> Image.Image:
    """Upright 8-bit RGB, with transparency laid on white."""
    image = _load(data)
    if turn := _orientation(image):
        image = image.transpose(_TURNS[turn])
    return to_rgb(image)


def needs_copy(data: bytes) -> bool:
    """Check the whole file. True where `datasets` would fail on it or give other pixels than `decode`."""
    image = _load(data, check_only=True)
    try:
        if image.getexif().get(ExifTags.Base.Orientation) is not None:
            ImageOps.exif_transpose(image)
    except Exception:  # damaged EXIF surfaces as any of a dozen types
        return True
    if not (image.has_transparency_data or _is_deep(image)):
        return False
    with warnings.catch_warnings(action="ignore"):
        return image.convert("RGB").tobytes() != to_rgb(image).tobytes()


def to_png(image: Image.Image) -> bytes:
    bare = Image.frombytes(image.mode, image.size, image.tobytes())  # leaves the metadata behind
    buffer = io.BytesIO()
    bare.save(buffer, "PNG")
    return buffer.getvalue()


def plain_jpeg_pixels(data: bytes) -> int:
    """The size of a file that any JPEG decoder reads as `decode` does (upright, not CMYK); otherwise 0."""
    image = _open(data)
    is_plain = image.format == "JPEG" and image.mode in ("RGB", "L") and not _orientation(image)
    return image.width * image.height if is_plain else 0


def _open(data: bytes) -> Image.Image:
    if not data:
        raise BadImageError("empty file")
    too_large = f"over the limit of {MAX_PIXELS:,} pixels"
    try:
        image = Image.open(io.BytesIO(data), formats=_FORMATS)
    except Image.DecompressionBombError as error:
        raise BadImageError(too_large) from error
    except Exception as error:
        raise BadImageError(f"not a readable {', '.join(_FORMATS)} image") from error
    width, height = image.size
    if width * height > MAX_PIXELS:
        raise BadImageError(f"{width}x{height} is {too_large}")
    if max(width, height) > MAX_ASPECT_RATIO * min(width, height):
        raise BadImageError(f"{width}x{height} is over the aspect ratio limit of {MAX_ASPECT_RATIO}:1")
    return image


def _load(data: bytes, check_only: bool = False) -> Image.Image:
    image = _open(data)
    try:
        if check_only:
            image.draft(None, (1, 1))  # a JPEG at 1/8 scale is still read to its end
        image.load()
    except Exception as error:
        raise BadImageError(f"truncated or damaged ({first_line(error)})") from error
    return image


def _orientation(image: Image.Image) -> int | None:
    try:
        value = image.getexif().get(ExifTags.Base.Orientation)
        return value if value in _TURNS else None
    except Exception:  # unreadable EXIF says nothing about rotation
        return None


def _is_deep(image: Image.Image) -> bool:
    return image.mode.startswith("I") or image.mode == "F"


def to_rgb(image: Image.Image) -> Image.Image:
    if _is_deep(image):
        values: np.ndarray = np.nan_to_num(np.asarray(image, dtype=np.float32))
        # Pillow's own conversion clips at 255, which turns a 16-bit picture white.
        if image.mode.startswith("I;16") or values.max() > 255:
            values = values / 257
        elif image.mode == "F" and values.max() <= 1:
            values = values * 255
        image = Image.fromarray(values.round().clip(0, 255).astype(np.uint8))
    elif image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
