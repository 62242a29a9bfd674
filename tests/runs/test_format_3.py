"""Runs of format 3 must open whole in every later version. The fixtures are never written again."""

import pytest
from PIL import Image

import dgsplits
from tests.support.processes import ROOT

FIXTURES = ROOT / "tests" / "fixtures"
FORMAT_3 = FIXTURES / "format-3"


def test_a_run_opens_with_its_caveats_and_predicts_as_it_did_when_written():
    folder = FORMAT_3 / "runs" / "swad"
    run = dgsplits.baselines.load_run(folder, backbone=FIXTURES / "format-1" / "model")
    scored = dgsplits.evaluate(FORMAT_3 / "cwdg", folder)
    assert scored["pooled"]["all_accuracy"] == run.result["pooled"]["all_accuracy"]
    assert [caveat["code"] for caveat in scored["caveats"]][:2] == ["no_valley", "unvalidated_domains"]
    assert run.probabilities(Image.new("RGB", (20, 16), "green"))[0] == pytest.approx([0.1574, 0.8426], abs=2e-4)


def test_an_imported_run_opens_beside_it():
    means = {cell.method: cell.mean for cell in dgsplits.baselines.table(FORMAT_3 / "runs", only="cwdg").cells}
    assert means == {"theirs (imported)": 0.4, "swad (frozen)": 1}
