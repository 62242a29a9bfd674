"""The real clients, against servers on the loopback address. No test may try the addresses in known.yaml."""

import hashlib
import shutil
from itertools import product
from pathlib import Path

import datasets
import huggingface_hub.constants
import polars as pl
import pytest

import dgsplits
from dgsplits import DgsplitsError
from dgsplits.baselines.config.resolving import resolve
from dgsplits.sources.known import Copy, Download, known_datasets
from tests.support.data import encoded, make_tree, picture, put, read_source
from tests.support.hub import Hub, Repository
from tests.support.miniatures import make_waterbirds
from tests.support.server import ranged, serve

PACS = known_datasets()["pacs"]
WEB_PAGE = (200, b"<p>Quota exceeded", {"Content-Type": "text/html"})
pytestmark = pytest.mark.usefixtures("empty_cache")


def zipped(folder, count):
    make_tree(folder / "kfold", PACS.domains, PACS.classes, count)
    return Path(shutil.make_archive(folder, "zip", folder)).read_bytes()


@pytest.fixture
def archive(tmp_path):
    put(tmp_path / "site" / "kfold" / "photo" / "dog" / "large.png", encoded(picture(0, size=(700, 700))))
    return zipped(tmp_path / "site", 1)


@pytest.fixture
def served_at(monkeypatch):
    """Make PACS a dataset of 14 images a domain, with the given copies."""

    def replace(*copies, name="pacs"):
        copies = [Copy(files=[Download(file="x.zip", url=copy)]) if isinstance(copy, str) else copy for copy in copies]
        known = known_datasets()[name]
        changed = known.model_copy(update={"copies": copies, "domains": dict.fromkeys(known.domains, 14)})
        monkeypatch.setitem(known_datasets(), name, changed)
        monkeypatch.delenv("DGSPLITS_MIRROR", raising=False)

    return replace


@pytest.fixture
def hub(monkeypatch, tmp_path):
    stand_in = Hub()
    with serve(stand_in) as url:
        constants = huggingface_hub.constants
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url + "/{repo_id}/resolve/{revision}/{filename}")
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "none"))
        monkeypatch.setattr(huggingface_hub.hf_api.api, "endpoint", url)
        monkeypatch.setattr(datasets.config, "HF_ENDPOINT", url)
        monkeypatch.setattr(datasets.config, "USE_PARQUET_EXPORT", False)
        monkeypatch.delenv("HF_TOKEN", raising=False)

        def publish(name, files):
            stand_in.repositories[f"datasets/{name}"] = Repository(private=False)
            stand_in.repositories[f"datasets/{name}"].commit(files)

        yield publish


def test_a_cut_download_resumes_and_is_not_fetched_again(archive, monkeypatch):
    ranges = []

    def answer(request):
        ranges.append(request.headers.get("Range"))
        if len(ranges) > 1:
            return ranged(request, archive)
        return 200, archive[:1_200_000], {"Content-Length": len(archive)}

    with serve(answer) as url:
        monkeypatch.setenv("DGSPLITS_MIRROR", url)
        assert len(read_source("pacs").rows) == 29
        assert read_source("PACS").settings == {"downloaded_from": "DGSPLITS_MIRROR"}
    assert len(ranges) == 3 and int(ranges[-1][6:-1]) > 100_000


def test_a_server_that_cannot_resume_does_not_block_the_next_try(archive, monkeypatch):
    bodies = [archive[:1_200_000]]
    with serve(lambda request: (200, bodies.pop() if bodies else archive, {"Content-Length": len(archive)})) as url:
        monkeypatch.setenv("DGSPLITS_MIRROR", url)
        with pytest.raises(DgsplitsError, match="byte range"):
            read_source("pacs")
        assert len(read_source("pacs").rows) == 29


