"""Exact search, one block at a time, so that the corpus need not fit in memory."""

import ctypes
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dgsplits.errors import DgsplitsError, import_extra


@dataclass(frozen=True)
class Neighbors:
    similarities: np.ndarray
    ids: list[str]
    vectors: np.ndarray | None = None  # the neighbours' own embeddings, where the corpus can give them
    settings: dict[str, Any] = field(default_factory=dict)


def load_faiss() -> Any:
    return import_extra("faiss", "faiss-cpu", "Nearest-neighbour search")


@contextmanager
def without_chatter() -> Iterator[None]:
    """faiss prints notes on its on-disk lists from C to standard output, which is for results."""
    if os.name != "posix":
        yield
        return
    sys.stdout.flush()
    saved = os.dup(1)
    try:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 1)
        yield
    finally:
        ctypes.CDLL(None).fflush(None)
        os.dup2(saved, 1)
        os.close(saved)


def check_width(corpus: int, queries: int) -> None:
    if corpus != queries:
        raise DgsplitsError(
            f"The corpus has embeddings of size {corpus}, and the model gives {queries}. "
            "Name the model that made the corpus with --model."
        )


def exact_search(queries: np.ndarray, blocks: Iterable[np.ndarray], k: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """The cosines and row numbers of each query's `k` nearest rows, best first. All vectors are unit."""
    faiss = load_faiss()
    gpu = faiss.StandardGpuResources() if hasattr(faiss, "StandardGpuResources") and faiss.get_num_gpus() else None
    best = faiss.ResultHeap(len(queries), k, keep_max=True)
    start = 0
    for block in blocks:
        check_width(block.shape[1], queries.shape[1])
        arguments = (queries, block, min(k, len(block)))
        metric = faiss.METRIC_INNER_PRODUCT
        cosines, rows = faiss.knn_gpu(gpu, *arguments, metric=metric) if gpu else faiss.knn(*arguments, metric=metric)
        best.add_result(cosines, rows + start)
        start += len(block)
    best.finalize()
    return best.D, best.I
