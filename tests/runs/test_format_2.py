"""Runs of format 2 must open whole in every later version. The fixtures are never written again."""

import json

import pytest
from PIL import Image

import dgsplits
from dgsplits.runs.migrate import upgraded_record
from tests.support.processes import ROOT

FIXTURES = ROOT / "tests" / "fixtures"
FORMAT_2 = FIXTURES / "format-2"


@pytest.mark.parametrize(
    ("name", "expected"),
    [("sweep/toys/art/swad/seed-0", [0.0081, 0.9916, 0.0003]), ("ensemble", [0.0053, 0.9945, 0.0002])],
)
def test_a_run_opens_and_predicts_as_it_did_when_written(name, expected):
    folder = FORMAT_2 / name
    run = dgsplits.baselines.load_run(folder, backbone=FIXTURES / "format-1" / "model")
    assert dgsplits.evaluate(FORMAT_2 / "matched", folder)["domains"] == run.result["domains"]
    assert run.probabilities(Image.new("RGB", (20, 16), "green"))[0] == pytest.approx(expected, abs=2e-4)


def test_a_sweep_opens():
    tables = dgsplits.baselines.table(FORMAT_2 / "sweep")
    assert not tables.missing
    assert {cell.seeds for cell in tables.cells if cell.method == "swad (frozen)"} == {2}


def test_an_old_run_gets_the_caveats_that_its_record_shows():
    path = FORMAT_2 / "sweep" / "toys" / "art" / "swad" / "seed-0" / "result.json"
    content = json.loads(path.read_text())
    content["averaging"]["start"] = None
    content["data"] |= {"groups_digest": "some", "test_rows_also_in_training": 3}
    upgraded = upgraded_record(content).as_dict()
    codes = [caveat["code"] for caveat in upgraded.pop("caveats")]
    assert codes == ["test_images_in_training", "no_valley", "groups_unchecked", "frozen"]
    assert upgraded == content
