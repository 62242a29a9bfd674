"""A real local Ray cluster, with a worker killed while it works."""

import os
import secrets
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager, suppress

import psutil
import pytest

import dgsplits
from dgsplits.encoders.embed import Embedder
from tests.support.data import make_tree
from tests.support.processes import ROOT
from tests.support.sweeps import QUICK, sweep_file

pytestmark = pytest.mark.xdist_group("ray")


@pytest.fixture(scope="module")
def cluster():
    """A head and two one-core worker nodes, all on loopback."""
    with tempfile.TemporaryDirectory(prefix="ray") as home, pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_USAGE_STATS_REPORT_URL", "none")  # or Ray reports that its statistics are off
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # keeps Ray on loopback, on Linux too
        patch.setenv("RAY_AUTH_MODE", "token")
        patch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
        patch.setenv("RAY_TMPDIR", home)
        # Ray lowers its workers' priority by 15, which leaves them a thirtieth of a core that another job wants.
        patch.setenv("RAY_worker_niceness", "0")
        environment = os.environ | {"HOME": home, "PYTHONPATH": str(ROOT), "CUDA_VISIBLE_DEVICES": ""}
        command = [sys.executable, "-m", "tests.support.ray_nodes"]
        with psutil.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as nodes:
            try:
                address = nodes.stdout.readline().strip()
                assert address.startswith("127.0.0.1:")
                yield address, nodes
            finally:
                for process in [*nodes.children(recursive=True), nodes]:
                    with suppress(psutil.Error):
                        process.kill()


@contextmanager
def a_worker_killed(nodes, title, when):
    killed, ended = [], threading.Event()

    def kill():
        while not killed and not ended.wait(0.02):
            for process in nodes.children(recursive=True) if when() else ():
                with suppress(psutil.Error):
                    if not killed and " ".join(process.cmdline()).startswith(title):
                        process.send_signal(signal.SIGKILL)
                        killed.append(process)

    killer = threading.Thread(target=kill)
    killer.start()
    try:
        yield
    finally:
        ended.set()
        killer.join()
    assert killed


def test_build(cluster, tiny_siglip, tmp_path, monkeypatch, encoded_images):
    (address, nodes), root = cluster, make_tree(tmp_path / "data", count=150)
    monkeypatch.setenv("DGSPLITS_CACHE", str(tmp_path / "ray-cache"))
    stored, store = threading.Event(), Embedder.store
    monkeypatch.setattr(Embedder, "store", lambda *arguments: (store(*arguments), stored.set()))
    with a_worker_killed(nodes, "ray::MapWorker", stored.is_set):
        on_ray = dgsplits.build(root, tmp_path / "a", model=tiny_siglip, ray=address)
    assert not encoded_images
    assert on_ray.manifest.self_check.images > 2  # from the workers' blocks
    monkeypatch.setenv("DGSPLITS_CACHE", str(tmp_path / "local-cache"))
    assert on_ray.table().equals(dgsplits.build(root, tmp_path / "b", model=tiny_siglip).table())


def test_the_cluster_decides_whether_a_precision_can_run(cluster, tiny_siglip, tree, tmp_path):
    with pytest.raises(dgsplits.DgsplitsError, match=r"fp16 needs a CUDA device, and the Ray cluster .* has none"):
        dgsplits.build(tree, tmp_path / "a", model=tiny_siglip, ray=cluster[0], precision="fp16")


def test_sweep(cluster, release, tmp_path):
    address, nodes = cluster
    file = sweep_file(tmp_path, release, methods=["erm", "swad"], settings=QUICK | {"steps": 200, "eval_every": 10})
    with a_worker_killed(
        nodes, "ray::_attempt_on_ray", lambda: any((tmp_path / "a").glob(".checkpoints/*/checkpoint-*/whole"))
    ):
        assert len(dgsplits.baselines.sweep(file, tmp_path / "a", ray=address).finished) == 6
    dgsplits.baselines.sweep(file, tmp_path / "b")
    assert dgsplits.baselines.table(tmp_path / "a") == dgsplits.baselines.table(tmp_path / "b")


def test_the_cluster_listens_on_loopback_only(cluster):
    listening = set()
    for process in cluster[1].children(recursive=True):
        with suppress(psutil.Error):
            listening |= {link.laddr.ip for link in process.net_connections() if link.status == psutil.CONN_LISTEN}
    assert listening and listening <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
