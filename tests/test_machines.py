"""What differs between users' machines: encodings, odd paths, job scripts and shared folders."""

import io
import os
import shutil
import stat
import subprocess
import sys

import psutil
import pytest
import torch

import dgsplits
from dgsplits._utils.cache import Cache
from dgsplits.baselines.modeling.classifier import save_weights
from dgsplits.cli.main import main
from tests.support.data import make_tree, rows_of
from tests.support.processes import ROOT

QUICK = {"frozen": True, "steps": 2, "batch_size": 2, "target": "art"}


def test_output_sent_to_a_file_is_utf_8(tmp_path, monkeypatch):
    tree = make_tree(tmp_path / "data", classes=("łoś", "żubr"))
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
    with pytest.raises(SystemExit, match="0"):
        main(["cwdg", str(tree), "--out", str(tmp_path / "łoś")])
    assert "łoś" in sys.stdout.buffer.getvalue().decode()


def test_a_path_is_no_pattern(release, tiny_siglip, tmp_path):
    home = tmp_path / "try [1]*"
    copy = shutil.copytree(release.folder, home / "release")
    assert len(dgsplits.load(copy, split="all")) == len(rows_of(copy / "data")) == len(release.table())
    result = dgsplits.baselines.train(copy, "erm", home / "run", backbone=str(tiny_siglip), **QUICK)
    assert dgsplits.evaluate(copy, home / "run")["oop_accuracy"] == result["oop_accuracy"]


@pytest.mark.parametrize("leftovers", [{"LOCAL_RANK": "0", "PMI_SIZE": "4"}, {"LOCAL_RANK": "", "WORLD_SIZE": ""}])
def test_a_lone_process_trains_despite_a_job_scripts_variables(release, tiny_siglip, tmp_path, monkeypatch, leftovers):
    for name, value in leftovers.items():
        monkeypatch.setenv(name, value)
    assert "oop_accuracy" in dgsplits.baselines.train(release, "erm", tmp_path, backbone=str(tiny_siglip), **QUICK)
    assert leftovers.items() <= os.environ.items()


def test_half_a_launch_is_refused_by_its_variables(release, tiny_siglip, tmp_path, monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.delenv("MASTER_ADDR", raising=False)
    with pytest.raises(dgsplits.DgsplitsError, match=r"LOCAL_RANK and WORLD_SIZE.*MASTER_ADDR"):
        dgsplits.baselines.train(release, "erm", tmp_path, backbone=str(tiny_siglip), **QUICK)


def test_weights_and_caches_follow_the_umask(tmp_path, empty_cache):
    before = os.umask(0o002)
    try:
        save_weights({"bias": torch.zeros(1)}, tmp_path / "weights")
        cache = Cache("embeddings", "shared")
        cache.put({"key": b"value"})
    finally:
        os.umask(before)
    assert {stat.S_IMODE(path.stat().st_mode) for path in (tmp_path / "weights", cache.path)} == {0o664}


def test_a_worker_ends_when_its_parent_is_killed():
    script = """
import multiprocessing, os, sys
from joblib.externals.loky import ProcessPoolExecutor
from dgsplits._utils.workers import end_with_parent
lifeline, own_end = multiprocessing.Pipe(duplex=False)
pool = ProcessPoolExecutor(1, initializer=end_with_parent, initargs=(lifeline,))
print(pool.submit(os.getpid).result(), flush=True)
sys.stdin.read()
"""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", script], cwd=ROOT, **pipes) as parent:
        worker = psutil.Process(int(parent.stdout.readline()))
        parent.terminate()
        try:
            parent.communicate(timeout=60)  # the pipes close only when the worker has ended too
        except subprocess.TimeoutExpired:
            worker.kill()
            raise
