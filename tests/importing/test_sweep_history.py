"""A sweep's folder holds whatever ever ran in it, and whatever a fork chose to write."""

import json
import shutil

import pytest

import dgsplits
from dgsplits.baselines import import_runs, table
from dgsplits.runs.folder import read_record
from tests.importing.logs import cells, flat, lines_of, write_log

WHOLE = (0, 2400, 4800, 5000)


def imported(tmp_path):
    records = map(read_record, import_runs(tmp_path / "sweep", tmp_path / "runs"))
    return sorted(record.all_accuracy for record in records if record.selection == "validation")


def missing(tmp_path):
    caveats = table(tmp_path / "runs", selection="validation").caveats
    return [name for caveat in caveats if caveat.code == "missing_runs" for name in caveat.names]


def attempt(accuracy, steps, length=None, target=0, **args):
    lines = lines_of([target], flat(accuracy), steps, **args)
    return [line | {"args": line["args"] | {"steps": length}} for line in lines]


@pytest.mark.parametrize(
    ("attempts", "expected"),
    [
        ([attempt(0.2, [0, 9], 10), attempt(0.6, [0, 300, 600])], [0.2]),
        ([attempt(0.2, [0, 9], 10), attempt(0.6, [0, 2400, 4800], 5001)], [0.2]),
        ([attempt(0.2, [0, 9], 10), attempt(0.6, WHOLE)], [0.2, 0.6]),
        ([attempt(0.6, [0, 300, 600]), attempt(0.2, [0, 9], 10)], [0.2]),
        ([attempt(0.2, [0, 5000, 9999], 10_000), attempt(0.6, WHOLE)], [0.2, 0.6]),
        ([attempt(0.2, [0, 300], resolved={"lr": 1}), attempt(0.6, WHOLE)], [0.6]),
        ([attempt(0.2, WHOLE, resolved={"lr": 1}), attempt(0.6, WHOLE)], [0.6]),
        ([attempt(0.2, WHOLE, data_dir="/a"), attempt(0.6, WHOLE, data_dir="/b")], [0.6]),
    ],
)
def test_a_done_vouches_only_for_the_attempts_that_ended(tmp_path, attempts, expected):
    write_log(tmp_path / "sweep", [line for own in attempts for line in own])
    assert imported(tmp_path) == expected


@pytest.mark.parametrize(("starts", "expected"), [(2, [0.6]), (1, [0.2, 0.6])])
def test_a_short_run_was_cut_off_unless_the_done_must_be_its_own(tmp_path, starts, expected):
    write_log(tmp_path / "sweep" / "whole", attempt(0.6, WHOLE))
    short = write_log(tmp_path / "sweep" / "short", attempt(0.2, [0, 2400], target=1))
    (short / "out.txt").write_text("Args:\n" * starts)
    assert imported(tmp_path) == expected


@pytest.mark.parametrize(("dataset", "finished"), [("Toys", {}), ("SVIRO", {"length": 5001})])
def test_a_method_that_stops_short_of_the_default_length_is_missing(tmp_path, dataset, finished):
    """The sweep's other jobs tell that length, or else DomainBed's own for the dataset does."""
    write_log(tmp_path / "sweep" / "whole", attempt(0.6, WHOLE, dataset=dataset, **finished))
    write_log(tmp_path / "sweep" / "cut", attempt(0.2, [0, 300, 600], dataset=dataset, algorithm="CORAL"))
    assert imported(tmp_path) == [0.6]
    assert missing(tmp_path) == [f"{dataset}/CORAL/env0/seed-0"]


def test_a_trainer_without_a_steps_flag_may_have_any_length(tmp_path):
    lines = attempt(0.6, [0, 100], dataset="SVIRO")
    for line in lines:
        del line["args"]["steps"]
    write_log(tmp_path / "sweep" / "0", lines)
    assert imported(tmp_path) == [0.6]


def test_a_target_that_was_cut_short_is_missing_until_it_finishes(tmp_path):
    write_log(tmp_path / "sweep" / "0", attempt(0.6, WHOLE))
    for steps, names in (([0, 300], ["Toys/ERM/env1/seed-0"]), (WHOLE, [])):
        write_log(tmp_path / "sweep" / "1", attempt(0.6, steps, target=1))
        imported(tmp_path)
        assert missing(tmp_path) == names


