"""A large file of images with its index, which is written once and shared by every job."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import polars as pl
import pyarrow.parquet as pq

from dgsplits._utils.files import file_digest, writing
from dgsplits._utils.locks import file_lock

logger = logging.getLogger(__name__)


class SealedFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._index = path.with_suffix(".parquet")
        self._seal = path.with_suffix(".sha256")  # the digests of the other two, written last

    def index(self, fill: Callable[[BinaryIO], pl.DataFrame]) -> pl.DataFrame:
        """Unless the file is whole, `fill` writes it and gives its index. Only writing takes the lock."""
        with writing(self.path):
            sealed_at = self._sealed_at()
            if not self._is_whole():
                with file_lock(self.path.with_suffix(".lock")):
                    if self._sealed_at() in (None, sealed_at):  # otherwise another job has just written it
                        self._write(fill)
            return pl.read_parquet(self._index, glob=False)

    def _sealed_at(self) -> int | None:
        try:
            return self._seal.stat().st_mtime_ns
        except FileNotFoundError:
            return None

    def _digests(self) -> bytes:
        return f"{file_digest(self.path)} {file_digest(self._index)}".encode()

    def _is_whole(self) -> bool:
        try:
            return self._seal.read_bytes() == self._digests()
        except FileNotFoundError:
            return False

    def _write(self, fill: Callable[[BinaryIO], pl.DataFrame]) -> None:
        if self.path.exists() or self._seal.exists():
            logger.warning("The unpacked images in %s are damaged or incomplete; unpacking again.", self.path)
        self._seal.unlink(missing_ok=True)
        self.path.unlink(missing_ok=True)  # a job that has it mapped keeps the old file
        try:
            with open(self.path, "wb") as file:
                index = fill(file)
        except BaseException:
            self.path.unlink(missing_ok=True)
            raise
        pq.write_table(index.to_arrow(), self._index)
        self._seal.write_bytes(self._digests())
