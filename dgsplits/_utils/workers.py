"""Work in threads and processes, and the progress bar that shows it."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from multiprocessing.connection import Connection, wait
from threading import Thread
from typing import Any, TypeVar

from tqdm import tqdm

T = TypeVar("T")
R = TypeVar("R")


def core_count() -> int:
    """Those that this process may use: its affinity and its cgroup's CPU quota both limit them."""
    from joblib import cpu_count  # slow to import

    return cpu_count()


def end_with_parent(lifeline: Connection) -> None:
    """For a worker process, which would otherwise wait for work for ever once its parent is killed.

    `lifeline` is the reading end of a pipe whose other end only the parent holds, and never writes to.
    """

    def watch() -> None:
        wait([lifeline])
        os._exit(1)

    Thread(target=watch, daemon=True).start()


def chunks(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def map_ahead(function: Callable[[T], R], items: Iterable[T], workers: int | None = None) -> Iterator[R]:
    """`map` in threads, a bounded distance ahead of the caller so that memory stays flat.

    Pillow, hashlib and torch release the GIL. Unlike processes, threads need no main guard in the
    user's script and no second copy of torch.
    """
    workers = workers or min(core_count(), 16)
    pool = ThreadPoolExecutor(workers)
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def progress(description: str, total: int | None, unit: str = "img", **options: Any) -> tqdm:
    """A bar on standard error. Quick steps show none, and a log file gets few lines."""
    interval = 0.2 if sys.stderr.isatty() else 10
    return tqdm(desc=description, total=total, unit=unit, mininterval=interval, delay=1, smoothing=0.05, **options)
