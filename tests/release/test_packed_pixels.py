import dgsplits
from dgsplits.release.pixels.packed import PackedPixels
from dgsplits.release.write import write_release
from tests.support.data import encoded, picture


def test_releases_of_the_same_images_share_one_unpacked_copy(release, cwdg_release, empty_cache, tmp_path):
    first = PackedPixels(release, None)
    written = first.path.stat().st_mtime_ns
    matched = dgsplits.resplit(release, tmp_path / "matched", thresholds="matched")
    for other in (matched, cwdg_release):
        assert PackedPixels(other, None).places == first.places
    assert [path.stat().st_mtime_ns for path in empty_cache.glob("images/*.bin")] == [written]


def test_a_release_that_misstates_its_images_does_not_spoil_another(release, tree, empty_cache, tmp_path):
    impostor = encoded(picture("impostor"))
    readers = {"toys": lambda digest: impostor}
    false = write_release(tmp_path / "false", release.manifest, release.dataset_tables(), readers)
    name, digest = release.table().select("id", "sha256").row(0)
    assert PackedPixels(false, None)(digest) == impostor
    assert PackedPixels(release, None)(digest) == (tree / name).read_bytes()
