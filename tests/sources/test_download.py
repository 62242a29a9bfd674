import hashlib
import shutil
from pathlib import Path

import pytest

from dgsplits import DgsplitsError
from dgsplits.sources.download import download_dataset
from dgsplits.sources.known import Download, known_datasets
from tests.support.data import encoded, make_tree, picture, put, read_source
from tests.support.server import ranged, serve

PACS = known_datasets()["pacs"]


@pytest.fixture
def archive(tmp_path, empty_cache):
    make_tree(tmp_path / "site" / "kfold", PACS.domains, PACS.classes, 1)
    put(tmp_path / "site" / "kfold" / "photo" / "dog" / "large.png", encoded(picture(0, size=(300, 300))))
    return Path(shutil.make_archive(tmp_path / "PACS", "zip", tmp_path / "site")).read_bytes()


def test_a_cut_download_resumes_and_is_not_fetched_again(archive, monkeypatch):
    ranges = []

    def answer(request):
        ranges.append(request.headers.get("Range"))
        return (
            ranged(request, archive) if len(ranges) > 1 else (200, archive[:150_000], {"Content-Length": len(archive)})
        )

    with serve(answer) as url:
        monkeypatch.setenv("DGSPLITS_MIRROR", url)
        assert len(read_source("pacs").rows) == len(read_source("PACS").rows) == 29
    assert len(ranges) == 2 and int(ranges[1][6:-1]) > 100_000


@pytest.mark.parametrize("reply", [(404, b"", {}), (200, b"<p>Quota exceeded", {"Content-Type": "text/html"})])
def test_a_dead_link_says_where_to_put_a_copy(archive, empty_cache, monkeypatch, reply):
    place = empty_cache / "datasets" / "pacs" / "PACS.zip"
    with serve(lambda request: reply) as url:
        monkeypatch.setenv("DGSPLITS_MIRROR", url)
        with pytest.raises(DgsplitsError, match=f"Put a copy at {place}"):
            read_source("pacs")
        place.write_bytes(archive)
        assert len(read_source("pacs").rows) == 29


def test_a_published_checksum_is_enforced(archive):
    replies = [archive, archive[::-1]]
    with serve(lambda request: (200, replies.pop(), {})) as url:
        known = PACS.model_copy(
            update={"downloads": [Download(file="x.zip", url=url, md5=hashlib.md5(archive).hexdigest())]}
        )
        with pytest.raises(DgsplitsError, match="checksum"):
            download_dataset(known)
        assert (download_dataset(known) / "kfold").is_dir()
