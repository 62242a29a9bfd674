"""A sweep's grid and its figure, a search's axes and ties, and a paper's own LaTeX."""

from dataclasses import replace

import numpy as np
import pytest

from dgsplits import DgsplitsError
from dgsplits.baselines import plan, sweep, table
from dgsplits.runs.gather import gather_runs
from dgsplits.runs.predictions import result_of
from dgsplits.tables.grid_figure import grid_figures
from dgsplits.tables.setting_axes import seem_log_uniform
from dgsplits.tables.tabulate import tabulate
from tests.support.sweeps import BRIEF, sweep_file

pytestmark = pytest.mark.xdist_group("ablations")
WEIGHTS = [0, 0.1, 1]


@pytest.fixture(scope="module")
def runs(release, tmp_path_factory):
    folder = tmp_path_factory.mktemp("grid")
    content = {"methods": ["erm", "coral"], "targets": ["art"], "grid": {"coral.weight": WEIGHTS}}
    assert not sweep(sweep_file(folder, release, settings=BRIEF, **content), folder / "runs").failed
    return folder / "runs"


def test_each_combination_is_a_run_of_the_methods_that_have_its_settings(release, tmp_path):
    grid = {"lr": [0.1, 0.01], "coral.weight": [0, 1]}
    file = sweep_file(tmp_path, release, methods=["zero-shot", "erm", "coral"], targets=["art"], grid=grid)
    assert [(run.method, run.settings.get("lr"), run.settings.get("coral.weight")) for run in plan(file)] == [
        ("zero-shot", None, None),
        *(("erm", lr, None) for lr in grid["lr"]),
        *(("coral", lr, weight) for lr in grid["lr"] for weight in (0, 1)),
    ]
    assert plan(file)[-1].folder == "toys/art/coral/coral.weight=1/lr=0.01/seed-0"
    assert len(plan(file, settings={"lr": 0.5})) == 4


@pytest.mark.parametrize(
    ("grid", "cause"),
    [
        ({"lr": 0.1}, "valid list"),
        ({"lr": []}, "at least 1"),
        ({"lr": [1, 1.0]}, "twice"),
        ({"lr": [-1]}, "Bad setting"),
        ({"steps": [1, 2]}, "among the settings"),
        ({"seed": [1, 2]}, "top-level"),
        ({"target": ["art"]}, "cannot be in the grid"),
        ({"coral.weight": [1]}, "setting for these methods"),
    ],
)
def test_a_faulty_grid_is_refused(release, tmp_path, grid, cause):
    with pytest.raises(DgsplitsError, match=cause):
        plan(sweep_file(tmp_path, release, grid=grid))


def test_the_figure_draws_the_tables_numbers_against_the_values(runs):
    tables = table(runs, only="all")
    ((name, figure),) = grid_figures(tables, [result_of(run) for run in gather_runs(runs).runs])
    (panel,) = figure.axes
    expected = [100 * cell.mean for cell in tables.cells if cell.method.startswith("coral")]
    assert (name, panel.get_xscale()) == ("grid-coral_weight", "symlog")
    assert panel.lines[0].get_xydata().tolist() == [list(pair) for pair in zip(WEIGHTS, expected, strict=True)]


def test_the_latex_column_is_written_as_it_is_and_only_in_latex(runs, tmp_path):
    (tmp_path / "names.csv").write_text("name,display,latex\nerm,ERM_1,ERM~\\cite{v}\nart,A & B,\n")
    tables = table(runs, names=tmp_path / "names.csv", only="all")
    assert r"ERM~\cite{v} (frozen) &" in tables.render("latex") and r"A \& B" in tables.render("latex")
    assert all("cite" not in tables.render(name) for name in ("markdown", "csv", "json"))


def test_a_winner_lists_the_draws_that_tied_with_it(runs):
    run = gather_runs(runs).runs[0]

    def drawn(draw, score):
        settings = run.record.settings.model_copy(update={"draw": draw})
        return run.record.model_copy(update={"settings": settings, "selection_score": score})

    rivals = (drawn(0, 0.5), drawn(1, 0.4), drawn(2, 0.5))
    tables = tabulate([result_of(replace(run, record=rivals[0], rivals=rivals, search="3 draws"))])
    assert [winner.ties for winner in tables.winning_draws] == [(2,)] and "tied with" in str(tables)


@pytest.mark.parametrize(("low", "high"), [(1e-5, 10**-3.5), (8, 45), (1e-6, 1e-2)])
def test_log_uniform_draws_get_a_log_axis(low, high):
    draws = np.exp(np.random.default_rng(0).uniform(np.log(low), np.log(high), (200, 12)))
    assert np.mean([seem_log_uniform(own) for own in draws]) > 0.95


def test_uniform_draws_and_zero_get_a_linear_axis():
    assert not seem_log_uniform(np.linspace(0.01, 0.5, 20)) and not seem_log_uniform([0, 0.1, 0.5])
