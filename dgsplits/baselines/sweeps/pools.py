"""Where a sweep's jobs run: here, in a process for each GPU, or on Ray."""

import gc
import logging
import multiprocessing
import os
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import groupby
from math import inf
from multiprocessing.connection import Connection
from operator import attrgetter
from pathlib import Path
from typing import TypeVar

import torch
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor, process_executor

from dgsplits._utils.cluster import ray_cluster
from dgsplits._utils.locks import BusyError
from dgsplits._utils.workers import core_count, end_with_parent
from dgsplits.baselines import processes
from dgsplits.baselines.config.resolving import resolve
from dgsplits.baselines.methods.registry import load_plugins
from dgsplits.baselines.modeling.assembly import Memo
from dgsplits.baselines.sweeps.parcels import pack_methods, unpack_methods
from dgsplits.baselines.sweeps.planning import PlannedRun
from dgsplits.baselines.training.checkpoints import SHARED_CHECKPOINTS
from dgsplits.baselines.training.run import train_together
from dgsplits.errors import DgsplitsError, first_line, reason_of
from dgsplits.metrics.caveats import Caveat, merged
from dgsplits.release.read import Release
from dgsplits.runs.folder import is_finished, read_record

logger = logging.getLogger(__name__)
T = TypeVar("T")
_worker_memos: dict[str, Memo] = {}  # of a worker process, by its sweep


@dataclass(frozen=True)
class Job:
    """Runs that share one training path."""

    release: str
    root: str
    images: str | None
    plugins: tuple[str, ...]
    domainbed: str | None = None
    key: str = ""
    runs: tuple[PlannedRun, ...] = ()
    parcel: bytes = b""  # the user's own methods, for a worker
    threads: int | None = None  # of torch, if not all of its process's
    waits: bool = False  # for another process that is training these runs


@dataclass(frozen=True)
class Outcome:
    fault: str | None = None
    is_busy: bool = False
    found_finished: tuple[str, ...] = ()  # by another process
    caveats: Sequence[Caveat] = ()  # which a worker leaves to the sweep's own process to say


def run_jobs(jobs: Sequence[Job], count: int | None, ray: str | None) -> Iterator[tuple[Job, Outcome]]:
    count = min(count or torch.cuda.device_count(), len(jobs))
    if ray:
        return _on_ray(_with_parcels(jobs), ray)
    if count > 1:
        waiting = deque(_with_parcels(jobs))
        is_light = all(job.threads == 1 for job in jobs) and not torch.cuda.is_available()
        return _here_and_in_processes(waiting, count) if is_light else _in_processes(_taken_from(waiting), count)
    return _here(jobs)


def _taken_from(waiting: deque[T]) -> Iterator[T]:
    """Several threads may each take from one queue."""
    with suppress(IndexError):
        while True:
            yield waiting.popleft()


def _here_and_in_processes(waiting: deque[Job], count: int) -> Iterator[tuple[Job, Outcome]]:
    """This process is one of the `count`, since it can finish many light jobs while the others import torch."""
    theirs: deque[tuple[Job, Outcome]] = deque()
    with ThreadPoolExecutor(1) as thread:
        feeding = thread.submit(theirs.extend, _in_processes(_taken_from(waiting), count - 1))
        try:
            for own in _here(_taken_from(waiting)):
                yield own
                yield from _taken_from(theirs)
        finally:
            waiting.clear()
        feeding.result()
    yield from theirs


def _here(jobs: Iterable[Job]) -> Iterator[tuple[Job, Outcome]]:
    for _, of_sweep in groupby(jobs, attrgetter("root")):
        memo = Memo()
        yield from ((job, _attempt(job, memo)) for job in of_sweep)


def _with_parcels(jobs: Sequence[Job]) -> list[Job]:
    parcel = pack_methods({run.method for job in jobs for run in job.runs})
    return [replace(job, parcel=parcel) for job in jobs]


def _attempt(job: Job, memo: Memo) -> Outcome:
    try:
        release = Release(job.release)
        runs = {
            Path(job.root, run.folder): resolve(release, run.config, run.method, run.settings, run.labels)
            for run in job.runs
        }
        with _torch_threads(job.threads):
            trained = train_together(runs, Path(job.root, SHARED_CHECKPOINTS, job.key), job.images, memo, job.waits)
    except BusyError:
        return Outcome(is_busy=True)
    except Exception as error:  # one run's crash must not cost the others
        if reason := reason_of(error):
            return Outcome(reason)
        logger.exception("%s crashed.", job.runs[0].folder)
        return Outcome(f"{type(error).__name__}: {first_line(error)}")
    return Outcome(found_finished=tuple(run.folder for run in job.runs if Path(job.root, run.folder) not in trained))


