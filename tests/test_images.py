import struct
import zlib

import datasets
import numpy as np
import pytest
from PIL import Image

import dgsplits
from dgsplits.images import BadImageError, decode, needs_copy
from tests.support.data import encoded, make_tree, picture, put


def with_orientation(value):
    exif = Image.Exif()
    exif[0x0112] = value
    return encoded(picture("turned"), "JPEG", exif=exif)


def odd_images():
    base, clear = picture("odd"), picture("clear").convert("RGBA")
    clear.putpixel((0, 0), (0, 0, 0, 0))
    return {
        "gray.png": encoded(base.convert("L")),
        "bits.png": encoded(base.convert("1")),
        "palette.gif": encoded(base.convert("P"), "GIF"),
        "keyed.png": encoded(base.convert("P"), transparency=base.convert("P").getpixel((0, 0))),
        "cmyk.jpg": encoded(base.convert("CMYK"), "JPEG"),
        "deep.png": encoded(Image.fromarray(np.full((16, 20), 128 * 257, np.uint16))),
        "float.tif": encoded(Image.fromarray(np.full((16, 20), 0.5, np.float32)), "TIFF"),
        "clear.png": encoded(clear),
        "opaque.png": encoded(base.convert("RGBA")),
        "turned.jpg": with_orientation(6),
        "broken_exif.png": encoded(base, exif=b"Exif\0\0not a tiff header"),
        "really_png.jpg": encoded(picture("disguised")),
    }


def test_decoder_gives_what_a_viewer_shows():
    files = odd_images()
    assert decode(files["clear.png"]).getpixel((0, 0)) == decode(files["keyed.png"]).getpixel((0, 0)) == (255, 255, 255)
    assert decode(files["deep.png"]).getpixel((0, 0)) == decode(files["float.tif"]).getpixel((0, 0)) == (128, 128, 128)
    assert decode(files["turned.jpg"]).size == (16, 20)
    copied = {name for name, data in files.items() if needs_copy(data)}
    assert copied == {"keyed.png", "deep.png", "float.tif", "clear.png", "broken_exif.png"}


def test_plain_load_dataset_gives_the_scored_pixels(tmp_path, tiny_siglip):
    files = odd_images() | {f"exif{value}.jpg": with_orientation(value) for value in range(10)}
    for name, data in files.items():
        put(make_tree(tmp_path / "odd", count=1) / "art" / "red" / name, data)
    dgsplits.verify(dgsplits.build(tmp_path / "odd", tmp_path / "out", model=tiny_siglip))
    loaded = {row["id"]: row["image"] for row in datasets.load_dataset(str(tmp_path / "out"), split="all")}
    for name, data in files.items():
        assert np.array_equal(loaded[f"art/red/{name}"], decode(data)), name


def png_claiming(width, height):
    data = bytearray(encoded(picture(0)))
    data[16:24] = struct.pack(">II", width, height)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    return bytes(data)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "not a readable"),
        (encoded(picture(0, size=(200, 200)), "JPEG")[:-500], "truncated"),
        (encoded(picture(0))[:-200], "truncated"),
        (png_claiming(9000, 9000), "80,000,000 pixels"),
        (png_claiming(60000, 60000), "80,000,000 pixels"),
        (png_claiming(5000, 2), "aspect ratio"),
    ],
    ids=range(7),
)
def test_bad_files_are_refused_with_the_cause(data, cause):
    with pytest.raises(BadImageError, match=cause):
        needs_copy(data)
