"""Releases that carry their embeddings."""

import shutil

import datasets
import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest

import dgsplits
from dgsplits import DgsplitsError
from dgsplits._utils.vectors import unit
from dgsplits.building import features
from dgsplits.building.features import release_embedder
from dgsplits.release import write
from dgsplits.release.embeddings import half_precision, to_arrow
from dgsplits.release.pixels.lookup import ReleasePixels
from tests.support.processes import ROOT, run_python

FORMAT_1 = ROOT / "tests" / "fixtures" / "format-1"
SCORES = ["alignment_score", "alignment_margin", "calibrated_score"]


@pytest.fixture(scope="module")
def bare(tmp_path_factory, tree, tiny_siglip):
    """Embeddings and no pixels."""
    out = tmp_path_factory.mktemp("bare")
    return dgsplits.build(tree, out, model=tiny_siglip, embeddings=True, store_images=False, thresholds="quantile")


@pytest.fixture
def no_model(monkeypatch):
    monkeypatch.setattr(features, "release_embedder", lambda *arguments: pytest.fail("the model was loaded"))


def test_stored_embeddings_are_the_models_and_leave_the_scores_alone(bare, release):
    table = release.table()
    exact = release_embedder(release).all(table["sha256"].to_list(), ReleasePixels(release, None, None))
    assert bare.has_embeddings and not release.has_embeddings
    assert bare.embeddings().dtype == np.float32
    assert np.array_equal(bare.embeddings(), exact.astype(np.float16))
    assert bare.table().drop("subset", "split").equals(table.drop("subset", "split"))
    texts, logit_scale = bare.class_embeddings()
    cosines = unit(exact) @ texts.T
    labels = [bare.classes().index(label) for label in table["label"]]
    margins = [row[label] - np.delete(row, label).max() for row, label in zip(cosines, labels, strict=True)]
    assert table["alignment_margin"].to_numpy() == pytest.approx(margins, abs=1e-6)
    odds = np.exp(logit_scale * cosines)
    assert table["calibrated_score"].to_numpy() == pytest.approx(odds[range(90), labels] / odds.sum(1), abs=1e-5)
    with pytest.raises(DgsplitsError, match="--embeddings"):
        release.embeddings()


def test_load_dataset_shows_the_column(bare):
    for rows in (datasets.load_dataset(bare.name, split="all"), dgsplits.load(bare, split="all")):
        assert np.array_equal(rows.sort("id")["embedding"][:], bare.embeddings())
    streamed = next(iter(datasets.load_dataset(bare.name, split="oop", streaming=True)))
    assert np.array_equal(streamed["embedding"], bare.embeddings()[bare.table()["id"].index_of(streamed["id"])])


def test_every_next_version_carries_them(bare, tree, tmp_path, monkeypatch, no_model):
    monkeypatch.setattr(write, "SHARD_BYTES", 5000)
    monkeypatch.setattr(write, "_ROW_GROUP_BYTES", 2000)
    matched = dgsplits.resplit(bare, tmp_path / "a", thresholds="matched")
    with_pixels = dgsplits.SourceOptions(image_root=str(tree))
    classwise = dgsplits.cwdg(bare, tmp_path / "b", seeds=[0, 1], source_options=with_pixels)
    for made in (matched, classwise):
        config = dgsplits.verify(made).configs[-1]
        assert np.array_equal(made.embeddings(config), bare.embeddings())
        assert np.array_equal(made.class_embeddings(config)[0], bare.class_embeddings()[0])
    assert dgsplits.load(classwise, split="test")[0]["image"].size == (20, 16)
    without = dgsplits.verify(dgsplits.resplit(bare, tmp_path / "a", thresholds="quantile", embeddings=False))
    assert not without.has_embeddings and not (without.folder / "classes").exists()
    assert dgsplits.diff(bare, without).settings["embeddings.width"] == (bare.embeddings().shape[1], None)


def test_new_prompts_need_no_image_and_equal_a_new_build(bare, tree, tiny_siglip, tmp_path, cli, monkeypatch):
    texts = ["--prompt", "the drawing of the {}", "--wording", "RED=dog", "--thresholds", "quantile", "--embeddings"]
    cli("build", tree, "--out", tmp_path / "built", "--model", tiny_siglip, *texts)
    monkeypatch.delattr("dgsplits.encoders.embed.Embedder.stream")
    cli("resplit", bare, "--out", tmp_path / "again", *texts)
    built = dgsplits.Release(tmp_path / "built")
    again = dgsplits.verify(tmp_path / "again")
    assert (again.manifest.prompt, again.dataset(None).wording) == (["the drawing of the {}"], {"red": "dog"})
    assert again.table()[SCORES].to_numpy() == pytest.approx(built.table()[SCORES].to_numpy(), abs=2e-3)
    assert again.table()[SCORES].to_numpy() != pytest.approx(bare.table()[SCORES].to_numpy(), abs=2e-3)
    assert np.array_equal(again.class_embeddings()[0], built.class_embeddings()[0])
    assert "has no {}" in cli("resplit", bare, "--out", tmp_path / "no", "--prompt", "a photo", fails=True).err


