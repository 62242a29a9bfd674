"""Releases of format 2 must open whole in every later version. The fixtures are never written again."""

import datasets
import pytest

import dgsplits
from dgsplits._utils.vectors import unit
from tests.support.processes import ROOT

FIXTURES = ROOT / "tests" / "fixtures"
FORMAT_2 = FIXTURES / "format-2"


@pytest.mark.parametrize(("name", "config"), [("matched", "toys"), ("cwdg", "toys-seed-1")])
def test_stored_embeddings_give_the_stored_scores(name, config):
    release = dgsplits.verify(FORMAT_2 / name)
    table = release.table(config)
    images = release.embeddings(config)
    texts, logit_scale = release.class_embeddings(config)
    assert (images[0, :3].tolist(), logit_scale) == ([0.96533203125, 2.5546875, -0.85400390625], 12.182494163513184)
    labels = [release.classes(config).index(label) for label in table["label"]]
    assert (unit(images) * texts[labels]).sum(1) == pytest.approx(table["alignment_score"].to_numpy(), abs=1e-3)
    assert table.select("source_split", "group", "camera").rows()[3:5] == [
        ("validation", "b0-3", None),
        ("test", "b0-4", "007"),
    ]
    loaded = datasets.load_dataset(release.name, config, split="all").sort("id")
    assert loaded["embedding"][:] == images.tolist()


def test_a_matched_release_opens_and_can_be_revised(tmp_path):
    release = dgsplits.Release(FORMAT_2 / "matched")
    rule = release.manifest.thresholds
    assert (rule.share, rule.filter, rule.text_unread) == (0.3, "verified", True)
    assert release.manifest.configs["toys"].counts == {"ip": 18, "oop": 12}
    same = dgsplits.resplit(release, tmp_path / "same", thresholds="matched:0.3", filter="verified")
    assert dgsplits.diff(release, dgsplits.verify(same)).rows.is_empty()
    model = FIXTURES / "format-1" / "model"
    reworded = dgsplits.resplit(release, tmp_path / "new", thresholds="matched", prompt="a {}", model=model)
    assert "rescored" in dgsplits.diff(release, dgsplits.verify(reworded)).rows["change"]


def test_an_adopted_release_opens_and_scores():
    release = dgsplits.verify(FORMAT_2 / "adopted")
    assert release.manifest.configs["toys"].counts == {"ip": 18, "oop": 6, "dropped": 6}
    assert datasets.load_dataset(release.name, split="oop")[0]["image"].size == (20, 16)
    result = dgsplits.evaluate(release, release.table().select("id", prediction="label"))
    assert (result["oop_accuracy"], result["oop_rows"], result["all_rows"]) == (1, 6, 30)
