import io
import struct
import zlib

import datasets
import numpy as np
import pytest
from PIL import Image, ImageFile

import dgsplits
from dgsplits.images import BadImageError, decode, examine, from_pillow, needs_copy
from tests.support.data import encoded, make_tree, picture, put, read_source


def with_orientation(value):
    exif = Image.Exif()
    exif[0x0112] = value
    return encoded(picture("turned"), "JPEG", exif=exif)


def with_chunk(image, kind, content, damage=0):
    data = encoded(image)
    chunk = struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content) ^ damage)
    return data[:33] + chunk + data[33:]


def odd_images():
    base = picture("odd")
    clear = picture("clear").convert("RGBA")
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
        "long_text.png": with_chunk(base, b"zTXt", b"Comment\0\0" + zlib.compress(bytes(2**21))),
        "large_profile.png": with_chunk(base, b"iCCP", b"name\0\0" + zlib.compress(bytes(2**21))),
        "bad_checksum.png": with_chunk(base, b"tEXt", b"Title\0x", damage=1),
        "short_segment.jpg": b"\xff\xd8\xff\xee\0\x07Adobe" + with_orientation(6)[2:],
        "really_png.jpg": encoded(picture("disguised")),
    }


def test_decoder_gives_what_a_viewer_shows():
    files = odd_images()
    assert decode(files["clear.png"]).getpixel((0, 0)) == decode(files["keyed.png"]).getpixel((0, 0)) == (255, 255, 255)
    assert decode(files["deep.png"]).getpixel((0, 0)) == decode(files["float.tif"]).getpixel((0, 0)) == (128, 128, 128)
    assert decode(files["turned.jpg"]).size == (16, 20)
    copied = {name for name, data in files.items() if needs_copy(data)}
    odd_metadata = {"long_text.png", "large_profile.png", "bad_checksum.png"}
    assert (
        copied
        == {"keyed.png", "deep.png", "float.tif", "clear.png", "broken_exif.png", "short_segment.jpg"} | odd_metadata
    )
    assert all(np.array_equal(decode(files[name]), picture("odd")) for name in odd_metadata)
    assert np.array_equal(decode(files["short_segment.jpg"]), decode(files["turned.jpg"]))


def test_plain_load_dataset_gives_the_scored_pixels(tmp_path, tiny_siglip):
    files = odd_images() | {f"exif{value}.jpg": with_orientation(value) for value in range(10)}
    for name, data in files.items():
        put(make_tree(tmp_path / "odd", count=1) / "art" / "red" / name, data)
    dgsplits.verify(dgsplits.build(tmp_path / "odd", tmp_path / "out", model=tiny_siglip))
    loaded = {row["id"]: row["image"] for row in datasets.load_dataset(str(tmp_path / "out"), split="all")}
    for name, data in files.items():
        assert np.array_equal(loaded[f"art/red/{name}"], decode(data)), name


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_an_opened_image_gives_the_pixels_of_its_file(format):
    exif = Image.Exif()
    exif[0x0112] = 6
    data = encoded(picture("turned"), format, exif=exif)
    assert decode(data).size == (16, 20)
    assert np.array_equal(from_pillow(Image.open(io.BytesIO(data))), decode(data))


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
        (encoded(picture(0), "JPEG")[:170], "a JPEG file whose header is cut short"),
        (encoded(picture(0))[:-200], "truncated"),
        (png_claiming(9000, 9000), "80,000,000 pixels"),
        (png_claiming(60000, 60000), "80,000,000 pixels"),
        (png_claiming(5000, 2), "aspect ratio"),
    ],
    ids=range(7),
)
@pytest.mark.parametrize("switch", [False, True])
def test_bad_files_are_refused_with_the_cause(data, cause, switch, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", switch)
    with pytest.raises(BadImageError, match=cause):
        needs_copy(data)


JPEG_KINDS = {"baseline": {}, "progressive": {"progressive": True}, "restarts": {"restart_marker_blocks": 1}}


@pytest.mark.parametrize("switch", [False, True])
@pytest.mark.parametrize("kind", JPEG_KINDS)
def test_a_jpeg_is_truncated_exactly_when_pixels_are_lost(kind, switch, monkeypatch):
    whole = encoded(picture(kind, size=(40, 24)), "JPEG", **JPEG_KINDS[kind])
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", switch)
    for end in (-1, -2):
        assert not examine(whole[:end]).is_truncated
        assert np.array_equal(decode(whole[:end]), decode(whole))
    read = 0
    for end in range(whole.index(b"\xff\xda") + 14, len(whole) - 4):
        try:
            assert examine(whole[:end]).is_truncated, end
            read += 1
        except BadImageError:  # cut inside the header of a later scan
            assert kind == "progressive"
    assert read > 200


def test_truncated_jpegs_are_kept_on_request_and_read_as_domainbed_reads_them(tmp_path, monkeypatch):
    whole = encoded(picture(0, size=(200, 200)), "JPEG")
    root = make_tree(tmp_path / "data", count=1)
    put(root / "art" / "red" / "cut.jpg", whole[:-5000])
    put(root / "art" / "red" / "unended.jpg", whole[:-2])
    with pytest.raises(dgsplits.DgsplitsError, match=r"1 file.*\n.*cut.jpg: truncated; --keep-truncated"):
        read_source(root)
    assert read_source(root, keep_truncated=True).truncated == ["art/red/cut.jpg"]

    with monkeypatch.context() as domainbed:
        domainbed.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
        expected = Image.open(io.BytesIO(whole[:-5000])).convert("RGB")
    options = dgsplits.SourceOptions(keep_truncated=True)
    dgsplits.cwdg(root, tmp_path / "full", source_options=options)
    dgsplits.cwdg(root, tmp_path / "bare", source_options=options, store_images=False)
    stored = datasets.load_dataset(str(tmp_path / "full"), split="all")
    for dataset in (stored, dgsplits.load(tmp_path / "bare", split="all", images=root)):
        images = {row["id"]: row["image"] for row in dataset}
        assert np.array_equal(images["art/red/cut.jpg"], expected)
        assert np.array_equal(images["art/red/unended.jpg"], decode(whole))


def test_a_known_dataset_keeps_its_truncated_jpegs(tmp_path):
    make_tree(tmp_path, ["Caltech101", "LabelMe", "SUN09", "VOC2007"], ["bird", "car"], 1)
    put(tmp_path / "SUN09" / "car" / "cut.jpg", encoded(picture(0, size=(200, 200)), "JPEG")[:-4038])
    assert read_source(tmp_path).truncated == ["SUN09/car/cut.jpg"]
