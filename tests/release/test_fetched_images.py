"""A release of a known dataset that holds no pixels fetches them."""

import gzip
import shutil
import struct

import numpy as np
import pytest

import dgsplits
from dgsplits import DgsplitsError
from dgsplits._utils.files import bytes_digest
from dgsplits.baselines.sweeps import execute
from dgsplits.baselines.sweeps.dry_run import dry_run
from dgsplits.release.pixels.lookup import find_images
from dgsplits.sources.known import Copy, Download, known_datasets
from tests.sources.test_download import as_parquet, hub, served_at  # noqa: F401
from tests.support.data import encoded, picture
from tests.support.mirror import mirror_of, pacs_tree, zip_of
from tests.support.server import serve

pytestmark = pytest.mark.usefixtures("empty_cache")


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    return pacs_tree(tmp_path_factory.mktemp("fetched") / "pacs")


@pytest.fixture(scope="module")
def bare(images, tiny_siglip):
    return dgsplits.build(images, images.with_name("bare"), model=tiny_siglip, thresholds="matched", store_images=False)


@pytest.fixture
def altered(images, tmp_path):
    """It has the right names and counts."""
    tree = shutil.copytree(images, tmp_path / "altered")
    (tree / "photo/dog/0.png").write_bytes(encoded(picture("other")))
    return zip_of(tree)


@pytest.fixture
def sweep_file(bare, tiny_siglip, tmp_path):
    file = tmp_path / "sweep.yaml"
    settings = f"{{backbone: {tiny_siglip}, steps: 1, batch_size: 2}}"
    file.write_text(f"release: {bare.folder}\nmethods: [erm]\ntargets: [photo, sketch]\nsettings: {settings}\n")
    return file


def gives_every_image(release):
    read = find_images(release, None, None)
    return all(bytes_digest(read(digest)) == digest for digest in release.table()["sha256"])


def test_training_controls_and_the_report_share_one_download(bare, images, tiny_siglip, tmp_path):
    with mirror_of(images) as asked:
        find_images(bare, None, images)
        assert not asked
        page = dgsplits.analysis.report(bare, tmp_path / "report.html").read_text()
        assert '"hasPixels":true' in page.replace(" ", "")
        settings = {"backbone": str(tiny_siglip), "steps": 1, "batch_size": 2, "selection": "last"}
        dgsplits.baselines.train(bare, "erm", tmp_path / "run", target="photo", **settings)
        scores = bare.table()["alignment_score"]
        dgsplits.analysis.controls(bare, thresholds=[scores.quantile(q) for q in (0.0, 0.5, 1.0)])
    assert asked == ["/PACS.zip"]


def test_a_sweep_fetches_before_its_jobs_start_and_a_dry_run_never(sweep_file, images, tmp_path, monkeypatch):
    at_start = []
    monkeypatch.setattr(execute, "run_jobs", lambda jobs, *_: at_start.append((len(jobs), len(asked))) or [])
    with pytest.raises(DgsplitsError, match="Put a copy at"):
        dgsplits.baselines.sweep(sweep_file, tmp_path / "runs", jobs=2)
    with mirror_of(images) as asked:
        assert not dry_run(sweep_file, tmp_path / "runs").refused and not asked
        dgsplits.baselines.sweep(sweep_file, tmp_path / "runs", jobs=2)
    assert at_start == [(2, 1)]


def test_a_copy_with_other_bytes_leads_to_the_next(bare, images, altered, served_at):  # noqa: F811
    replies = {"/altered": (200, altered, {}), "/dropped": None, "/whole": (200, zip_of(images), {})}
    asked = []
    with serve(lambda request: asked.append(request.path) or replies[request.path]) as url:
        served_at(*(url + path for path in [*replies, "/spare"]))
        assert gives_every_image(bare) and gives_every_image(bare)
    assert asked == list(replies)  # and an address that sends nothing is not tried again


def test_a_mismatched_download_does_not_stand_in_a_good_mirrors_way(bare, images, altered, monkeypatch, caplog):
    caplog.set_level("INFO", "dgsplits")
    replies = [altered, altered, zip_of(images)]
    with serve(lambda request: (200, replies.pop(0), {})) as url:
        monkeypatch.setenv("DGSPLITS_MIRROR", url)
        for _ in range(2):
            with pytest.raises(DgsplitsError, match=r"photo/dog/0\.png"):
                find_images(bare, None, None)
        assert gives_every_image(bare) and not replies
    assert gives_every_image(bare)
    assert "DGSPLITS_MIRROR" in caplog.text and known_datasets()["pacs"].copies[0].address not in caplog.text


def test_a_dataset_on_the_hub_is_kept(bare, images, hub, served_at, tmp_path):  # noqa: F811
    files = sorted(images.rglob("*.png"))
    columns = {
        "image": [{"bytes": file.read_bytes(), "path": None} for file in files],
        "label": [file.parts[-2] for file in files],
        "domain": [file.parts[-3] for file in files],
    }
    hub("lab/kept", {"data/train-00000-of-00001.parquet": as_parquet(tmp_path / "shard", columns)})
    served_at("hf:lab/gone/PACS.zip", Copy(hub_dataset="lab/kept"))
    assert gives_every_image(bare)
    hub("lab/kept", {"README.md": b""})
    assert gives_every_image(bare)


def test_a_generated_dataset_is_made_again_with_its_seed(served_at, tmp_path):  # noqa: F811
    random = np.random.default_rng(0)
    files = {}
    for part in ("train", "t10k"):
        files[f"{part}-images-idx3-ubyte.gz"] = struct.pack(">4I", 2051, 60, 28, 28) + random.bytes(60 * 28 * 28)
        files[f"{part}-labels-idx1-ubyte.gz"] = struct.pack(">2I", 2049, 60) + bytes(range(6)) * 10
    with serve(lambda request: (200, gzip.compress(files[request.path[1:]]), {})) as url:
        served_at(Copy(files=[Download(file=file, url=f"{url}/{file}") for file in files]), name="rotated_mnist")
        options = dgsplits.SourceOptions(mnist_seed=3)
        assert gives_every_image(
            dgsplits.cwdg("rotated_mnist", tmp_path / "bare", source_options=options, store_images=False)
        )


def test_offline_the_advice_can_be_followed(bare, images, altered, empty_cache):
    home = empty_cache / "datasets" / "pacs"
    with pytest.raises(DgsplitsError) as raised:
        find_images(bare, None, None)
    assert known_datasets()["pacs"].copies[0].address in str(raised.value)
    assert str(home / "PACS.zip") in str(raised.value)

    (home / "PACS.zip").write_bytes(altered)
    with pytest.raises(DgsplitsError, match=f"(?s)photo/dog/0.png.*Delete {home / 'unpacked'}"):
        find_images(bare, None, None)
    shutil.rmtree(home / "unpacked")
    (home / "PACS.zip").write_bytes(zip_of(images))
    assert gives_every_image(bare)


def test_offline_the_report_has_no_pictures_and_says_so(bare, tmp_path, caplog):
    page = dgsplits.analysis.report(bare, tmp_path / "report.html").read_text()
    assert '"hasPixels":false' in page.replace(" ", "")
    assert "no pictures" in caplog.text and "PACS.zip" in caplog.text
