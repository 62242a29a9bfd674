"""The datasets of the built-in suite, from miniatures of their downloads."""

import shutil
from importlib import import_module

import h5py
import numpy as np
import pytest
from PIL import Image

import dgsplits
from builders import common
from dgsplits import DgsplitsError
from dgsplits._utils.walking import walk
from dgsplits.release.pixels.lookup import find_images
from dgsplits.sources import digits
from dgsplits.sources.known import Copy, Download, known_datasets
from tests.support.data import make_tree, put, read_source
from tests.support.downloads import make_blood_cells, make_digits, make_traps
from tests.support.mirror import zip_of
from tests.support.server import serve

KNOWN = known_datasets()


def make_office(root):
    make_tree(root / "data" / "Office31", KNOWN["office31"].domains, KNOWN["office31"].classes, 1)
    put(root / "model.py", b"")
    return root


def make_sample_of_traps(root):
    put(root / "eval" / "0.png")  # a figure with the name of a frame
    traps = KNOWN["traps"]
    return make_traps(root, traps.domains, traps.classes[:4], "data/verification", "notes/verify_test.json", burst=2)


MINIATURES = {"office31": make_office, "digits": make_digits, "traps": make_sample_of_traps, "blood": make_blood_cells}


@pytest.fixture(autouse=True)
def small_digits(monkeypatch):
    monkeypatch.setattr(digits, "MNIST_TRAINING_IMAGES", 30)
    monkeypatch.setattr(digits, "PER_CLASS", 2)


@pytest.mark.parametrize("name", MINIATURES)
def test_its_builder_fetches_it_and_the_release_finds_its_pixels(name, tiny_siglip, empty_cache, tmp_path, monkeypatch):
    content = zip_of(MINIATURES[name](tmp_path / "repository"))
    monkeypatch.delenv("DGSPLITS_MIRROR", raising=False)
    monkeypatch.setattr(common, "SIGLIP", tiny_siglip)
    with serve(lambda request: (200, content, {})) as url:
        copies = [Copy(files=[Download(file="copy.zip", url=url)])]
        monkeypatch.setitem(KNOWN, name, KNOWN[name].model_copy(update={"copies": copies}))
        import_module(f"builders.{name}_siglip").main(["--out", str(tmp_path / "out")])
        shutil.rmtree(empty_cache / "datasets")
        built = dgsplits.Release(tmp_path / "out")
        assert find_images(built, None, None).digests() == sorted(built.table()["sha256"])
    assert (built.configs, built.dataset(None).known) == ([name], name)
    assert built.dataset(None).domains == sorted(KNOWN[name].domains)
    assert built.has_embeddings and built.manifest.thresholds.is_matched and not built.manifest.images


def test_no_handwritten_digit_is_in_two_domains(tmp_path):
    root = make_digits(tmp_path / "copy")
    rows = digits.read_digits(root, walk(root), tmp_path).rows
    assert set(rows.group_by("domain", "label").len()["len"]) == {2}
    indices = {domain: {int(name[:-4]) for name in own["file_name"]} for (domain,), own in rows.group_by("domain")}
    assert min(indices["mnist"]) >= 30 > max(indices["mnist_m"])
    assert all(int(name[:-4]) % 2 * 9 == int(label) for name, label in rows.select("file_name", "label").rows())
    path, name = rows.filter(domain="usps").select("path", "file_name").row(0)
    with h5py.File(root / "usps.h5") as file:
        stored = file["train/data"][int(name[:-4])].reshape(16, 16)
    assert np.abs(np.asarray(Image.open(path)) / 255 - stored).max() <= 0.5 / 255 + 1e-6


def test_the_blood_cells_are_the_images_with_one_label(tmp_path):
    assert read_source({"blood": make_blood_cells(tmp_path)}).rows["id"].to_list() == [
        "bccd/lymphocyte/BloodImage_00003.jpg",
        "bccd/neutrophil/BloodImage_00000.jpg",
        "cellavision/lymphocyte/001.bmp",
        "cellavision/neutrophil/002.bmp",
        "jtsc/lymphocyte/001.bmp",
        "jtsc/neutrophil/002.bmp",
    ]


def test_the_frames_of_a_burst_are_one_group(tmp_path):
    rows = read_source({"traps": make_sample_of_traps(tmp_path)}).rows
    assert (len(rows), rows["group"].n_unique()) == (16, 8)
    assert all("/verification/" in path for path in rows["path"])


@pytest.mark.parametrize("name", ["digits", "traps", "blood"])
def test_a_users_own_folder_of_that_name_is_not_taken_for_it(name, tmp_path):
    source = read_source(make_tree(tmp_path / name, list(KNOWN[name].domains)[:2]))
    assert (source.name, source.known) == (name, None)


@pytest.mark.parametrize(
    ("name", "part", "message"),
    [
        ("digits", "usps.h5", "need usps.h5"),
        ("digits", "raw", "need MNIST's four IDX files"),
        ("digits", "mnist_m/mnist_m_train", "which does not exist"),
        ("blood", "wbc", "need the folder 'Original_Images'"),
        ("blood", "wbc/labels.csv", "labels.csv"),
    ],
)
def test_a_lacking_part_is_named(name, part, message, tmp_path):
    root = MINIATURES[name](tmp_path / "copy")
    (root / part).rename(tmp_path / "away")
    with pytest.raises(DgsplitsError, match=message):
        read_source({name: root})
