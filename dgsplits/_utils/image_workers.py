"""Worker processes that decode images. They outlive a run, and import only what their task needs."""

import signal
from collections.abc import Callable, Iterable
from functools import cache
from multiprocessing.util import Finalize
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import Any

import numpy as np
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from dgsplits._utils.files import writing
from dgsplits.errors import DgsplitsError

_IDLE_SECONDS = 30  # after which a worker ends, also if its parent was killed
_STARTING = Lock()


def bytes_from_worker(workers: int, function: Callable[..., Iterable[bytes]], *arguments: Any) -> np.ndarray:
    """All that `function(*arguments)` yields, end to end. It runs in one of `workers` processes or, with none, here.

    To keep them all busy, call this from as many threads.
    """
    if not workers:
        return np.frombuffer(bytearray().join(function(*arguments)), np.uint8)
    with _STARTING:
        pool = _pool(workers)
    # Through a file, since all results would share one pipe, which one thread reads in small pieces.
    with TemporaryDirectory(prefix="dgsplits-") as folder, writing(Path(folder)):
        path = f"{folder}/pixels"
        try:
            pool.submit(save_result, path, function, *arguments).result()
        except BrokenProcessPool as error:
            _pool.cache_clear()
            raise DgsplitsError(
                "A process that decodes images died, perhaps for lack of memory. Run the same command again."
            ) from error
        return np.fromfile(path, np.uint8)


@cache
def _pool(workers: int) -> ProcessPoolExecutor:
    """Unlike the standard pool, this one neither copies a process that holds CUDA nor runs the user's script again."""
    pool = ProcessPoolExecutor(
        workers,
        timeout=_IDLE_SECONDS,
        initializer=signal.signal,
        initargs=(signal.SIGINT, signal.SIG_IGN),  # Ctrl-C is the parent's to report
        env={"OPENBLAS_NUM_THREADS": "1"},  # numpy would start a thread for each core in each worker
    )
    # A sweep's job process joins its children as it ends. This runs before that, and before their queues close.
    Finalize(None, pool.shutdown, exitpriority=100)
    return pool


def save_result(path: str, function: Callable[..., Iterable[bytes]], *arguments: Any) -> None:
    """A worker's whole task."""
    with open(path, "wb") as file:
        file.writelines(function(*arguments))
