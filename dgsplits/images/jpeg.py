"""JPEG files that stop before their end marker."""

import io
import re

from PIL import Image

_END = b"\xff\xd9"
_START_OF_SCAN = b"\xff\xda"
_START_OF_PROGRESSIVE_FRAME = b"\xff\xc2"
_RESTART_MARKERS = [bytes([0xFF, 0xD0 + number]) for number in range(8)]
# Arbitrary data for a decoder that still wants some, also after each restart marker that it may be waiting for.
_FILLERS = [bytes(range(start, start + 32)).join([b"", *_RESTART_MARKERS, b""]) for start in (60, 130, 220)]


class EndedStream(io.BytesIO):
    """Supplies the end marker that a file lacks.

    Pillow does the same under LOAD_TRUNCATED_IMAGES, which DomainBed sets. That switch is shared by every thread
    and by the user's own code, so it is neither set nor relied on.
    """

    ran_out = False

    def read(self, size: int | None = -1) -> bytes:
        data = super().read(size)
        if data or size == 0:
            return data
        if self.ran_out:
            raise OSError("the file ends early")
        self.ran_out = True
        return _END


def lacks_pixels(data: bytes) -> bool:
    """For a file without an end marker. If all its pixels are there, what follows them changes none."""
    data = data.rstrip(b"\xff")  # half a marker
    ended = _open(data)
    if ended.info.get("progressive") and not _has_every_scan(data, len(ended.getbands())):
        return True
    try:
        return any(_open(data + filler).tobytes() != ended.tobytes() for filler in _FILLERS)
    except OSError:  # the filler was taken for the rest of a header
        return True


def _open(unended: bytes) -> Image.Image:
    return Image.open(io.BytesIO(unended + _END), formats=["JPEG"])


def _has_every_scan(data: bytes, component_count: int) -> bool:
    """A progressive file is complete when each component's 64 coefficients have been sent down to their last bit."""
    frame = data[data.rfind(_START_OF_PROGRESSIVE_FRAME) :]
    finished: set[tuple[int, int]] = set()
    for scan in re.finditer(_START_OF_SCAN + b"\0(.)", frame, re.DOTALL):
        length = ord(scan[1]) - 2
        header = frame[scan.end() : scan.end() + length]
        if len(header) != length or length < 6:
            return False
        first, last, bits = header[-3:]
        if bits % 16 == 0:
            finished.update((component, place) for component in header[1:-3:2] for place in range(first, last + 1))
    return len(finished) == 64 * component_count
