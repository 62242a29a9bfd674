"""Rows that are no rivals, since they adapted to the target or were tested on other domains."""

import pytest

import dgsplits
from dgsplits import DgsplitsError
from dgsplits.baselines import Adaptation, sweep, table, train
from dgsplits.baselines.methods import registry
from tests.support.sweeps import BRIEF, sweep_file

pytestmark = pytest.mark.xdist_group("unlike rivals")


@pytest.fixture(scope="module")
def runs(release, tmp_path_factory):
    folder = tmp_path_factory.mktemp("rivals")
    settings = BRIEF | {"track_test": True}
    sweep(sweep_file(folder, release, methods=["erm", "erm+t3a"], seeds=[0, 1], settings=settings), folder / "runs")
    return folder / "runs"


def codes(found):
    return {caveat.code for caveat in found.caveats}


def test_an_adapted_row_has_no_extremes_of_the_plain_network(runs):
    assert {cell.method for cell in table(runs).cells if cell.table in ("lowest", "highest")} == {"erm (frozen)"}


def test_no_row_is_tested_against_one_that_saw_the_target(runs):
    tables = table(runs, baseline="erm+t3a", only="all")
    assert all(cell.p_value is None for cell in tables.cells) and "baseline_saw_target" in codes(tables)


@pytest.mark.parametrize("name", ["calibration", "confusion", "score_auroc", "gap_by_threshold"])
def test_an_analysis_names_the_rows_of_a_method_that_lacks_some(release, runs, name):
    whole = runs / "toys"
    finding = getattr(dgsplits.analysis, name)(release, {"a": whole, "b": whole / "photo" / "erm"})
    renamed = {method for method in finding.table["method"] if ", on " in method}
    assert renamed == {"b, on photo"} and "unlike_rows" in codes(finding)


def test_a_calibration_figure_explains_no_mark_that_it_lacks(release, runs):
    finding = dgsplits.analysis.calibration(release, runs)
    assert "few_rows" in codes(finding) and "unlike_rows" not in codes(finding)
    assert "†" not in finding.figure.get_supxlabel()


def test_a_methods_name_renames_each_row_of_its_grid(release, tmp_path):
    sweep(sweep_file(tmp_path, release, targets=["art"], settings=BRIEF, grid={"lr": [0.1, 0.01]}), tmp_path / "runs")
    tables = table(tmp_path / "runs", names={"erm": "ERM"})
    assert {cell.method for cell in tables.cells} == {"ERM (lr=0.1)", "ERM (lr=0.01)"}


def test_an_adaptation_of_the_wrong_shape_is_refused_before_training(release, tmp_path, monkeypatch):
    class Indices(Adaptation):
        name = "indices"

        def predict(self, inputs):
            return self.model(inputs).argmax(1)

    monkeypatch.setattr(registry, "_PARTS", dict(registry._PARTS))
    registry.register(Indices)
    with pytest.raises(DgsplitsError, match=r"Indices.predict .* \(30,\)"):
        train(release, method="erm+indices", target="art", out=tmp_path / "run", **BRIEF)
    assert not list(tmp_path.rglob("*.safetensors"))
