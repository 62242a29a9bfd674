"""A sweep with several jobs, from a script without a main guard or from a notebook."""

import json
import subprocess
import sys
import threading
from pathlib import Path

import joblib
import pytest
import torch

import dgsplits
from dgsplits import DgsplitsError
from dgsplits.baselines import Objective, processes, register
from dgsplits.baselines.methods import registry

SWEEP = "release: pacs-siglip\nmethods: [mine, crash]\ntargets: [photo]\nsettings: {steps: 2, frozen: true}\n"
SCRIPT = """
import json, os, sys
import dgsplits
from dgsplits.baselines import Objective, Options, register

print("started")
SCALE = 0.5

class MineOptions(Options):
    weight: float = 2.0

@register
class Mine(Objective):
    name = "mine"
    options_type = MineOptions
    def loss(self, model, batch):
        return SCALE * self.options.weight * super().loss(model, batch)

@register
class Crash(Objective):
    name = "crash"
    def loss(self, model, batch):
        os._exit(7)

first, again = (dgsplits.baselines.sweep(file, sys.argv[2], jobs=2) for file in (sys.argv[1], sys.argv[3]))
print(json.dumps([first.finished, first.failed, again.skipped]))
"""


def test_methods_of_an_unguarded_script_train_and_a_dead_worker_costs_only_its_run(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    (tmp_path / "both.yaml").write_text(SWEEP)
    (tmp_path / "mine.yaml").write_text(SWEEP.replace(", crash", ""))
    paths = [str(tmp_path / name) for name in ("script.py", "both.yaml", "runs", "mine.yaml")]
    # As a file, which the standard pool would run again in each worker, but with this checkout on the path.
    command = [
        sys.executable,
        "-c",
        "import runpy, sys; del sys.argv[0]; runpy.run_path(sys.argv[0], run_name='__main__')",
    ]
    done = subprocess.run([*command, *paths], cwd=Path(dgsplits.__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("started") == 1
    finished, failed, skipped = json.loads(done.stdout.splitlines()[-1])
    assert finished == skipped == ["pacs/photo/mine/seed-0"]
    assert list(failed) == ["pacs/photo/crash/seed-0"] and "EXIT(7)" in failed["pacs/photo/crash/seed-0"]


def test_a_method_that_cannot_be_sent_is_refused_with_the_cause(monkeypatch, tmp_path):
    monkeypatch.setattr(registry, "_PARTS", dict(registry._PARTS))
    register(type("Mine", (Objective,), {"name": "mine", "guard": threading.Lock(), "__module__": "notebook"}))
    (tmp_path / "sweep.yaml").write_text(SWEEP.replace("crash", "erm"))
    with pytest.raises(DgsplitsError, match=r"_thread\.lock.*jobs=1"):
        dgsplits.baselines.sweep(tmp_path / "sweep.yaml", tmp_path / "runs", jobs=2)


def test_a_run_keeps_to_the_cores_of_a_quota(monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 1)
    monkeypatch.setattr(processes, "_granted_cores", None)
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        processes.join()
        assert (torch.get_num_threads(), processes.own_cores()) == (1, 1)
    finally:
        torch.set_num_threads(before)
