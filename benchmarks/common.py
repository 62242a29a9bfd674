"""What the benchmarks share."""

import os
import platform
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from dgsplits._utils.workers import core_count


def hardware() -> str:
    import torch

    lines = Path("/proc/cpuinfo").read_text().splitlines() if Path("/proc/cpuinfo").exists() else []
    cpu = next((line.partition(": ")[2] for line in lines if line.startswith("model name")), platform.processor())
    return f"{cpu}, {core_count()} cores, {torch.cuda.get_device_name() if torch.cuda.is_available() else 'no GPU'}"


def timed(function, *arguments, **keywords):
    """The seconds that a call takes, and its result."""
    start = time.perf_counter()
    result = function(*arguments, **keywords)
    return time.perf_counter() - start, result


@contextmanager
def empty_cache():
    """A scratch folder, with the cache inside it."""
    previous = dict(os.environ)
    with TemporaryDirectory() as folder:
        os.environ["DGSPLITS_CACHE"] = f"{folder}/cache"
        try:
            yield Path(folder)
        finally:
            os.environ.clear()
            os.environ.update(previous)
