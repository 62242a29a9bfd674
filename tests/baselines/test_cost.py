"""A run's recorded cost, in its result, in a pack and in a table."""

import csv
import json
from itertools import count
from types import SimpleNamespace

import pytest

import dgsplits
from dgsplits.baselines import sweep, table, train
from dgsplits.baselines.training import cost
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
