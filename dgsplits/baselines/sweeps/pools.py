"""Where a sweep's jobs run: here, in a process for each GPU, or on Ray."""

import logging
import multiprocessing
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from pathlib import Path

import torch

from dgsplits._utils.cluster import ray_cluster
from dgsplits._utils.workers import core_count
from dgsplits.baselines.config.spec import resolve
from dgsplits.baselines.methods.registry import load_plugin
from dgsplits.baselines.modeling.assembly import Memo
from dgsplits.baselines.sweeps.planning import PlannedRun
from dgsplits.baselines.training.run import train_together
from dgsplits.errors import DgsplitsError, first_line
from dgsplits.release.read import Release
from dgsplits.runs.folder import is_finished

logger = logging.getLogger(__name__)
_worker_memo: Memo = {}


@dataclass(frozen=True)
class Job:
    """Runs that share one training path."""

    release: str
    root: str
    images: str | None
    plugins: tuple[str, ...]
    key: str = ""
    runs: tuple[PlannedRun, ...] = ()


Outcome = tuple[Job, str | None]  # the job, and why it failed


def run_jobs(jobs: Sequence[Job], count: int | None, ray: str | None) -> Iterator[Outcome]:
    count = min(count or torch.cuda.device_count(), len(jobs))
    if ray and jobs:
        return _on_ray(jobs, ray)
    if count > 1:
        return _in_processes(jobs, count)
    memo: Memo = {}
    return ((job, _attempt(job, memo)) for job in jobs)


def _attempt(job: Job, memo: Memo | None = None) -> str | None:
    try:
        for plugin in job.plugins:
            load_plugin(plugin)
        release = Release(job.release)
        runs = {
            Path(job.root, run.folder): resolve(release, run.config, run.method, run.settings, run.labels)
            for run in job.runs
        }
        if runs := {folder: spec for folder, spec in runs.items() if not is_finished(folder)}:
            train_together(
                runs, Path(job.root, ".checkpoints", job.key), job.images, _worker_memo if memo is None else memo
            )
    except DgsplitsError as error:
        return str(error)
    except Exception as error:  # one run's crash must not cost the others
        logger.exception("%s crashed.", job.runs[0].folder)
        return f"{type(error).__name__}: {first_line(error)}"
    return None


def _start_worker(gpu: str | None, threads: int) -> None:
    if gpu is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = gpu
    torch.set_num_threads(threads)


def worker_gpus(count: int, gpu_count: int) -> list[str | None]:
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    gpus = (visible.split(",") if visible else [str(index) for index in range(gpu_count)])[:gpu_count]
    return [gpus[slot % len(gpus)] if gpus else None for slot in range(count)]


def _in_processes(jobs: Sequence[Job], count: int) -> Iterator[Outcome]:
    """A pool of one for each slot, so that a worker which dies takes only its own job with it."""
    gpus, spawn = worker_gpus(count, torch.cuda.device_count()), multiprocessing.get_context("spawn")

    def start(slot: int) -> ProcessPoolExecutor:
        return ProcessPoolExecutor(1, spawn, _start_worker, (gpus[slot], max(1, core_count() // count)))

    pools, waiting = [start(slot) for slot in range(count)], list(reversed(jobs))
    running: dict[Future, tuple[int, Job]] = {}
    try:
        while waiting or running:
            for slot in set(range(count)) - {slot for slot, _ in running.values()}:
                if waiting:
                    job = waiting.pop()
                    running[pools[slot].submit(_attempt, job)] = (slot, job)
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                slot, job = running.pop(future)
                try:
                    yield job, future.result()
                except BrokenProcessPool:
                    pools[slot] = start(slot)
                    yield job, "its process died, perhaps for lack of memory"
    finally:
        for pool in pools:
            pool.shutdown(cancel_futures=True)


def _attempt_on_ray(job: Job, sweep_id: str) -> str | None:
    if not Path(job.root).is_dir():
        return f"{job.root} is not there on the Ray worker. --out must be on a disk that all nodes share."
    if _worker_memo.get("sweep") != sweep_id:  # a worker outlives a sweep, and the model's folder may change
        _worker_memo.clear()
        _worker_memo.update(sweep=sweep_id, memo={})
    return _attempt(job, _worker_memo["memo"])


def _on_ray(jobs: Sequence[Job], address: str) -> Iterator[Outcome]:
    with ray_cluster(address) as cluster:
        ray, sweep_id = cluster.ray, os.urandom(8).hex()
        # Ray runs a job again when its worker dies, and the job resumes from its checkpoint.
        task = ray.remote(max_retries=3, max_calls=0, **cluster.worker_resources)(_attempt_on_ray)
        running = {task.remote(job, sweep_id): job for job in jobs}
        while running:
            (done,), _ = ray.wait(list(running))
            try:
                fault = ray.get(done)
            except ray.exceptions.RayError as error:
                fault = f"Ray lost the job: {first_line(error)}"
            yield running.pop(done), fault
