"""Open an image file within the limits, or say why not."""

import io
import os
import stat
import warnings
from dataclasses import dataclass, replace

from PIL import Image, ImageFile

from dgsplits.errors import DgsplitsError, first_line
from dgsplits.images.jpeg import EndedStream
from dgsplits.images.metadata import JPEG_SIGNATURE, without_metadata

MAX_PIXELS = 80_000_000
# Resizing the short side of a thin strip to 224 would take gigabytes.
MAX_ASPECT_RATIO = 1000
MAX_FILE_BYTES = 512 * 2**20
SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif", ".ppm", ".pgm"}

# Pillow would otherwise hand an EPS file to Ghostscript, which runs it.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "PPM")
_TOO_LARGE = f"over the limit of {MAX_PIXELS:,} pixels"

warnings.filterwarnings("ignore", message="(Possibly c|C)orrupt EXIF|Truncated File Read", module="PIL")


class BadImageError(DgsplitsError):
    """The bytes are not a whole image within the limits."""


@dataclass(frozen=True)
class Loaded:
    image: Image.Image
    lacks_end_marker: bool
    has_deep_colour: bool  # 16 bits a channel, of which Pillow keeps the upper 8
    lost_metadata: bool = False


def read_image_file(path: str) -> bytes:
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise BadImageError("not a plain file")
        if status.st_size > MAX_FILE_BYTES:
            raise BadImageError(f"over the limit of {MAX_FILE_BYTES // 2**20} MiB")
        with open(path, "rb") as file:
            return file.read()
    except FileNotFoundError as error:
        raise BadImageError("missing") from error
    except OSError as error:
        raise BadImageError(str(error.strerror)) from error


def load(data: bytes, check_only: bool = False) -> Loaded:
    """The image as it is stored. With `check_only`, a JPEG is read to its end but at an eighth of its size."""
    try:
        return _load(data, check_only)
    except BadImageError:
        bare = without_metadata(data)
        if bare == data:
            raise
    return replace(_load(bare, check_only), lost_metadata=True)


def is_readable_format(path: os.PathLike[str]) -> bool:
    """Whether the file begins as an image that `load` reads."""
    try:
        with Image.open(path, formats=_FORMATS):
            return True
    except Exception:  # each reader has its own
        return False


def is_deep(image: Image.Image) -> bool:
    return image.mode.startswith("I") or image.mode == "F"


def open_header(stream: io.BytesIO) -> ImageFile.ImageFile:
    if not stream.getvalue():
        raise BadImageError("empty file")
    try:
        image = Image.open(stream, formats=_FORMATS)
    except Image.DecompressionBombError as error:
        raise BadImageError(_TOO_LARGE) from error
    except Exception as error:
        raise BadImageError(_why_unreadable(stream.getvalue())) from error
    check_size(*image.size)
    return image


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise BadImageError(f"{width}x{height} is {_TOO_LARGE}")
    if max(width, height) > MAX_ASPECT_RATIO * min(width, height):
        raise BadImageError(f"{width}x{height} is over the aspect ratio limit of {MAX_ASPECT_RATIO}:1")


def _load(data: bytes, check_only: bool) -> Loaded:
    stream = EndedStream(data) if data.startswith(JPEG_SIGNATURE) else io.BytesIO(data)
    image = open_header(stream)
    has_deep_colour = _has_deep_colour(image)
    # DomainBed, for one, turns this switch on for the whole process, and Pillow then passes a cut PNG in silence.
    if ImageFile.LOAD_TRUNCATED_IMAGES and image.format == "PNG" and b"IEND" not in data:
        raise BadImageError("truncated")
    try:
        if check_only:
            image.draft(None, (1, 1))
        image.load()
    except Exception as error:
        raise BadImageError(f"truncated or damaged ({first_line(error)})") from error
    return Loaded(image, isinstance(stream, EndedStream) and stream.ran_out, has_deep_colour)


def _has_deep_colour(unloaded: ImageFile.ImageFile) -> bool:
    if is_deep(unloaded) or unloaded.format not in ("PNG", "TIFF"):
        return False
    return any(";16" in str(tile.args) for tile in unloaded.tile)


def _why_unreadable(data: bytes) -> str:
    """`Image.open` hides the complaint of the reader that recognised the file."""
    for name in _FORMATS:
        reader, recognises = Image.OPEN.get(name, (None, None))
        if reader and recognises and recognises(data[:16]):
            try:
                reader(io.BytesIO(data), "")
            except Exception as error:
                return f"a {name} file whose header is cut short, damaged or of a rare kind ({first_line(error)})"
    return f"not a readable {', '.join(_FORMATS)} image"
