"""A release's images end to end in one file, since Parquet cannot give one row cheaply."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import BinaryIO

import polars as pl
import pyarrow.parquet as pq

from dgsplits._utils.files import bytes_digest, cache_dir, file_digest, json_digest, writing
from dgsplits._utils.workers import progress
from dgsplits.errors import DgsplitsError
from dgsplits.release.pixels.sealed_file import SealedFile
from dgsplits.release.read import Release


class PackedPixels:
    """The file lies in `folder`, or else in the cache, where every release with the same images shares it."""

    def __init__(self, release: Release, config: str | None, folder: Path | None = None) -> None:
        files = _DataFiles(release, config)
        self.path = folder / f"{files.key}.bin" if folder else _shared_path(files)
        index = SealedFile(self.path).index(files.pack)
        self.places = {digest: (offset, size) for digest, offset, size in index.iter_rows()}

    def __call__(self, digest: str) -> bytes:
        offset, size = self.places[digest]
        with open(self.path, "rb", buffering=0) as file:
            file.seek(offset)
            return file.read(size)

    def digests(self) -> list[str]:
        return sorted(self.places)

    def name(self) -> str:
        """The same for every store of the same bytes."""
        return self.path.stem


class _DataFiles:
    def __init__(self, release: Release, config: str | None) -> None:
        self.release = release
        self.digests = {file: release.manifest.files[file] for file in release.data_files(config)}
        self.key = json_digest(self.digests)[:32]

    def images(self, label: str) -> Iterator[tuple[str, bytes]]:
        """The files are checked at once, and read as the result is."""
        paths = self.release.local_paths(self.digests)
        for path, digest in zip(paths, self.digests.values(), strict=True):
            if not path.is_file() or file_digest(path) != digest:
                raise DgsplitsError(f"{path} does not match its digest in release.json. Run `dgsplits verify`.")
        images = (image for path in paths for image in stored_images(path))
        return iter(progress(label, None, iterable=images))

    def pack(self, out: BinaryIO) -> pl.DataFrame:
        places = []
        for sha256, data in self.images("Unpacking images"):
            places.append((sha256, out.tell(), len(data)))
            out.write(data)
        return pl.DataFrame(places, schema=["sha256", "offset", "size"], orient="row")


def _shared_path(files: _DataFiles) -> Path:
    """Named after the bytes really stored, so that a release which misstates them cannot spoil another's images."""
    note = cache_dir("images") / f"{files.key}.name"  # saves reading these files next time
    name = note.read_text(errors="replace") if note.is_file() else ""
    if not re.fullmatch("[0-9a-f]{32}", name):
        contents = {sha256 + bytes_digest(data) for sha256, data in files.images("Reading images")}
        name = json_digest(sorted(contents))[:32]
        with writing(note):
            note.write_text(name)
    return note.with_name(f"{name}.bin")


def stored_images(path: Path, only: Collection[str] | None = None) -> Iterator[tuple[str, bytes]]:
    def is_wanted(digest: str) -> bool:
        return only is None or digest in only

    with pq.ParquetFile(path) as file:
        for group in range(file.num_row_groups):
            digests = file.read_row_group(group, columns=["sha256"])["sha256"].to_pylist()
            if not any(map(is_wanted, digests)):
                continue
            images = file.read_row_group(group, columns=["image"])["image"].to_pylist()
            for digest, image in zip(digests, images, strict=True):
                if is_wanted(digest):
                    yield digest, (image or {}).get("bytes") or b""
