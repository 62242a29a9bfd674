"""clip-retrieval's embedding folder: `img_emb/*.npy`, and row-aligned `metadata/*.parquet`."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from dgsplits._utils.vectors import unit
from dgsplits.analysis.corpus.search import Neighbors, exact_search
from dgsplits.errors import DgsplitsError, first_line

NAME_COLUMNS = ("url", "image_path", "key")
_BLOCK_ROWS = 100_000


class Shards:
    def __init__(self, folder: Path, by_number: bool = False) -> None:
        self.folder = folder
        self.paths = _in_order(folder / "img_emb", "*.npy", by_number)
        shapes = [self._open(path).shape for path in self.paths]
        if not shapes or any(len(shape) != 2 or shape[1] != shapes[0][1] for shape in shapes):
            raise DgsplitsError(f"{folder / 'img_emb'} must hold .npy matrices of one width.")
        self.width = shapes[0][1]
        self.starts = np.cumsum([0, *(shape[0] for shape in shapes)])
        self.size = int(self.starts[-1])
        if not self.size:
            raise DgsplitsError(f"{folder / 'img_emb'} holds no embeddings.")

    def blocks(self) -> Iterator[np.ndarray]:
        for path in self.paths:
            for start in range(0, len(self._open(path)), _BLOCK_ROWS):
                yield self._read(path, slice(start, start + _BLOCK_ROWS))

    def take(self, rows: np.ndarray) -> np.ndarray:
        vectors = np.empty((len(rows), self.width), np.float32)
        owners = np.searchsorted(self.starts, rows, "right") - 1
        for owner in np.unique(owners):
            vectors[owners == owner] = self._read(self.paths[owner], rows[owners == owner] - self.starts[owner])
        return vectors

    def search(self, queries: np.ndarray) -> Neighbors:
        self.check_metadata()
        cosines, rows = (values[:, 0] for values in exact_search(queries, self.blocks()))
        settings = {"search": "exact", "corpus_rows": self.size}
        return Neighbors(cosines, row_names(self.folder, rows, self.size), self.take(rows), settings)

    def check_metadata(self) -> None:
        """Cheap, so that it can come before the long work."""
        row_names(self.folder, np.zeros(0, int), self.size)

    def _read(self, path: Path, rows: slice | np.ndarray) -> np.ndarray:
        vectors = unit(self._open(path)[rows])
        if not np.isfinite(vectors).all():
            raise DgsplitsError(f"{path} holds values that are not finite.")
        return vectors

    @staticmethod
    def _open(path: Path) -> np.ndarray:
        try:
            return np.load(path, mmap_mode="r", allow_pickle=False)
        except (ValueError, EOFError) as error:
            raise DgsplitsError(f"{path} is not a whole matrix of numbers: {first_line(error)}") from error


def write_shard(folder: Path, number: int, vectors: np.ndarray, names: list[str]) -> None:
    for part in ("img_emb", "metadata"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    np.save(folder / "img_emb" / f"img_emb_{number:06d}.npy", unit(vectors))
    pl.DataFrame({"image_path": names}).write_parquet(folder / "metadata" / f"metadata_{number:06d}.parquet")


def metadata_files(folder: Path, by_number: bool = False) -> list[Path]:
    """In the order of their shards, also where only one of the two folders pads its numbers."""
    files = _in_order(folder / "metadata", "*.parquet", by_number)
    by_shard = {_numbers(path): path for path in files}
    shards = [_numbers(path) for path in _in_order(folder / "img_emb", "*.npy", by_number)]
    if len(by_shard) == len(files) and sorted(by_shard) == sorted(shards):
        return [by_shard[shard] for shard in shards]
    return files


def row_names(folder: Path, rows: np.ndarray, size: int, by_number: bool = False) -> list[str]:
    """Each row's address or path from the metadata, or failing that its number."""
    names = [str(row) for row in rows]
    paths = metadata_files(folder, by_number)
    start = 0
    for path in paths:
        try:
            file = pq.ParquetFile(path)
        except pa.ArrowException as error:
            raise DgsplitsError(f"Cannot read {path}: {first_line(error)}") from error
        inside = np.flatnonzero((rows >= start) & (rows < start + file.metadata.num_rows))
        column = next((name for name in NAME_COLUMNS if name in file.schema_arrow.names), None)
        if column and len(inside):
            stored = file.read([column])[0].take(rows[inside] - start).to_pylist()
            for place, name in zip(inside, stored, strict=True):
                if name is not None:
                    names[place] = str(name)
        start += file.metadata.num_rows
    if paths and start != size:
        raise DgsplitsError(f"{folder} has {size:,} embeddings but {start:,} rows of metadata, so they do not line up.")
    return names


def _in_order(folder: Path, pattern: str, by_number: bool) -> list[Path]:
    """clip-retrieval numbers its rows through the files sorted as text, so shard 10 comes before shard 2."""
    files = [path for path in folder.glob(pattern) if not path.name.startswith(".")]
    if by_number:
        return sorted(files, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(12), path.name))
    return sorted(files, key=lambda path: path.name)


def _numbers(path: Path) -> tuple[int, ...]:
    return tuple(int(digits) for digits in re.findall(r"\d+", path.stem))
