"""Runs of format 4 and packs of format 2 must open whole in every later version. Never write the fixtures again."""

import pytest
from PIL import Image

import dgsplits
from tests.support.processes import ROOT

FIXTURES = ROOT / "tests" / "fixtures"
FORMAT_4 = FIXTURES / "format-4"
PACK = FIXTURES / "packs-2" / "toys.parquet"


@pytest.mark.parametrize(("folder", "second"), [("runs/t3a", 0.9914), ("runs/grl", 0.6381), ("single-source", 0.9049)])
def test_a_run_opens_with_its_cost_and_predicts_as_it_did_when_written(folder, second):
    run = dgsplits.baselines.load_run(FORMAT_4 / folder, backbone=FIXTURES / "format-1" / "model")
    assert (run.result["format_version"], run.result["cost"]["route"]) == (4, "plain")
    assert run.probabilities(Image.new("RGB", (20, 16), "green"))[0, 1] == pytest.approx(second, abs=2e-4)


@pytest.mark.parametrize("place", [FORMAT_4 / "runs", PACK])
def test_the_runs_and_their_pack_keep_their_probabilities_and_their_labels(place):
    cells = sorted(dgsplits.baselines.table(place, metric="nll", only="cwdg").cells, key=lambda cell: cell.mean)
    assert [cell.mean for cell in cells] == pytest.approx([0.005027, 0.320649], abs=1e-6)
    assert [cell.saw_target for cell in cells] == [True, False]


def test_the_pack_passes_its_check():
    assert dgsplits.results.check(PACK, release=FIXTURES / "format-3" / "cwdg").scored == 2


def test_a_single_source_run_keeps_its_protocol():
    cells = dgsplits.baselines.table(FORMAT_4 / "single-source", only="single-source").cells
    means = {cell.column: cell.mean for cell in cells if cell.mean is not None}
    assert means == {"art→photo": 1, "art→toon": 1, "art→mean": 1}
