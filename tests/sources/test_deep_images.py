import io
import struct
import zlib
from itertools import product

import numpy as np
import pytest
import tifffile
from PIL import Image

import dgsplits
from dgsplits._utils.files import bytes_digest
from dgsplits.images import decode, read_image_file
from dgsplits.sources.deep_images import decode_new_file, rescale
from dgsplits.sources.listing import SourceOptions
from dgsplits.sources.source import check_sources, list_sources
from tests.support.data import encoded, make_tree, put


def flat(value, dtype):
    return encoded(Image.fromarray(np.full((8, 8), value, dtype)), "TIFF")


def tiff(values, **options):
    buffer = io.BytesIO()
    tifffile.imwrite(buffer, values, **options)
    return buffer.getvalue()


def read_with(folder, files, **options):
    """The source, and the row of each file."""
    root = make_tree(folder / "data", count=1)
    for number, data in enumerate(files):
        put(root / "art" / "red" / f"deep{number}.tif", data)
    (source,) = check_sources(list_sources(root, SourceOptions(**options), folder), skip_bad=False)
    return source, [source.rows.filter(id=f"art/red/deep{n}.tif").row(0, named=True) for n in range(len(files))]


@pytest.mark.parametrize(
    ("dtype", "values", "white"),
    [
        (np.uint16, [1000, 4000], 4095),
        (np.uint16, [20000, 65535], 65535),
        (np.int32, [200, 300], 511),
        (np.float32, [0.3, 1.0], 1),
        (np.float32, [0.9, 2.5], 3),
        (np.float32, [200, 400], 511),
    ],
)
def test_one_white_level_serves_the_whole_dataset(tmp_path, caplog, dtype, values, white):
    files = [flat(value, dtype) for value in values]
    source, rows = read_with(tmp_path, files)
    assert list(source.settings.values()) == [white]
    assert "black" not in caplog.text
    for value, original, row in zip(values, files, rows, strict=True):
        with open(row["path"], "rb") as file:
            held = file.read()
        assert decode(held).getpixel((0, 0))[0] == pytest.approx(255 * value / white, abs=0.51)
        assert row["sha256"] == bytes_digest(held) == bytes_digest(rescale(original, source.settings))
        # The digest is the cache's key: it changes exactly when the pixels do.
        assert (held == original) == np.array_equal(decode(held), decode(original))


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    ("dtype", "white", "stray", "warning"),
    [
        ("f4", 1, 1.0000001, None),
        ("f4", 1, 1.05, "above white"),
        ("f8", 1, 1.05, "above white"),
        ("f4", 255, 255.3, None),
        ("f4", 4095, 4200, "above white"),
        ("f4", 1, 3e38, "above white"),
        ("f4", 1, -3e38, "below zero"),
        ("f8", 1, 1e300, "above white"),
        ("u4", 2**32 - 1, 2**32 - 1, None),
        ("i4", 2**31 - 1, 2**31 - 1, None),
    ],
)
def test_one_pixel_at_the_top_does_not_darken_the_picture(tmp_path, caplog, dtype, white, stray, warning):
    values = np.full((16, 16), 0.8 * white).astype(dtype)
    values[0, 0] = stray
    source, (row,) = read_with(tmp_path, [tiff(values)])
    assert next(iter(source.settings.values())) == white
    assert decode(read_image_file(row["path"])).getpixel((1, 1)) == (204, 204, 204)
    assert decode_new_file(tiff(values), source.settings).getpixel((1, 1)) == (204, 204, 204)
    assert [warning in message for message in caplog.messages] == [True] if warning else not caplog.text


def ramp(low, high, dtype="f4", stray=None, count=1):
    values = np.linspace(low, high, 256).astype(dtype)
    if stray is not None:
        values[:count] = stray
    return tiff(values.reshape(16, 16))


def pixels_of(row):
    return np.asarray(decode(read_image_file(row["path"])))[..., 0].ravel()


def test_a_few_pixels_that_set_the_scale_are_named(tmp_path, caplog):
    read_with(tmp_path, [ramp(0, 700, "u2"), ramp(0, 700, "u2", stray=1100)])
    (warning,) = caplog.messages
    assert "few bright pixels" in warning and "deep1.tif" in warning and "deep0.tif" not in warning