@pytest.mark.parametrize("reply", [(404, b"", {}), WEB_PAGE, (200, b"not a zip file", {})])
def test_a_dead_link_says_where_to_put_a_copy(archive, empty_cache, monkeypatch, reply):
    place = empty_cache / "datasets" / "pacs" / "PACS.zip"
    with serve(lambda request: reply) as url:
        monkeypatch.setenv("DGSPLITS_MIRROR", url)
        with pytest.raises(DgsplitsError, match=f"Put a copy at {place}"):
            read_source("pacs")
        assert not place.exists()
        place.write_bytes(archive)
        assert read_source("pacs").settings == {"downloaded_from": "a copy in the cache"}


def test_a_published_checksum_is_enforced(archive, served_at):
    replies = [archive, archive[::-1]]
    with serve(lambda request: (200, replies.pop(), {})) as url:
        served_at(Copy(files=[Download(file="x.zip", url=url, md5=hashlib.md5(archive).hexdigest())]))
        with pytest.raises(DgsplitsError, match="checksum"):
            read_source("pacs")
        assert len(read_source("pacs").rows) == 29


def test_addresses_are_tried_until_one_has_the_published_counts(tmp_path, served_at, caplog):
    replies = {
        "/dead": (404, b"", {}),
        "/page": WEB_PAGE,
        "/short": (200, zipped(tmp_path / "short", 1), {}),
        "/whole": (200, zipped(tmp_path / "whole", 2), {}),
    }
    asked = []
    with serve(lambda request: asked.append(request.path) or replies[request.path]) as url:
        served_at(*(url + path for path in [*replies, "/spare"]))
        for _ in range(2):
            source = read_source("pacs")
            assert (len(source.rows), source.settings["downloaded_from"]) == (56, f"{url}/whole")
        assert asked == list(replies)
        assert "published" not in caplog.text

        served_at(f"{url}/dead", f"{url}/short", f"{url}/page")
        assert read_source("pacs").settings["downloaded_from"] == f"{url}/short"
        assert "28 images where 56 are published" in caplog.text


def test_an_archive_on_the_hub_serves(tmp_path, hub, served_at):
    hub("lab/archives", {"all/PACS.zip": zipped(tmp_path / "whole", 2)})
    served_at("hf:lab/gone/all/PACS.zip", "hf:lab/archives/all/PACS.zip")
    source = read_source("pacs")
    assert (len(source.rows), source.settings["downloaded_from"]) == (56, "hf:lab/archives/all/PACS.zip")


def as_parquet(path, columns):
    datasets.Dataset.from_dict(columns).cast_column("image", datasets.Image()).to_parquet(path)
    return path.read_bytes()


def test_a_dataset_on_the_hub_serves_with_a_warning(tmp_path, hub, served_at, caplog):
    files = sorted(make_tree(tmp_path / "pacs", PACS.domains, PACS.classes).rglob("*.png"))
    columns = {
        "image": [{"bytes": file.read_bytes(), "path": file.name} for file in files],
        "label": [file.parts[-2] for file in files],
        "domain": [file.parts[-3] for file in files],
    }
    hub("lab/pacs", {"data/train-00000-of-00001.parquet": as_parquet(tmp_path / "shard", columns)})
    served_at("hf:lab/gone/PACS.zip", Copy(hub_dataset="lab/pacs"))
    source = read_source("pacs")
    assert source.rows.drop("path").equals(read_source(tmp_path / "pacs").rows.drop("path"))
    assert source.settings["downloaded_from"] == "hf:lab/pacs"
    assert "third party's copy" in caplog.text


def test_mnist_on_the_hub_numbers_train_before_test(tmp_path, hub, served_at):
    shards = {}
    for split, label in (("train", 3), ("test", 8)):
        images = [{"bytes": encoded(picture(split, n).convert("L")), "path": None} for n in range(30)]
        shards[f"{split}-00000-of-00001.parquet"] = as_parquet(
            tmp_path / split, {"image": images, "label": [label] * 30}
        )
    hub("lab/mnist", shards)
    served_at("hf:lab/gone/x.zip", Copy(hub_dataset="lab/mnist"), name="rotated_mnist")
    ids = read_source("rotated_mnist").rows["id"]
    assert sorted(name.split("/", 1)[1] for name in ids) == [f"{3 if n < 30 else 8}/{n:05d}.png" for n in range(60)]


