"""Importing again gives what a fresh import gives, loses nothing, and never looks whole when it was cut short."""

import random
import shutil
from itertools import product

import polars as pl
import pytest

from dgsplits import DgsplitsError
from dgsplits.baselines import import_runs, table
from dgsplits.baselines.importing import saving
from dgsplits.runs.folder import read_records
from tests.importing.logs import cells, codes, flat, lines_of, write_log


def held(root):
    records = read_records(root).items()
    return {run.relative_to(root): (own.scores_digest, own.settings, own.labels) for run, own in records}


def predictions(release, path, method="Mine", seeds=(0,), answer="label"):
    rows = release.table().select("id", prediction=answer, method=pl.lit(method))
    pl.concat(rows.with_columns(seed=seed) for seed in seeds).write_csv(path)
    return path


@pytest.mark.parametrize("seed", range(4))
def test_a_sweep_that_changes_imports_as_if_afresh(tmp_path, seed):
    generator = random.Random(seed)
    theirs = write_log(tmp_path / "theirs", lines_of([0], trial_seed=9))
    import_runs(theirs, tmp_path / "runs")
    jobs = generator.choices(list(product(range(2), range(3))), k=8)  # some are run twice
    for turn, (target, draw) in enumerate(jobs):
        lines = lines_of([target], flat(generator.random()), hparams_seed=draw)
        write_log(tmp_path / "sweep" / f"{target}-{draw}", lines)
        if turn == 6:
            shutil.rmtree(generator.choice(sorted((tmp_path / "sweep").iterdir())))
        for source, out in (("sweep", "runs"), ("theirs", f"fresh{turn}"), ("sweep", f"fresh{turn}")):
            import_runs(tmp_path / source, tmp_path / out)
        assert held(tmp_path / "runs") == held(tmp_path / f"fresh{turn}")
    assert "missing_runs" not in codes(table(tmp_path / "runs"))


def test_a_sweep_that_was_moved_leaves_no_stale_row(tmp_path):
    write_log(tmp_path / "sweep" / "1", lines_of([0], hparams_seed=1))
    import_runs(tmp_path / "sweep", tmp_path / "runs")
    moved = (tmp_path / "sweep").rename(tmp_path / "moved")
    write_log(moved / "0", lines_of([0]))
    assert set(import_runs(moved, tmp_path / "runs")) == set(read_records(tmp_path / "runs"))


def test_a_corrected_table_replaces_its_own_runs_and_keeps_a_copy(tmp_path, release):
    out = tmp_path / "runs"
    theirs = predictions(release, tmp_path / "theirs.csv", "Theirs")
    import_runs(theirs, out, release=release)
    changes = [{"method": "Mien", "seeds": [0, 1]}, {"seeds": [0, 1]}, {"answer": pl.lit("red")}]
    for turn, change in enumerate(changes):
        mine = predictions(release, tmp_path / "mine.csv", **change)
        import_runs(mine, out, release=release)
        import_runs([theirs, mine], tmp_path / f"fresh{turn}", release=release)
        assert held(out) == held(tmp_path / f"fresh{turn}")
    assert len(list((out / "imported" / ".replaced").rglob("predictions.parquet"))) == 12
    with pytest.raises(DgsplitsError, match="with other predictions"):
        import_runs(predictions(release, tmp_path / "namesake.csv"), out, release=release)


def test_a_corrected_seed_is_no_second_seed(tmp_path, release, caplog):
    for seed in (0, 1):
        import_runs(predictions(release, tmp_path / "mine.csv", seeds=[seed]), tmp_path / "runs", release=release)
    assert {record.settings.seed for record in read_records(tmp_path / "runs").values()} == {1}
    assert len(list((tmp_path / "runs" / "imported" / ".replaced").rglob("predictions.parquet"))) == 3
    assert "identical" not in caplog.text


def test_a_sweep_that_shares_no_run_with_the_last_at_its_path_sets_that_aside(tmp_path):
    for algorithm in ("ERM", "CORAL"):
        shutil.rmtree(tmp_path / "sweep", ignore_errors=True)
        runs = import_runs(write_log(tmp_path / "sweep", lines_of([0], algorithm=algorithm)), tmp_path / "runs")
    assert set(read_records(tmp_path / "runs")) == set(runs)
    assert len(list((tmp_path / "runs").rglob("result.replaced.json"))) == len(runs)


@pytest.mark.parametrize(("method", "is_named"), [("Mine", True), ("CLIP zero-shot", False)])
def test_seeds_with_identical_predictions_are_named(tmp_path, release, caplog, method, is_named):
    for seed in (0, 1):
        import_runs(predictions(release, tmp_path / f"{seed}.csv", method, [seed]), tmp_path / "runs", release=release)
    assert ("identical" in caplog.text) == is_named


def test_a_run_that_another_source_gave_too_stays(tmp_path, release):
    for name, seeds in (("theirs", [1]), ("mine", [0, 1]), ("mine", [0])):
        import_runs(predictions(release, tmp_path / f"{name}.csv", seeds=seeds), tmp_path / "runs", release=release)
    assert {record.settings.seed for record in read_records(tmp_path / "runs").values()} == {0, 1}


@pytest.mark.parametrize("is_first", [True, False])
def test_an_interrupted_import_shows_what_it_lacks(tmp_path, release, monkeypatch, is_first):
    out = tmp_path / "runs"
    if not is_first:
        import_runs(
            predictions(release, tmp_path / "a.csv", seeds=[0, 1, 2], answer=pl.lit("red")), out, release=release
        )
    source = predictions(release, tmp_path / "a.csv", seeds=[0, 1])
    write = saving.write_json

    def write_one_seed(path, content):
        if content["settings"]["seed"]:
            raise KeyboardInterrupt
        write(path, content)

    monkeypatch.setattr(saving, "write_json", write_one_seed)
    with pytest.raises(KeyboardInterrupt):
        import_runs(source, out, release=release)
    monkeypatch.setattr(saving, "write_json", write)
    assert "missing_runs" in codes(table(out))
    assert set(cells(table(out)).values()) == {1.0}
    assert set(import_runs(source, out, release=release)) == set(read_records(out))
    assert "missing_runs" not in codes(table(out))
