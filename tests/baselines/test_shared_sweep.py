"""Several processes on one sweep, as the tasks of a job array are, and what a logger is told of each run."""

import logging
import os
import subprocess
import sys

from transformers import TrainerCallback
from transformers.integrations.integration_utils import INTEGRATION_TO_CALLBACK

from dgsplits.baselines import sweep
from dgsplits.runs.folder import read_record
from tests.support.processes import ROOT
from tests.support.sweeps import BRIEF, QUICK, sweep_file

# It finishes one run, and hangs half-way through the next.
HANGING = f"""
import itertools, sys, dgsplits
from dgsplits.baselines.training.trainer import MethodTrainer
step, count = MethodTrainer.training_step, itertools.count()
def hanging(*arguments):
    if next(count) == {QUICK["steps"] * 3 // 2}:
        print("hanging", flush=True)
        sys.stdin.read()
    return step(*arguments)
MethodTrainer.training_step = hanging
dgsplits.baselines.sweep(*sys.argv[1:])
"""


def test_two_processes_divide_a_sweep_and_one_finishes_the_run_of_the_other(release, tmp_path, caplog, monkeypatch):
    file = sweep_file(tmp_path, release)
    first, held, last = (f"toys/{target}/erm/seed-0" for target in ("art", "photo", "toon"))
    command = [sys.executable, "-c", HANGING, file, tmp_path / "shared"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=os.environ | {"PYTHONPATH": str(ROOT)}, text=True, **pipes) as other:

        def kill_once_waited_for(record):
            if record.msg.startswith("Waiting"):
                other.kill()
            return True

        assert other.stdout.readline() == "hanging\n"
        monkeypatch.setattr(logging.getLogger(sweep.__module__), "filters", [kill_once_waited_for])
        with caplog.at_level(logging.INFO, "dgsplits"):
            done = sweep(file, tmp_path / "shared")
    assert (other.returncode, done.skipped, done.finished, done.failed) == (-9, [first], [last, held], {})
    assert "Resuming" in caplog.text
    sweep(file, tmp_path / "alone")
    for run in (first, held, last):
        assert read_record(tmp_path / "shared" / run).history == read_record(tmp_path / "alone" / run).history


def test_a_logger_gets_each_runs_name_and_its_tracked_accuracy(release, tmp_path, monkeypatch):
    logged = {}

    class Recorder(TrainerCallback):
        def on_log(self, args, state, control, logs=None, **kwargs):
            if "eval_accuracy" in logs:
                logged[args.run_name] = logs.get("test_accuracy")

    monkeypatch.setitem(INTEGRATION_TO_CALLBACK, "recorder", Recorder)
    content = {"targets": ["art"], "seeds": [3], "variants": {"blind": {}, "tracked": {"track_test": True}}}
    sweep(sweep_file(tmp_path, release, settings=BRIEF | {"report_to": "recorder"}, **content), tmp_path / "runs")
    (entry,) = read_record(tmp_path / "runs/toys/art/tracked/erm/seed-3").history
    assert logged == {"erm/toys/art/seed-3/blind": None, "erm/toys/art/seed-3/tracked": entry.test_accuracy}