@contextmanager
def _torch_threads(count: int | None) -> Iterator[None]:
    before = torch.get_num_threads()
    if count:
        torch.set_num_threads(count)
    try:
        yield
    finally:
        if count:
            torch.set_num_threads(before)


def _attempt_in_worker(job: Job, sweep_id: str) -> Outcome:
    if sweep_id not in _worker_memos:  # a Ray worker outlives a sweep, and the model's folder may change
        _worker_memos.clear()
        try:
            load_plugins(job.plugins, job.domainbed, warns=False)  # the sweep's own process has
            unpack_methods(job.parcel)
        except DgsplitsError as error:
            return Outcome(str(error))
        _worker_memos[sweep_id] = Memo()
    logging.getLogger(Caveat.__module__).disabled = True
    outcome = _attempt(job, _worker_memos[sweep_id])
    finished = filter(is_finished, (Path(job.root, run.folder) for run in job.runs))
    caveats = merged(caveat for folder in finished for caveat in read_record(folder).own_caveats())
    return replace(outcome, caveats=caveats)


def _start_worker(gpu: str | None, threads: int, lifeline: Connection) -> None:
    end_with_parent(lifeline)
    if gpu is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = gpu
    torch.set_num_threads(threads)
    processes.grant_cores(threads)
    gc.freeze()  # so that no collection walks all that torch has imported
    # loky would take a larger dataset than the first for a leak, and start the worker again with a warning.
    process_executor._MAX_MEMORY_LEAK_SIZE = inf  # noqa: SLF001


def worker_gpus(count: int, gpu_count: int) -> list[str | None]:
    if not gpu_count:
        return [None] * count
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    gpus = visible.split(",") if visible else [str(index) for index in range(gpu_count)]
    return [gpus[slot % gpu_count] for slot in range(count)]


def _in_processes(jobs: Iterator[Job], count: int) -> Iterator[tuple[Job, Outcome]]:
    """A pool of one for each slot, so that a worker which dies takes only its own job with it.

    Unlike the standard pool, loky's does not run the user's script again, and so needs no main guard.
    """
    gpus = worker_gpus(count, torch.cuda.device_count())
    threads = max(1, core_count() // count)
    lifeline, own_end = multiprocessing.Pipe(duplex=False)

    def start(slot: int) -> ProcessPoolExecutor:
        return ProcessPoolExecutor(1, initializer=_start_worker, initargs=(gpus[slot], threads, lifeline))

    pools = [start(slot) for slot in range(count)]
    running: dict[Future, tuple[int, Job]] = {}
    try:
        while True:
            idle = set(range(count)) - {slot for slot, _ in running.values()}
            for slot, job in zip(idle, jobs, strict=False):
                running[pools[slot].submit(_attempt_in_worker, job, job.root)] = (slot, job)
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                slot, job = running.pop(future)
                try:
                    yield job, future.result()
                except BrokenProcessPool as error:
                    pools[slot] = start(slot)
                    yield job, Outcome(_cause_of_death(error))
    finally:
        for pool in pools:
            pool.shutdown(kill_workers=bool(running))
        own_end.close()


def _cause_of_death(error: Exception) -> str:
    """loky gives the exit code only in its message."""
    ending = re.search(r"exit codes of the workers are \{(.+?)\}", str(error))
    if not ending:
        return f"its process died: {first_line(error.__cause__ or error)}"
    hint = ", perhaps for lack of memory" if "SIGKILL" in ending[1] else ""
    return f"its process died with {ending[1]}{hint}"


def _attempt_on_ray(job: Job, sweep_id: str) -> Outcome:
    import ray

    processes.grant_cores(max(1, int(ray.get_runtime_context().get_assigned_resources().get("CPU", 1))))
    if not Path(job.root).is_dir():
        return Outcome(f"{job.root} is not there on the Ray worker. --out must be on a disk that all nodes share.")
    return _attempt_in_worker(job, sweep_id)


def _on_ray(jobs: Sequence[Job], address: str) -> Iterator[tuple[Job, Outcome]]:
    sweep_id = os.urandom(8).hex()
    with ray_cluster(address) as cluster:
        ray = cluster.ray
        # Ray runs a job again when its worker dies, and the job resumes from its checkpoint.
        # Its default ends a GPU's worker after each job. Keep that: a process stays on the first GPU that it used.
        task = ray.remote(max_retries=3, **cluster.worker_resources)(_attempt_on_ray)
        running = {task.remote(job, sweep_id): job for job in jobs}
        while running:
            (done,), _ = ray.wait(list(running))
            try:
                # What a second attempt finds finished may be the work of the first.
                outcome = replace(ray.get(done), found_finished=())
            except ray.exceptions.RayError as error:
                outcome = Outcome(f"Ray lost the job: {first_line(error)}")
            yield running.pop(done), outcome
