"""Worker processes that decode images. They outlive a run, and import only what their task needs."""

import signal
from collections.abc import Callable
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


def array_from_worker(workers: int, function: Callable[..., np.ndarray], *arguments: Any) -> np.ndarray:
    """`function(*arguments)`, in one of `workers` processes or, with none, here. Call it from as many threads."""
    if not workers:
        return function(*arguments)
    with _STARTING:
        pool = _pool(workers)
    # Through a file, since all results would share one pipe, which one thread reads in small pieces.
    with TemporaryDirectory(prefix="dgsplits-") as folder, writing(Path(folder)):
        path = f"{folder}/pixels.npy"
        try:
            pool.submit(_save_result, path, function, *arguments).result()
        except BrokenProcessPool as error:
            _pool.cache_clear()
            raise DgsplitsError(
                "A process that decodes images died, perhaps for lack of memory. Run the same command again."
            ) from error
        return np.load(path)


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


def _save_result(path: str, function: Callable[..., np.ndarray], *arguments: Any) -> None:
    np.save(path, function(*arguments))
