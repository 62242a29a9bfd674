"""A run's recorded cost, in its result, in a pack and in a table."""

import csv
import json
from itertools import count
from types import SimpleNamespace

import pytest
import torch

import dgsplits
from dgsplits.baselines import sweep, table, train
from dgsplits.baselines.training import cost
from dgsplits.baselines.training.routes import Attempt
from dgsplits.baselines.training.trainer import MethodTrainer
from tests.support.sweeps import BRIEF, QUICK, sweep_file


def test_a_resumed_run_counts_the_time_up_to_its_checkpoint(release, tmp_path, monkeypatch):
    steps = count(1)
    clock = SimpleNamespace(now=0)
    take_step = MethodTrainer.training_step

    def taking_a_second(*arguments):
        clock.now = next(steps)
        if clock.now == 6:
            raise KeyboardInterrupt
        return take_step(*arguments)

    monkeypatch.setattr(cost, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(MethodTrainer, "training_step", taking_a_second)
    with pytest.raises(KeyboardInterrupt):
        train(release, "erm", tmp_path, target="art", **QUICK)
    recorded = train(release, "erm", tmp_path, target="art", **QUICK)["cost"]
    assert (recorded["seconds"], recorded["route"], recorded["shared_by"]) == (QUICK["steps"], "plain", 1)
    assert recorded["device"] and recorded["peak_memory"] > 10**7


def test_a_table_gives_each_methods_time_from_folders_and_from_a_pack(release, tmp_path):
    runs = tmp_path / "runs"
    sweep(sweep_file(tmp_path, release, methods=["erm", "mpa", "sd"], seeds=[0], settings=BRIEF), runs)
    results = {path: json.loads(path.read_text()) for path in runs.rglob("result.json")}
    of_sd = [path for path, result in results.items() if result["method"] == "sd"]
    for path, seconds in zip(of_sd, (None, 10.0, 100.0), strict=True):
        result = results[path]
        path.write_text(json.dumps(result | {"cost": seconds and result["cost"] | {"seconds": seconds}}))
    for place in (runs, dgsplits.results.pack(runs, tmp_path / "pack.parquet")):
        costs = table(place, only="cost")
        rows = {row["method"].split()[0]: row for row in csv.DictReader(costs.render("csv").splitlines())}
        assert {name: row["is_shared"] for name, row in rows.items()} == {"erm": "True", "mpa": "True", "sd": "False"}
        assert (rows["sd"]["seconds"], rows["sd"]["runs"]) == ("55.0", "2")
        assert json.loads(costs.render("json"))["unrecorded"] == 1
        assert all("(shared)" in costs.render(format) for format in ("markdown", "latex"))


def interrupt(release, out, step):
    take_step = MethodTrainer.training_step

    def stopping(trainer, *arguments):
        if trainer.state.global_step == step:
            raise KeyboardInterrupt
        return take_step(trainer, *arguments)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(MethodTrainer, "training_step", stopping)
        train(release, "erm", out, target="art", **QUICK)


def test_a_run_that_an_older_version_began_has_no_cost(release, tmp_path, monkeypatch):
    with monkeypatch.context() as older:
        older.delattr(cost.Meter, "on_save")
        interrupt(release, tmp_path, 3)
    interrupt(release, tmp_path, 7)
    assert train(release, "erm", tmp_path, target="art", **QUICK)["cost"] is None


def test_a_run_resumed_elsewhere_names_both_devices_and_keeps_its_peak(release, tmp_path, monkeypatch):
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr(cost, "processor_name", lambda: "Other")
        elsewhere.setattr(cost, "_peak_resident_bytes", lambda: 10**15)
        interrupt(release, tmp_path, 3)
    recorded = train(release, "erm", tmp_path, target="art", **QUICK)["cost"]
    assert set(recorded["device"].split(" + ")) == {"Other", cost.processor_name()}
    assert recorded["peak_memory"] == 10**15


def test_a_searchs_row_gives_the_time_of_all_its_draws(release, tmp_path):
    runs = tmp_path / "runs"
    sweep(sweep_file(tmp_path, release, seeds=[0], targets=["art"], draws=3, settings=BRIEF), runs)
    seconds = [json.loads(path.read_text())["cost"]["seconds"] for path in runs.rglob("result.json")]
    costs = table(runs, only="cost")
    (row,) = json.loads(costs.render("json"))["costs"]
    assert (row["search"], row["search_seconds"]) == ("3 draws", pytest.approx(sum(seconds)))
    assert row["seconds"] in seconds
    assert "3 draws" in costs.render("markdown")


def test_a_cards_peak_leaves_out_the_check_and_cudnns_searches(monkeypatch):
    reserved = []
    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: None)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "Card")
    monkeypatch.setattr(torch.cuda, "reset_peak_memory_stats", lambda device: reserved.clear())
    monkeypatch.setattr(torch.cuda, "max_memory_reserved", lambda device: max(reserved, default=0))
    meter = cost.Meter(torch.device("cuda"), Attempt(), 1)
    for event, size in ((meter.on_step_end, 90), (meter.on_evaluate, 80), (meter.on_step_end, 7)):
        reserved.append(size)
        event(None, None, SimpleNamespace(should_training_stop=False))
    with meter.compiling():
        reserved.append(70)
    reserved.append(5)
    assert meter.read().peak_memory == 7