def test_new_texts_renew_the_evidence_that_rests_on_them(tree, tiny_siglip, tmp_path, monkeypatch):
    from dgsplits.encoders.ocr import TextReader
    from dgsplits.splits import wrong_labels

    monkeypatch.setattr(TextReader, "read_all", lambda self, digests, *rest: ["a dog"] * len(digests))
    old = dgsplits.build(tree, tmp_path / "old", model=tiny_siglip, filter="verified", embeddings=True)
    monkeypatch.delattr(TextReader, "read_all")
    weighed, weigh = [], wrong_labels.weigh_evidence
    monkeypatch.setattr(wrong_labels, "weigh_evidence", lambda *given: weighed.append(given[3]) or weigh(*given))
    new = dgsplits.resplit(old, tmp_path / "new", wording={"red": "dog"})
    texts, logit_scale = new.class_embeddings()
    assert np.array_equal(weighed, [logit_scale * texts])
    assert not old.table()["label_legible"].any()
    assert new.table().filter("label_legible")["label"].to_list() == ["red"] * 30


def test_wrong_labels_are_checked_without_pixels_model_or_torch(bare, tmp_path):
    code = f"""
import sys
sys.modules.update(rapidocr=None, transformers=None)
import dgsplits
dgsplits.resplit({bare.name!r}, {str(tmp_path)!r}, filter="verified", thresholds="quantile")
assert "torch" not in sys.modules
"""
    assert "written labels are not looked for" in run_python("-c", code).stderr
    checked = dgsplits.verify(tmp_path)
    assert "wrong_label_probability" in checked.table() and "label_legible" not in checked.table()
    assert "written labels not looked for" in (tmp_path / "README.md").read_text()


def test_an_older_release_gains_the_margin_and_embeddings_from_its_pixels(tmp_path):
    old = dgsplits.Release(FORMAT_1 / "ipoop")
    model = FORMAT_1 / "model"
    matched = dgsplits.verify(dgsplits.resplit(old, tmp_path / "a", thresholds="matched", model=model))
    assert matched.table()["alignment_score"].equals(old.table()["alignment_score"])
    is_right = pl.col("zero_shot_label") == pl.col("label")
    assert matched.table().select((pl.col("alignment_margin") > 0) == is_right).to_series().all()
    embedded = dgsplits.verify(dgsplits.resplit(old, tmp_path / "b", embeddings=True, model=model))
    assert (old.manifest.model.image_size, old.manifest.format_version) == (None, 1)
    assert embedded.manifest.model.image_size and embedded.manifest.format_version == 3
    assert len(embedded.embeddings()) == 30


def test_embeddings_that_contradict_the_stored_scores_are_refused(release, tmp_path, monkeypatch):
    embed = features.embed_classes
    monkeypatch.setattr(features, "embed_classes", lambda *given: (-embed(*given)[0], 1.0))
    with pytest.raises(DgsplitsError, match="no longer gives the scores"):
        dgsplits.resplit(release, tmp_path, embeddings=True)


def test_altered_embeddings_are_never_read_quietly(bare, tmp_path):
    copy = shutil.copytree(bare.folder, tmp_path / "copy")
    (copy / "classes" / "toys.parquet").write_bytes(b"other")
    for action in (dgsplits.verify, dgsplits.Release.class_embeddings):
        with pytest.raises(DgsplitsError, match=r"classes/toys\.parquet"):
            action(dgsplits.Release(copy))
    path = copy / "data" / "toys" / "oop-00000.parquet"
    rows = pq.read_table(path)
    zeros = to_arrow(np.zeros((len(rows), bare.manifest.embedding_width), np.float16))
    pq.write_table(rows.drop_columns("embedding").append_column("embedding", zeros), path)
    with pytest.raises(DgsplitsError, match=r"embeddings of .* are not those"):
        dgsplits.Release(copy).embeddings()


def test_a_value_beyond_half_precision_is_refused():
    with pytest.raises(DgsplitsError, match="half precision"):
        half_precision(np.array([[1.0, -70_000.0]]))
