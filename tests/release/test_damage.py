"""A damaged cache of unpacked images, and a full disk."""

import re
import resource
from contextlib import contextmanager

import polars as pl
import pytest

import dgsplits
from dgsplits import DgsplitsError
from dgsplits._utils.files import bytes_digest
from dgsplits.release.pixels.lookup import ReleasePixels


def zero_some_bytes(pack):
    pack.write_bytes(bytes(200) + pack.read_bytes()[200:])


def mix_up_the_index(pack):
    index = pack.with_suffix(".parquet")
    pl.read_parquet(index.read_bytes()).with_columns(pl.col("sha256").reverse()).write_parquet(index)


def lose_the_index(pack):
    pack.with_suffix(".parquet").unlink()


@pytest.mark.parametrize("damage", [zero_some_bytes, mix_up_the_index, lose_the_index])
def test_damaged_unpacked_images_are_unpacked_again_with_a_warning(release, empty_cache, caplog, damage):
    ReleasePixels(release, None, None).open()
    ReleasePixels(release, None, None).open()
    assert not caplog.text
    (pack,) = (empty_cache / "images").glob("*.bin")
    damage(pack)
    read = ReleasePixels(release, None, None)
    assert all(bytes_digest(read(digest)) == digest for digest in release.table()["sha256"])
    assert f"{pack} are damaged" in caplog.text


@contextmanager
def no_room_beyond(size):
    """The system refuses to let a file grow, as it does on a full disk."""
    old = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, old[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, old)


def test_no_room_gives_a_message_with_the_path_and_loses_nothing(release, release_copy, empty_cache):
    with pytest.raises(DgsplitsError, match=re.escape(f"Cannot write {release_copy}: ")), no_room_beyond(3000):
        dgsplits.resplit(release, release_copy, thresholds="quantile", store_images=False)
    assert dgsplits.verify(release_copy).version == "1.0.0"
    with pytest.raises(DgsplitsError, match=re.escape(f"Cannot write {empty_cache}/images")), no_room_beyond(3000):
        ReleasePixels(release, None, None).open()