def test_an_abandoned_folder_does_not_block_the_run_that_followed(tmp_path):
    write_log(tmp_path / "sweep" / "a", attempt(0.2, [0, 300], resolved={"lr": 1}), done=False)
    write_log(tmp_path / "sweep" / "b", attempt(0.6, WHOLE))
    assert imported(tmp_path) == [0.6]


def test_copies_of_a_runs_own_arguments_make_no_rows(tmp_path):
    for target in range(3):
        own = {"test_envs": [target], "output_dir": f"out/{target}", "target_domain": "abc"[target]}
        own |= {"target": "abc"[target], "seed": target, "train_envs": sorted({0, 1, 2} - {target}), "out_dir": target}
        write_log(tmp_path / "sweep" / str(target), lines_of([target], resolved=own, output_dir=f"out/{target}"))
    imported(tmp_path)
    shown = cells(table(tmp_path / "runs", selection="validation"))
    assert shown == {("ERM (imported totals)", column): 0.5 for column in ("env0", "env1", "env2", "mean")}


def test_a_choice_among_the_sources_is_a_row_of_its_own(tmp_path):
    for seed, sources in enumerate(([1], [1, 2])):
        write_log(tmp_path / "sweep" / str(seed), lines_of([0], train_envs=sources, trial_seed=seed))
    imported(tmp_path)
    assert len(cells(table(tmp_path / "runs", selection="validation"))) == 2


def test_an_interval_parts_rows_only_within_a_dataset(tmp_path):
    def rows(**intervals):
        for dataset, interval in intervals.items():
            lines = lines_of([0], dataset=dataset, checkpoint_freq=interval)
            write_log(tmp_path / "sweep" / f"{dataset}{interval}", lines)
        imported(tmp_path)
        return {cell.method for cell in table(tmp_path / "runs", selection="validation").cells}

    assert rows(Toys=100, Games=50) == {"ERM (imported totals)"}
    assert rows(Toys=200) >= {f"ERM (checkpoint_freq={interval}, imported totals)" for interval in (100, 200)}


def test_totals_get_the_leak_caveats_of_their_release(tmp_path, tree):
    copy = shutil.copytree(tree, tmp_path / "toys")
    shutil.copy(copy / "photo" / "red" / "0.png", copy / "art" / "red" / "copy.png")
    release = dgsplits.cwdg({"toys": copy}, tmp_path / "release")
    for target in range(3):
        write_log(tmp_path / "sweep" / str(target), lines_of([target], flat(0.123)))
    config = next(iter(release.configs))
    runs = import_runs(tmp_path / "sweep", tmp_path / "runs", release=release, config=config, domains="art,photo,toon")
    found = {run.settings.target: {caveat.code for caveat in run.caveats} for run in map(read_record, runs)}
    assert found["art"] == found["photo"] > found["toon"]


def test_other_result_files_are_named(tmp_path, caplog):
    (write_log(tmp_path / "sweep", lines_of([0])) / "results_T3A.jsonl").write_text("{}\n")
    imported(tmp_path)
    assert "results_T3A.jsonl" in caplog.text


def test_private_text_enters_no_record_and_still_parts_rows(tmp_path):
    for secret in ("hunter2a", "hunter2b"):
        hparams = json.dumps({"store": {"url": f"https://me:{secret}@example.org"}, "optimizer": "adam"})
        for draw in range(2):
            drawn = {"weights": f"/home/{secret}/{draw}.pt"}
            lines = lines_of([0], resolved=drawn, hparams=hparams, api_key=secret, task=secret, hparams_seed=draw)
            write_log(tmp_path / secret / str(draw), lines)
        runs = import_runs(tmp_path / secret, tmp_path / "runs")
    written = "".join(path.read_text() for path in (tmp_path / "runs").rglob("*.json"))
    assert "hunter2" not in written
    assert str(tmp_path) not in written
    assert read_record(runs[0]).labels.requested["hparams.optimizer"] == "adam"
    assert len(cells(table(tmp_path / "runs", selection="validation"))) == 2
