import json
from dataclasses import replace

import polars as pl
import pytest

import dgsplits
from dgsplits import DgsplitsError
from dgsplits.analysis.ranking.board import present
from dgsplits.analysis.ranking.display import ranked_methods
from dgsplits.analysis.ranking.standings import standings
from dgsplits.runs.gather import gather_runs
from dgsplits.runs.predictions import result_of
from dgsplits.runs.same_rows import rows_to_compare

PACS = "pacs-siglip"
EVERY = pl.lit(True)
EASY = pl.col("subset") == "ip"


@pytest.fixture(scope="module")
def pacs():
    return dgsplits.Release(PACS)


def import_zero_shot(release, folder, **methods):
    """Each method gives the release's own answers, on the rows that it lists for each seed."""
    rows = release.table(None)
    tables = [
        rows.filter(kept).select("id", prediction="zero_shot_label", seed=seed, method=pl.lit(method))
        for method, seeds in methods.items()
        for seed, kept in enumerate(seeds)
    ]
    pl.concat(tables).write_csv(folder / "predictions.csv")
    dgsplits.baselines.import_runs(folder / "predictions.csv", folder / "out", release=release, partial=True)
    return folder / "out"


def log_sweep(folder, dataset, accuracy):
    for target in range(4):
        job = folder / f"{dataset}-{target}"
        job.mkdir(parents=True)
        args = {
            "algorithm": "ERM",
            "dataset": dataset,
            "test_envs": [target],
            "trial_seed": 0,
            "hparams_seed": 0,
            "seed": target,
            "steps": 1,
        }
        scores = {f"env{domain}_{part}_acc": accuracy for domain in range(4) for part in ("in", "out")}
        (job / "results.jsonl").write_text(json.dumps(dict(step=0, args=args, hparams={}, **scores)) + "\n")
        (job / "done").write_text("done")


@pytest.fixture(scope="module")
def runs(pacs, tmp_path_factory):
    methods = {"full": [EVERY] * 2, "twin": [EVERY] * 2, "part": [EASY] * 2}
    return import_zero_shot(pacs, tmp_path_factory.mktemp("like"), **methods)


def means(tables):
    return {(cell.table, cell.method): cell for cell in tables.cells if cell.column == "mean"}


def test_a_number_on_other_rows_is_neither_tested_nor_best(runs):
    tables = dgsplits.baselines.table(runs, baseline="full")
    cells = means(tables)
    on_all, on_ip = (cells[table, "part (imported)"] for table in ("all", "ip"))
    assert on_all.mean > cells["all", "full (imported)"].mean
    assert (on_all.difference, on_all.is_rival) == (None, False)
    assert (on_ip.difference, on_ip.is_rival) == (0, True)
    assert cells["all", "twin (imported)"].difference == 0
    assert not any(cell.differs for cell in tables.cells)
    (grid,) = tables.only("all").laid_out()
    assert {row[0].text for row in grid.rows if row[-1].is_best} == {"full (imported)", "twin (imported)"}
    assert means(dgsplits.baselines.table(runs, baseline="part"))["all", "full (imported)"].difference is None


def test_as_many_rows_are_not_the_same_rows(pacs, tmp_path):
    place = pl.int_range(pl.len()).over("domain")
    first, second = [place < 200] * 2, [place.is_between(100, 299)] * 2
    cells = means(dgsplits.baselines.table(import_zero_shot(pacs, tmp_path, a=first, b=first, c=second), baseline="a"))
    assert (cells["all", "b (imported)"].difference, cells["all", "c (imported)"].difference) == (0, None)


def test_seeds_on_other_rows_are_not_averaged_and_are_compared_on_those_that_all_have(pacs, tmp_path):
    out = import_zero_shot(pacs, tmp_path, full=[EVERY] * 2, mixed=[EVERY, EASY])
    with pytest.raises(DgsplitsError, match="seed 1"):
        dgsplits.baselines.table(out)
    with pytest.raises(DgsplitsError, match="--partial"):
        dgsplits.compare(pacs, out, out, method_a="mixed", method_b="full")
    assert dgsplits.compare(pacs, out, out, method_a="mixed", method_b="full", partial=True)["all"]["difference"] == 0


def test_a_leaderboard_ranks_only_its_own_dataset_and_rows(pacs, tmp_path):
    root = import_zero_shot(pacs, tmp_path, full=[EVERY])
    log_sweep(tmp_path / "sweep", "VLCS", 0.77)
    dgsplits.baselines.import_runs(tmp_path / "sweep", root)
    ranked = standings(root, pacs, None)
    assert set(ranked.table["method"]) == {"full (imported)"}
    assert [name.lower() for name in ranked.other_data] == ["vlcs"]
    assert "vlcs" in str(present(ranked, {})).lower()

    log_sweep(tmp_path / "sweep", "PACS", 0.99)
    dgsplits.baselines.import_runs(tmp_path / "sweep", root)
    ranked = standings(root, pacs, None)
    assert ranked.table.filter(method="ERM (imported totals)")["accuracy"].to_list() == pytest.approx([0.99])
    assert ranked_methods(ranked.tables.cells)[:2] == ["full (imported)", "ERM (imported totals)"]


def test_a_table_on_a_split_of_unlike_classes_shows_the_matched_gap(pacs, runs, tmp_path):
    tables = dgsplits.baselines.table(runs, only="summary")
    asked = means(dgsplits.baselines.table(runs, metric="matched_gap"))["gap", "full (imported)"]
    assert means(tables)["matched_gap", "full (imported)"].mean == asked.mean
    (grid,) = tables.laid_out()
    assert grid.header[-1] == "Matched gap"
    assert not any(row[-1].is_best for row in grid.rows)
    assert ("matched_gap", "full (imported)") in means(dgsplits.baselines.table(runs, metric="gap"))
    matched = dgsplits.resplit(pacs, tmp_path / "matched", thresholds="matched", store_images=False)
    assert {cell.table for cell in dgsplits.baselines.table(runs, release=matched).cells} == {"ip", "oop", "all"}


def test_runs_of_two_protocols_are_not_paired_even_on_the_rows_that_they_share(runs):
    results = [result_of(run) for run in gather_runs(runs).runs if run.record.method == "full"]
    assert len(rows_to_compare(results, results, partial=False)) == 9991
    with pytest.raises(DgsplitsError, match="protocols"):
        rows_to_compare(results, [replace(result, protocol="given") for result in results], partial=True)
