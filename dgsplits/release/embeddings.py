"""The embeddings that a release may carry: a column for the images, and a file for each dataset's classes."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from dgsplits.errors import DgsplitsError

EMBEDDING = "embedding"
_BATCH_ROWS = 16_384


@dataclass(frozen=True)
class Embeddings:
    """A dataset under an image-text model."""

    images: np.ndarray  # raw, a row for each of the dataset's rows in the order of their ids
    classes: np.ndarray  # of unit length, in the order of the class table
    logit_scale: float


def class_file(dataset: str) -> str:
    return f"classes/{dataset}.parquet"


def half_precision(vectors: np.ndarray) -> np.ndarray:
    largest = max(vectors.max(), -vectors.min())
    if not largest <= np.finfo(np.float16).max:
        raise DgsplitsError(f"An embedding holds {largest:.3g}, too much for half precision. Leave --embeddings out.")
    return np.ascontiguousarray(vectors, "<f2")


def embeddings_digest(images: np.ndarray) -> str:
    """Of the half-precision values, so that it is the same however the rows are spread over files."""
    return hashlib.sha256(images.data).hexdigest()


def to_arrow(vectors: np.ndarray) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(pa.array(vectors.ravel()), vectors.shape[1])


def write_classes(path: Path, classes: Sequence[str], vectors: np.ndarray) -> None:
    path.parent.mkdir(exist_ok=True)
    table = pa.table({"class": list(classes), EMBEDDING: to_arrow(vectors.astype(np.float32))})
    pq.write_table(table, path, use_dictionary=False)


def read_classes(path: Path) -> np.ndarray:
    return _to_numpy(pq.read_table(path)[EMBEDDING].combine_chunks()).copy()


def read_images(paths: Sequence[Path], ids: pl.Series, width: int) -> np.ndarray:
    """The `embedding` column of these files, in the order of the sorted `ids`."""
    images = np.zeros((len(ids), width), "<f2")
    for path in paths:
        with pq.ParquetFile(path) as file:
            for batch in file.iter_batches(_BATCH_ROWS, columns=["id", EMBEDDING]):
                places = ids.search_sorted(pl.Series(batch["id"]), side="left").to_numpy()
                images[places] = _to_numpy(batch[EMBEDDING])
    return images


def _to_numpy(column: pa.Array) -> np.ndarray:
    return column.flatten().to_numpy().reshape(len(column), -1)
