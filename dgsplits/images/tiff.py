"""TIFF layouts that Pillow misreads or refuses. tifffile reads their samples."""

import io
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dgsplits.errors import first_line
from dgsplits.images.loading import BadImageError, check_size

TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_WHITE_IS_ZERO, _GREY, _RGB, _PALETTE, _CMYK, _YCBCR, _LAB = 0, 1, 2, 3, 5, 6, 8
_UNSIGNED, _SIGNED, _FLOAT = 1, 2, 3
_PREMULTIPLIED, _TRANSPARENCY = 1, 2
_UNCOMPRESSED = 1
_BAND_BY_BAND = 2
_CONVERT = "save it as 8-bit grey or RGB"


@dataclass(frozen=True)
class Samples:
    values: np.ndarray  # by row and column, and for RGB by channel
    is_inverted: bool  # zero is white
    orientation: int
    alpha: np.ndarray | None = None  # of 8 bits
    is_coarse: bool = False  # the lower 8 of 16 bits could not be read
    follows_thumbnail: bool = False


def read_unusual_tiff(data: bytes, skip_thumbnail: bool = True) -> Samples | None:
    """The first page that is no thumbnail. None for every file that is Pillow's to read, or to call damaged."""
    page = _first_page(data)
    if skip_thumbnail and page is not None and page.is_reduced and (pictures := _pictures_after(page)):
        try:
            return replace(_read(pictures[0]), follows_thumbnail=True)
        except BadImageError as error:
            raise BadImageError(f"its first page is a thumbnail, and the picture behind it is {error}") from error
    if page is None or _suits_pillow(page):
        return None
    return _read(page)


def read_planar_tiff(data: bytes) -> Samples | None:
    """None unless the file is a TIFF that is stored band by band."""
    page = _first_page(data)
    return _read(page) if page is not None and page.planarconfig == _BAND_BY_BAND else None


def _read(page: Any) -> Samples:
    check_size(page.imagewidth, page.imagelength)
    kind = _interpretation(page)
    if kind not in (_WHITE_IS_ZERO, _GREY, _RGB) or page.dtype is None or page.dtype.kind not in "uif":
        name = getattr(page.photometric, "name", kind)
        raise BadImageError(f"a TIFF of {name} {page.dtype} samples, in a layout that is not read; {_CONVERT}")
    if page.imagedepth > 1:
        raise BadImageError(f"a TIFF volume of {page.imagedepth} slices; save one slice, or a projection, as a picture")
    if (count := page.samplesperpixel) != (3 if kind == _RGB else 1):
        raise BadImageError(f"a TIFF of {count} bands, which are neither one grey nor three colours; {_CONVERT}")
    try:
        values = page.asarray(squeeze=False, maxworkers=1)  # by band, depth, row, column and band again
    except Exception as error:  # the reason may be a compression that needs the package imagecodecs
        raise BadImageError(f"a TIFF that tifffile cannot decode ({first_line(error)})") from error
    values = np.moveaxis(values[:, 0, :, :, 0], 0, -1) if len(values) > 1 else values[0, 0]
    return Samples(values if kind == _RGB else values[..., 0], kind == _WHITE_IS_ZERO, page.tags.valueof(274, 1))


def has_unread_parts(data: bytes) -> bool:
    """Whether a TIFF has further pages, thumbnails aside, or bands beyond its colours and transparency."""
    page = _first_page(data)
    if page is None:
        return False
    try:
        later = _pictures_after(page)
        if page.is_reduced and later:
            page, *later = later
        # ImageJ may store a stack behind a single page.
        return bool(later) or 0 in page.extrasamples or (page.parent.imagej_metadata or {}).get("images", 1) > 1
    except Exception:  # a later page is damaged
        return True


def _pictures_after(first: Any) -> list[Any]:
    """Among the next few pages. A thumbnail may also hold its picture as a child, as in TIFF/EP."""
    try:
        children = (first.pages or [])[:8] if first.is_reduced else []
        return [page for page in (*children, *first.parent.pages[1:8]) if not (page.is_reduced or page.is_mask)]
    except Exception as error:  # tifffile raises many types
        raise BadImageError(f"a TIFF with a damaged later page ({first_line(error)})") from error


def _first_page(data: bytes) -> Any:
    if not data.startswith(TIFF_SIGNATURES):
        return None
    import tifffile

    try:
        return tifffile.TiffFile(io.BytesIO(data), is_lsm=False, is_ndpi=False, is_scanimage=False).pages[0]
    except Exception:  # Pillow will say what is wrong with it
        return None


def _interpretation(page: Any) -> int:
    return int(page.tags.valueof(262, _GREY))


def _suits_pillow(page: Any) -> bool:
    """A list of what it reads rightly, since it gives wrong pixels for many other layouts without a word."""
    kind = _interpretation(page)
    is_raw = page.compression == _UNCOMPRESSED
    is_planar = page.planarconfig == _BAND_BY_BAND
    is_grey = kind in (_WHITE_IS_ZERO, _GREY)
    sample = (page.sampleformat, page.bitspersample)
    is_big_endian = page.parent.byteorder == ">"
    if page.imagedepth > 1 or kind > _LAB or (is_big_endian and page.parent.is_bigtiff):
        return False
    if is_grey and page.samplesperpixel > 1:
        return page.extrasamples == (_TRANSPARENCY,) and sample == (_UNSIGNED, 8) and not is_planar
    if sample in [(_UNSIGNED, bits) for bits in (1, 2, 4, 8)]:
        if kind == _YCBCR:
            return not is_raw or (not is_planar and page.subsampling == (1, 1))
        if is_planar and is_raw:
            is_straight = _PREMULTIPLIED not in page.extrasamples
            return kind in (_GREY, _RGB, _PALETTE, _CMYK) and page.bitspersample in (1, 8) and is_straight
        return not is_planar or kind <= _CMYK
    if is_planar and is_raw:
        return False
    if sample in ((_UNSIGNED, 12), (_UNSIGNED, 16)):
        return kind in (_GREY, _RGB, _CMYK)
    is_swapped = is_big_endian and not is_raw
    return kind == _GREY and not is_swapped and sample in ((_SIGNED, 16), (_SIGNED, 32), (_FLOAT, 32))
