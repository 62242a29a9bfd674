import pytest

import dgsplits
from dgsplits._utils.cache import Cache
from dgsplits._utils.files import scratch_dir
from dgsplits.release.pixels.lookup import ReleasePixels
from tests.support.data import put

pytestmark = pytest.mark.usefixtures("empty_cache")


def test_one_kind_is_cleared_and_comes_back_when_needed(release, empty_cache, cli):
    Cache("embeddings", "a model").put({"image": b"vector"})
    size = ReleasePixels(release, None, None).open().path.stat().st_size
    before = dgsplits.cache().sizes
    assert before["images"] == sum(path.stat().st_size for path in empty_cache.glob("images/*")) > size
    assert f"Cleared {before['images'] / 1000:.3g}kB of images" in cli("cache", "--clear", "images").out
    assert dgsplits.cache().sizes == before | {"images": 0}
    assert Cache("embeddings", "a model").get(["image"])
    assert ReleasePixels(release, None, None).open().path.stat().st_size == size


def test_the_users_own_files_and_a_running_command_are_left_alone(empty_cache):
    own = [put(empty_cache / name) for name in ("images/cat.png", "datasets/pacs/art/dog/1.png", "scratch/a.png")]
    put(empty_cache / "datasets/vlcs/unpacked/1.png", bytes(7))
    put(empty_cache / "scratch/scratch-killed/ready", bytes(5))
    with scratch_dir(empty_cache / "scratch", "scratch-running") as running:
        own.append(put(running / "1.png"))
        freed = {kind: dgsplits.cache(kind).freed for kind in ("images", "datasets", "scratch")}
        assert freed == {"images": 0, "datasets": 7, "scratch": 5}
        assert all(path.is_file() for path in own)


def test_an_unknown_kind_is_refused(cli):
    assert "Did you mean 'images'" in cli("cache", "--clear", "../images", fails=True).err
