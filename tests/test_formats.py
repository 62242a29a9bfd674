"""What earlier versions wrote must open whole. The fixtures are never written again."""

from pathlib import Path

import datasets
import polars as pl
import pytest

import dgsplits
from dgsplits.release.schema import COLUMNS

FORMAT_1 = Path(__file__).parent / "fixtures" / "format-1"


def test_an_ipoop_release_opens_and_can_be_revised(tmp_path):
    release = dgsplits.verify(FORMAT_1 / "ipoop")
    assert (len(release.table()), set(release.table()["subset"])) == (30, {"ip", "oop", "mislabeled", "ocr"})
    assert datasets.load_dataset(release.name, split="all")[0]["image"].size == (20, 16)
    revised = dgsplits.resplit(release, tmp_path / "next", thresholds="none,-1,none")
    assert set(dgsplits.diff(release, dgsplits.verify(revised)).rows["change"]) == {"moved"}


def test_a_cwdg_release_opens_with_every_optional_column():
    release = dgsplits.verify(FORMAT_1 / "cwdg")
    assert release.configs == ["toys", "toys-seed-1"]
    test = dgsplits.load(release, "toys-seed-1", split="test")
    assert (len(test), len(test.column_names)) == (10, 18) and set(test.column_names) < set(COLUMNS)


@pytest.mark.parametrize("variant", ["tuned", "head"])
def test_a_run_opens_and_predicts_what_it_scored(variant):
    folder = FORMAT_1 / "sweep" / "toys" / "art" / variant / "swad" / "seed-0"
    run = dgsplits.baselines.load_run(folder, backbone=FORMAT_1 / "model")
    assert dgsplits.evaluate(FORMAT_1 / "ipoop", folder)["domains"] == run.result["domains"]
    images = {row["id"]: row["image"] for row in dgsplits.load(FORMAT_1 / "ipoop", split="all")}
    scored = pl.read_parquet(folder / "predictions.parquet")
    confidence = run.probabilities(images[name] for name in scored["id"]).max(1)
    assert confidence == pytest.approx(scored["confidence"].to_numpy(), abs=1e-4)


def test_a_sweep_opens():
    tables = dgsplits.baselines.table(FORMAT_1 / "sweep")
    assert not tables.missing
    assert {cell.method for cell in tables.cells} == {"swad (tuned)", "swad (head, frozen)"}