def test_waterbirds_comes_first_from_its_authors(tmp_path, monkeypatch):
    assert "nlp.stanford.edu" in known_datasets()["waterbirds"].copies[0].address
    root = make_waterbirds(tmp_path / "waterbird_complete95_forest2water2")
    archive = Path(shutil.make_archive(root, "gztar", tmp_path, root.name)).read_bytes()
    with serve(lambda request: (200, archive, {})) as url:
        monkeypatch.setenv("DGSPLITS_MIRROR", url)
        source = read_source("waterbirds")
    assert source.known.name == "waterbirds"
    assert source.rows.drop("path").equals(read_source(root).rows.drop("path"))


@pytest.fixture
def camelyon(tmp_path):
    """The same patches as WILDS unpacks them, and as the splits of the copy on the Hub."""
    root = tmp_path / "camelyon17_v1.0"
    metadata, splits = [], {"train": [], "validation": [], "test": []}
    for center, tumor, is_id_val in product(range(5), range(2), range(2)):
        slide = f"patient_{20 * center:03d}_node_4"
        file = put(root / f"patches/{slide}/patch_{slide}_x_{tumor}_y_{is_id_val}.png")
        row = {"patient": 20 * center, "node": 4, "x_coord": tumor, "y_coord": is_id_val, "center": center}
        metadata.append(row | {"patient": f"{20 * center:03d}", "tumor": tumor, "split": is_id_val})
        split = "test" if center == 2 else "validation" if center == 1 or is_id_val else "train"
        splits[split].append(row | {"label": tumor, "image": {"bytes": file.read_bytes(), "path": None}})
    pl.DataFrame(metadata).write_csv(root / "metadata.csv")
    plain = datasets.DatasetDict({split: datasets.Dataset.from_list(rows) for split, rows in splits.items()})
    return root, plain.cast_column("image", datasets.Image())


def test_camelyon17_from_the_hub_is_the_dataset_of_wilds(tmp_path, camelyon, hub, served_at):
    root, plain = camelyon
    centers = ["train-center1", "validation-center", "test-center", "train-center2", "train-center3"]
    named = plain.cast_column("center", datasets.ClassLabel(names=centers))
    named = named.cast_column("label", datasets.ClassLabel(names=["non-tumor", "tumor"]))
    shards = {split: f"data/{split}-00000-of-00001.parquet" for split in named}
    for split, shard in shards.items():
        named[split].to_parquet(tmp_path / "copy" / shard)
    on_hub = known_datasets()["camelyon17"].copies[-1]
    hub(on_hub.hub_dataset, {shard: (tmp_path / "copy" / shard).read_bytes() for shard in shards.values()})
    served_at("hf:lab/gone/x.zip", on_hub, name="camelyon17")
    expected = read_source(root).rows.drop("path")
    for where in ("camelyon17", on_hub.address, tmp_path / "copy", plain):
        source = read_source(where)
        assert source.name == "camelyon17" and source.rows.drop("path").equals(expected)
    assert read_source(plain, columns={"domain": "center"}).rows.drop("path").equals(expected)
    rows = resolve(dgsplits.cwdg(plain, tmp_path / "release"), None, "erm", {"recipe": "wilds"}).rows
    assert (set(rows.validation["domain"]), set(rows.test["domain"])) == ({"hospital_1"}, {"hospital_2"})
    assert len(rows.train) == 6


def test_a_camelyon17_with_other_splits_does_not_pass_for_it(camelyon):
    _, plain = camelyon
    with pytest.raises(DgsplitsError, match="unlike WILDS's"):
        read_source(datasets.DatasetDict(train=plain["validation"], test=plain["test"]))
