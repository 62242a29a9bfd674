import io
from contextlib import suppress
from itertools import product

import numpy as np
import pytest
import tifffile

import dgsplits
from dgsplits import DgsplitsError
from dgsplits.images import BadImageError, decode, read_image_file
from dgsplits.sources.deep_images import decode_new_file, rescale
from tests.sources.test_deep_images import read_with, tiff
from tests.support.data import encoded, picture

SHOWN = np.asarray(picture("tiff", size=(24, 20), tint=0))
WHITES = {"u1": 255, "i1": 127, "u2": 65535, "i2": 32767, "u4": 2**32 - 1, "i4": 2**24 - 1, "f2": 1, "f4": 1, "f8": 1}


@pytest.mark.parametrize("dtype", WHITES)
def test_every_layout_gives_the_picture_that_a_viewer_shows(tmp_path, dtype):
    grey = SHOWN[..., :1].repeat(3, -1)
    stored = (SHOWN / 255 * WHITES[dtype]).astype(dtype)
    layouts = [
        (grey, stored[..., 0], {"photometric": "minisblack"}),
        (255 - grey, stored[..., 0], {"photometric": "miniswhite"}),
        (SHOWN, stored, {"photometric": "rgb"}),
        (SHOWN, stored.transpose(2, 0, 1), {"photometric": "rgb", "planarconfig": "separate"}),
    ]
    cases = [
        (shown, tiff(values, compression=compression, byteorder=order, tile=tile, **options))
        for (shown, values, options), compression, order, tile in product(
            layouts, (None, "zlib"), "<>", (None, (16, 16))
        )
    ]
    cases.append((SHOWN, tiff(stored, photometric="rgb", byteorder=">", bigtiff=True)))
    source, rows = read_with(tmp_path, [data for _, data in cases])
    for (shown, data), row in zip(cases, rows, strict=True):
        held = decode(read_image_file(row["path"]))
        np.testing.assert_allclose(np.asarray(held, float), shown, atol=2.1)
        assert decode_new_file(data, source.settings).tobytes() == held.tobytes()


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
@pytest.mark.parametrize("photometric", ["minisblack", "miniswhite", "rgb", "separated"])
def test_a_tiff_with_a_further_band_is_right_or_refused(dtype, photometric):
    colours = {"rgb": SHOWN, "separated": np.dstack([255 - SHOWN, 0 * SHOWN[..., 0]])}.get(photometric, SHOWN[..., :1])
    shown = {"minisblack": colours, "miniswhite": 255 - colours}.get(photometric, SHOWN)
    stored = (np.dstack([colours, np.full(SHOWN.shape[:2], 255)]) / 255 * WHITES[dtype]).astype(dtype)
    layouts = product(("contig", "separate"), (None, "zlib"), "<>", (0, 1, 2), (False, True))
    for planar, compression, order, meaning, is_big in layouts:
        values = stored if planar == "contig" else stored.transpose(2, 0, 1)
        options = {"planarconfig": planar, "compression": compression, "byteorder": order, "bigtiff": is_big}
        data = tiff(values, photometric=photometric, extrasamples=[meaning], **options)
        with suppress(BadImageError):
            assert np.abs(np.asarray(decode_new_file(data, {}), float) - shown).max() < 2.1, (options, meaning)


def test_an_unusual_tiff_is_turned_upright_and_found_again_among_the_users_files(tmp_path):
    data = tiff(SHOWN / 255, photometric="rgb", extratags=[(274, "H", 1, 6)])
    read_with(tmp_path, [data])
    bare = dgsplits.cwdg(tmp_path / "data", tmp_path / "bare", store_images=False)
    images = {row["id"]: row["image"] for row in dgsplits.load(bare, split="all", images=tmp_path / "data")}
    assert np.array_equal(images["art/red/deep0.tif"], np.rot90(SHOWN, -1))


def test_an_older_release_still_finds_the_file_that_it_holds():
    data = tiff(SHOWN.astype("u2").transpose(2, 0, 1), photometric="rgb", planarconfig="separate")
    assert rescale(data, {"white_of_integer_images": 4095}) is data


@pytest.mark.parametrize(
    ("bands", "dtype", "options", "cause"),
    [
        (13, "u2", {"photometric": "minisblack", "compression": "zlib"}, "13 bands"),
        (2, "u1", {"photometric": "minisblack", "compression": "zlib"}, "2 bands"),
        (4, "f4", {"photometric": "rgb"}, "4 bands"),
        (3, "u1", {"photometric": "cielab"}, "CIELAB"),
        (4, "u2", {"photometric": "separated"}, "SEPARATED"),
    ],
)
def test_bands_that_make_no_picture_are_refused(tmp_path, bands, dtype, options, cause):
    with pytest.raises(DgsplitsError, match=f"deep0.tif: .*{cause}"):
        read_with(tmp_path, [tiff(np.ones((bands, 8, 8), dtype), planarconfig="separate", **options)])


def test_further_pages_frames_and_bands_are_counted_but_thumbnails_are_not(tmp_path, caplog):
    with_thumbnail = io.BytesIO()
    with tifffile.TiffWriter(with_thumbnail) as writer:
        writer.write(SHOWN)
        writer.write(SHOWN[::2, ::2], subfiletype=1)
    files = [
        tiff(np.ones((5, 8, 8))),
        tiff(np.ones((5, 8, 8), "u1"), imagej=True, truncate=True),
        tiff(np.ones((8, 8, 4), "u1"), photometric="rgb", extrasamples=[0]),
        encoded(picture(1), "GIF", save_all=True, append_images=[picture(2)]),
        encoded(picture(1), "GIF"),
        with_thumbnail.getvalue(),
    ]
    source, _ = read_with(tmp_path, files)
    assert source.settings["files_read_in_part"] == 4
    assert "4 file(s) have several pages" in caplog.text


def test_the_slices_of_a_volume_are_not_called_bands(tmp_path):
    with pytest.raises(DgsplitsError, match="volume of 16 slices"):
        read_with(tmp_path, [tiff(np.ones((16, 8, 8), "u1"), volumetric=True, photometric="minisblack")])


def behind_a_thumbnail(*pages, subifds=0, **options):
    buffer = io.BytesIO()
    with tifffile.TiffWriter(buffer) as writer:
        writer.write(SHOWN[::2, ::2], subfiletype=1, subifds=subifds)
        for page in pages:
            writer.write(page, **options)
    return buffer.getvalue()


def test_the_picture_behind_a_thumbnail_is_read(tmp_path):
    files = [behind_a_thumbnail(SHOWN), behind_a_thumbnail(SHOWN, subifds=1), behind_a_thumbnail(SHOWN, 255 - SHOWN)]
    source, (*rows, alone) = read_with(tmp_path, [*files, behind_a_thumbnail()])
    for data, row in zip(files, rows, strict=True):
        assert np.array_equal(decode(read_image_file(row["path"])), SHOWN)
        assert np.array_equal(decode_new_file(data, source.settings), SHOWN)
        assert rescale(data, source.settings) == read_image_file(row["path"])
        assert rescale(data, {"reader_of_unusual_tiffs": "tifffile"}) is data  # as an older release holds it
    assert np.array_equal(decode(read_image_file(alone["path"])), SHOWN[::2, ::2])
    assert source.settings["files_read_in_part"] == 1


def test_a_thumbnail_does_not_stand_in_for_a_picture_that_is_not_read(tmp_path):
    with pytest.raises(DgsplitsError, match=r"first page is a thumbnail.*CIELAB"):
        read_with(tmp_path, [behind_a_thumbnail(SHOWN, photometric="cielab")])
