"""A real local Ray cluster, with a worker killed while it works."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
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
    with (
        tempfile.TemporaryDirectory(prefix="ray") as home,
        pytest.MonkeyPatch.context() as patch,
        socket.socket() as probe,
    ):
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()
        # Without this file Ray asks the cloud metadata addresses where it runs, even with usage statistics off.
        with open(f"{home}/ray_bootstrap_config.yaml", "w") as file:
            file.write("max_workers: 0\n")
        # The second variable is what keeps Ray on loopback, on Linux too.
        private = {
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_AUTH_MODE": "disabled",
        }
        for name, value in private.items():
            patch.setenv(name, value)
        start = [
            sys.executable,
            "-m",
            "ray.scripts.scripts",
            "start",
            "--block",
            "--node-ip-address=127.0.0.1",
            "--num-gpus=0",
        ]
        start += [
            "--object-store-memory=100000000",
            "--disable-usage-stats",
            "--min-worker-port=0",
            "--max-worker-port=0",
            "--dashboard-agent-listen-port=0",
        ]
        head = ["--head", f"--port={port}", "--num-cpus=0", "--include-dashboard=false", f"--temp-dir={home}"]
        environment = os.environ | {"HOME": home, "PYTHONPATH": str(ROOT), "CUDA_VISIBLE_DEVICES": ""}
        nodes = [subprocess.Popen(start + head, env=environment)]
        try:
            wait_until(lambda: is_listening(port))
            nodes += [
                subprocess.Popen([*start, f"--address=127.0.0.1:{port}", "--num-cpus=1"], env=environment)
                for _ in range(2)
            ]
            import ray

            ray.init(f"127.0.0.1:{port}", log_to_driver=False)
            wait_until(lambda: ray.cluster_resources().get("CPU") == 2)
            ray.shutdown()
            yield f"127.0.0.1:{port}", nodes
        finally:
            for process in [*descendants(nodes), *nodes]:
                with suppress(psutil.Error):
                    process.kill()
            for node in nodes:
                node.wait()


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def wait_until(condition):
    deadline = time.monotonic() + 240
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def descendants(nodes):
    return [child for node in nodes for child in psutil.Process(node.pid).children(recursive=True)]


@contextmanager
def a_worker_killed(nodes, title, when):
    killed = []

    def kill():
        wait_until(when)
        for process in descendants(nodes):
            with suppress(psutil.Error):
                if not killed and " ".join(process.cmdline()).startswith(title):
                    process.send_signal(signal.SIGKILL)
                    killed.append(process)

    killer = threading.Thread(target=kill)
    killer.start()
    yield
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
    monkeypatch.setenv("DGSPLITS_CACHE", str(tmp_path / "local-cache"))
    assert on_ray.table().equals(dgsplits.build(root, tmp_path / "b", model=tiny_siglip).table())


def test_sweep(cluster, release, tmp_path):
    (address, nodes), file = (
        cluster,
        sweep_file(tmp_path, release, methods=["erm", "swad"], settings=QUICK | {"steps": 200, "eval_every": 10}),
    )
    with a_worker_killed(
        nodes, "ray::_attempt_on_ray", lambda: any((tmp_path / "a").glob(".checkpoints/*/checkpoint-*/whole"))
    ):
        assert len(dgsplits.baselines.sweep(file, tmp_path / "a", ray=address).finished) == 6
    dgsplits.baselines.sweep(file, tmp_path / "b")
    assert dgsplits.baselines.table(tmp_path / "a") == dgsplits.baselines.table(tmp_path / "b")


def test_the_cluster_listens_on_loopback_only(cluster):
    listening = set()
    for process in descendants(cluster[1]):
        with suppress(psutil.Error):
            listening |= {link.laddr.ip for link in process.net_connections() if link.status == psutil.CONN_LISTEN}
    assert listening and listening <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