@pytest.mark.parametrize(
    ("sound", "odd"),
    [
        pytest.param(ramp(0, 1), ramp(0, 1, stray=9999), id="one pixel"),
        pytest.param(ramp(0, 1), ramp(0, 1, stray=2), id="one pixel not far off"),
        pytest.param(ramp(0, 1), ramp(0, 1, stray=9999, count=100), id="a region without data"),
        pytest.param(ramp(0, 4000, "u2"), ramp(0, 4000, "u2", stray=65535), id="a hot pixel in 12 bits"),
        pytest.param(ramp(0, 255), ramp(0, 255, stray=400), id="one bit more among floats"),
        pytest.param(ramp(0, 4095, "u2"), ramp(0, 4095, "u2", stray=5000), id="one bit more than 12"),
        pytest.param(ramp(0, 700, "u2"), ramp(0, 700, "u2", stray=3000), id="two bits more than 10"),
        pytest.param(ramp(0, 1023, "u2"), ramp(0, 1023, "u2", stray=1100), id="one bit more than a full 10"),
        pytest.param(ramp(0, 16383, "u2"), ramp(0, 16383, "u2", stray=20000), id="one bit more than a full 14"),
        pytest.param(ramp(0, 255), ramp(0, 1), id="two scales"),
        pytest.param(ramp(0, 1), ramp(-1, 1), id="centred floats"),
        pytest.param(ramp(0, 3000, "i2"), ramp(-1000, 3000, "i2"), id="Hounsfield units"),
    ],
)
def test_an_ambiguous_range_is_refused_and_the_file_named(tmp_path, sound, odd):
    with pytest.raises(dgsplits.DgsplitsError, match=r"deep1\.tif.*--pixel-range"):
        read_with(tmp_path, [sound, odd])


def test_a_domain_that_would_be_dark_is_refused(tmp_path):
    with pytest.raises(dgsplits.DgsplitsError, match="domain 'art'"):
        read_with(tmp_path, [ramp(0, 65535, "u2"), *(ramp(n, 4095, "u2") for n in range(5))])


@pytest.mark.parametrize("stray", [np.nan, np.inf, -np.inf, -9999])
def test_marks_of_missing_data_that_set_no_scale_come_out_black(tmp_path, caplog, stray):
    _, (plain, marked) = read_with(tmp_path, [ramp(0, 1), ramp(0, 1, stray=stray, count=100)])
    assert np.array_equal(pixels_of(marked)[100:], pixels_of(plain)[100:]) and not pixels_of(marked)[:100].any()
    (warning,) = caplog.messages
    assert "deep1.tif" in warning


def test_blank_images_and_masks_leave_no_doubt(tmp_path):
    source, _ = read_with(tmp_path, [flat(0, "u2"), ramp(0, 0, "u2", stray=65535)])
    assert list(source.settings.values()) == [65535]


@pytest.mark.parametrize(
    ("low", "high", "dtype", "stray"), [(0, 1, "f4", 9999), (-1, 1, "f8", np.nan), (-1000, 1550, "i2", 30000)]
)
def test_a_given_range_is_followed_and_recorded(tmp_path, low, high, dtype, stray):
    data = ramp(low, high, dtype, stray)
    source, (row,) = read_with(tmp_path, [data], pixel_range=f"{low},{high}")
    assert pixels_of(row).tolist() == [0 if np.isnan(stray) else 255, *range(1, 256)]
    assert bytes_digest(rescale(data, source.settings)) == row["sha256"]


def test_a_release_without_pixels_follows_the_range_of_its_command(tmp_path, cli):
    root = make_tree(tmp_path / "data", count=1)
    put(root / "art" / "red" / "deep.tif", ramp(-1, 1))
    command = ("cwdg", root, "--out", tmp_path / "bare", "--no-images")
    assert "deep.tif" in cli(*command, fails=True).err
    cli(*command, "--pixel-range=-1,1")
    images = {row["id"]: row["image"] for row in dgsplits.load(tmp_path / "bare", split="all", images=root)}
    assert np.asarray(images["art/red/deep.tif"])[..., 0].ravel().tolist() == list(range(256))


