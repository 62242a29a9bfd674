"""Cut out metadata that keeps Pillow from reading a sound picture."""

import zlib

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
JPEG_SIGNATURE = b"\xff\xd8\xff"
_PNG_PICTURE_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")
_JPEG_SCAN = 0xDA
_JPEG_METADATA = (*range(0xE0, 0xF0), 0xFE)
# JFIF and Adobe segments give the colour space, and EXIF the rotation. Shorter ones than these are broken.
_JPEG_KEPT_SEGMENTS = {b"JFIF\0": 14, b"Adobe": 12, b"Exif\0": 14}


def without_metadata(data: bytes) -> bytes:
    """A PNG or JPEG file with only what decides its pixels and their rotation. Other files come back as they are."""
    if data.startswith(PNG_SIGNATURE):
        return _bare_png(data)
    if data.startswith(JPEG_SIGNATURE):
        return _bare_jpeg(data)
    return data


def _bare_png(data: bytes) -> bytes:
    kept = [PNG_SIGNATURE]
    start = len(PNG_SIGNATURE)
    while start < len(data):
        end = start + 12 + int.from_bytes(data[start : start + 4])
        chunk = data[start:end]
        kind = chunk[4:8]
        is_sound_exif = kind == b"eXIf" and zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:])
        if kind in _PNG_PICTURE_CHUNKS or is_sound_exif:
            kept.append(chunk)
        if kind == b"IEND" or not kind.isalpha():
            break
        start = end
    return b"".join(kept)


def _bare_jpeg(data: bytes) -> bytes:
    kept = [data[:2]]
    start = 2
    while start + 4 <= len(data) and data[start] == 0xFF and data[start + 1] not in (_JPEG_SCAN, 0xFF):
        end = start + 2 + int.from_bytes(data[start + 2 : start + 4])
        content = data[start + 4 : end]
        least_length = _JPEG_KEPT_SEGMENTS.get(content[:5])
        if data[start + 1] not in _JPEG_METADATA or (least_length and len(content) >= least_length):
            kept.append(data[start:end])
        start = end
    return b"".join([*kept, data[start:]])
