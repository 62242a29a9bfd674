"""The built-in release, against figures that plain transformers and scikit-learn gave on the same data."""

import re
import shutil
from pathlib import Path

import datasets
import polars as pl
import pytest

import dgsplits
from builders.common import card
from dgsplits import DgsplitsError
from dgsplits._utils.vectors import unit
from dgsplits.release import builtin
from dgsplits.release.other_rule import table_under
from dgsplits.sources.known import known_datasets
from dgsplits.splits.soundness import check_split
from tests.support.processes import run_python

NAME = "pacs-siglip"
OTHERS = ("blood-siglip", "digits-siglip", "office31-siglip", "traps-siglip")


@pytest.fixture(scope="module")
def pacs():
    return dgsplits.verify(NAME)


def test_it_has_the_reference_counts(pacs):
    is_oop = pl.col("subset") == "oop"
    counts = pacs.table().group_by("domain").agg(ip=(~is_oop).sum(), oop=is_oop.sum()).sort("domain")
    assert counts.rows() == [
        ("art_painting", 1332, 716),
        ("cartoon", 1900, 444),
        ("photo", 1653, 17),
        ("sketch", 3610, 319),
    ]
    assert len(datasets.load_dataset(dgsplits.release_path(NAME), split="oop")) == 1496


def test_zero_shot_has_the_reference_accuracy_from_the_scores_and_from_the_embeddings(pacs):
    texts, _ = pacs.class_embeddings()
    from_embeddings = pl.Series(pacs.classes()).gather((unit(pacs.embeddings()) @ texts.T).argmax(1))
    for answers in (pacs.table()["zero_shot_label"], from_embeddings):
        result = dgsplits.evaluate(NAME, pacs.table().select("id", prediction=answers))
        assert [round(100 * result[f"{part}_accuracy"], 1) for part in ("ip", "oop", "all")] == [99.6, 83.3, 96.4]


def test_its_scores_are_the_reference_scores(pacs):
    reference = {
        "art_painting/dog/pic_008.jpg": 0.060787,
        "art_painting/guitar/pic_080.jpg": 0.078461,
        "cartoon/dog/pic_033.jpg": 0.036570,
        "cartoon/guitar/pic_054.jpg": 0.093292,
        "photo/dog/056_0026.jpg": 0.067256,
        "photo/guitar/n02676566_3360.jpg": 0.111633,
        "sketch/dog/5327.png": 0.036661,
        "sketch/guitar/n02676566_7830-2.png": 0.091712,
    }
    stored = dict(pacs.table().select("id", "alignment_score").rows())
    assert {image: stored[image] for image in reference} == pytest.approx(reference, abs=1e-5)


def test_every_score_is_the_cosine_of_its_stored_embeddings(pacs):
    table = pacs.table()
    texts, _ = pacs.class_embeddings()
    own_texts = texts[[pacs.classes().index(label) for label in table["label"]]]
    cosines = (unit(pacs.embeddings()) * own_texts).sum(1)
    assert table["alignment_score"].to_numpy() == pytest.approx(cosines, abs=1e-4)  # they are in half precision


def test_it_is_small_and_says_what_it_is(pacs):
    files = [path for path in pacs.folder.rglob("*") if path.is_file()]
    assert sum(path.stat().st_size for path in files) < 20_000_000
    assert not pacs.manifest.images
    assert not re.search(r'"(/|~|[A-Z]:\\)', (pacs.folder / "release.json").read_text())
    text = (pacs.folder / "README.md").read_text()
    assert "not the paper's checkpoint" in text and "Deeper, Broader and Artier" in text
    assert "IP and OOP hold different classes" in text


@pytest.mark.parametrize("name", OTHERS)
def test_each_other_one_is_a_whole_known_dataset_under_the_matched_rule(name, pacs):
    release = dgsplits.verify(name)
    manifest = release.manifest
    known = known_datasets()[release.dataset(None).known]
    assert dict(release.table()["domain"].value_counts().rows()) == known.domains
    assert (release.classes(), manifest.model, manifest.precision) == (known.classes, pacs.manifest.model, "fp32")
    assert manifest.thresholds.is_matched and release.has_embeddings and not manifest.images
    assert manifest.description == card(name.replace("-", "_"))
    assert ("group" in release.table()) == (name == "traps-siglip")
    assert not re.search(r'"(/|~|[A-Z]:\\)', (release.folder / "release.json").read_text())


def test_the_papers_rule_sorts_it_by_class_and_the_matched_rule_does_not(pacs):
    assert (pacs.table().filter(subset="oop")["label"] == "person").mean() == pytest.approx(0.51, abs=0.005)
    assert check_split(pacs.table()).class_mix.is_confounded
    assert not check_split(table_under(pacs, None, "matched")).class_mix.is_confounded


def test_the_cwdg_benchmark_needs_no_torch(tmp_path):
    code = f"""
import sys, dgsplits
dgsplits.cwdg({NAME!r}, {str(tmp_path)!r}, assignments=["paper-1"])
assert "torch" not in sys.modules
"""
    run_python("-c", code)
    made = dgsplits.verify(tmp_path)
    assert made.manifest.configs["pacs"].counts == {"train": 7547, "test": 2444}
    assert made.has_embeddings


def test_it_is_listed_and_a_folder_of_its_name_wins(release, cli, tmp_path, monkeypatch):
    assert dgsplits.releases() == sorted([NAME, *OTHERS])
    assert "8,495 ip, 1,496 oop" in cli("releases").out
    with pytest.raises(DgsplitsError, match=f"Did you mean '{NAME}'"):
        dgsplits.release_path("pacs_siglip")
    monkeypatch.chdir(tmp_path)
    shutil.copytree(release.folder, NAME)
    assert dgsplits.Release(NAME).configs == ["toys"]


def test_nothing_is_written_into_the_package(release_copy, cli, monkeypatch):
    monkeypatch.setattr(builtin, "BUILTIN_FOLDER", release_copy.parent)
    for out in (dgsplits.release_path("copy"), Path(dgsplits.release_path("copy")).with_name("new")):
        assert "inside the installed dgsplits" in cli("resplit", "copy", "--out", out, fails=True).err