@pytest.mark.parametrize("given", ["1", "1,1", "2,1", "0,inf", "nan,1", "a,b", 255])
def test_a_range_is_two_rising_numbers(given):
    with pytest.raises(dgsplits.DgsplitsError, match="--pixel-range"):
        SourceOptions(pixel_range=given)


def test_a_release_without_pixels_scales_the_users_files_as_it_did(tmp_path):
    read_with(tmp_path, [flat(1000, np.uint16), flat(4000, np.uint16)])
    dgsplits.cwdg(tmp_path / "data", tmp_path / "bare", store_images=False)
    images = {
        row["id"]: row["image"] for row in dgsplits.load(tmp_path / "bare", split="all", images=tmp_path / "data")
    }
    assert images["art/red/deep0.tif"].getpixel((0, 0)) == (62, 62, 62)


def png_of_16_bit_colour(value, bands=3):
    samples = np.broadcast_to(value, (*(np.shape(value)[:2] or (1, 1)), bands)).astype(">u2")
    height, width, _ = samples.shape
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 16, {2: 4, 3: 2, 4: 6}[bands], 0, 0, 0),
        b"IDAT" + zlib.compress(b"".join(b"\0" + row.tobytes() for row in samples)),
        b"IEND",
    ]
    framed = [struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks]
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


@pytest.mark.parametrize("bits", [10, 14, 16])
def test_deep_colour_is_as_bright_as_the_same_data_in_grey(tmp_path, caplog, bits):
    shown = np.random.default_rng(0).integers(0, 256, (6, 8, 3))
    stored = (shown / 255 * (2**bits - 1)).round().astype("u2")
    with_alpha = np.dstack([stored, np.full((6, 8), 65535, "u2")])
    with_alpha[0, 0, 3] = 0
    on_white = np.where(with_alpha[..., 3:], shown, 255)
    cases = [
        (shown[..., [0, 0, 0]], tiff(stored[..., 0])),
        (shown, png_of_16_bit_colour(stored)),
        (on_white, png_of_16_bit_colour(with_alpha, 4)),
        (on_white, tiff(with_alpha, photometric="rgb", extrasamples=[2])),
        (np.rot90(shown, -1), tiff(stored, photometric="rgb", extratags=[(274, "H", 1, 6)])),
    ]
    for compression, order in product((None, "zlib"), "<>"):
        options = {"photometric": "rgb", "compression": compression, "byteorder": order}
        cases.append((shown, tiff(stored, predictor=bool(compression), **options)))
        cases.append((shown, tiff(stored.transpose(2, 0, 1), planarconfig="separate", **options)))
    source, rows = read_with(tmp_path, [data for _, data in cases])
    for (expected, data), row in zip(cases, rows, strict=True):
        assert np.array_equal(decode(read_image_file(row["path"])), expected)
        assert np.array_equal(decode_new_file(data, source.settings), expected)
    assert "than 8 bits" not in caplog.text
    png = cases[1][1]
    assert (rescale(png, source.settings) is png) == (bits == 16)
    assert rescale(png, {"white_of_integer_images": 4095}) is png  # as an older release holds it


def test_colour_whose_lower_bits_cannot_be_read_is_bright_but_named(tmp_path, caplog):
    _, (row,) = read_with(tmp_path, [png_of_16_bit_colour(np.array([[[13107, 65535]]]), 2)])
    assert decode(read_image_file(row["path"])).getpixel((0, 0)) == (204, 204, 204)
    assert "lose shades" in caplog.text


@pytest.mark.parametrize(
    ("files", "outcome"),
    [
        ([flat(2000, np.uint16), flat(60000, np.uint16)], "nearly black"),
        ([png_of_16_bit_colour(2000), png_of_16_bit_colour(60000)], "nearly black"),
        ([flat(-1000, np.int32), flat(1000, np.int32)], "below zero"),
    ],
    ids=["grey", "colour", "negative"],
)
def test_nothing_is_blackened_silently(tmp_path, caplog, files, outcome):
    read_with(tmp_path, files)
    (warning,) = [message for message in caplog.messages if outcome in message]
    assert "deep0.tif" in warning and "deep1.tif" not in warning
