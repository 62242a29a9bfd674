"""Image bytes by `sha256`, from a release's own files or from the user's copy."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from threading import Lock

import polars as pl
import pyarrow.parquet as pq
from filelock import FileLock

from dgsplits._utils.files import PathLike, atomic_path, bytes_digest, cache_dir, file_digest, json_digest, scratch_dir
from dgsplits._utils.walking import is_image, walk
from dgsplits._utils.workers import chunks, map_ahead, progress
from dgsplits.errors import DgsplitsError, examples
from dgsplits.images import decode, needs_copy, read_image_file, to_png
from dgsplits.release.read import Release


class FilePixels:
    def __init__(self, paths: Iterable[tuple[str, str]], copies: Iterable[str] = ()) -> None:
        self.paths, self.copies = dict(paths), set(copies)

    @classmethod
    def of_source(cls, rows: pl.DataFrame) -> "FilePixels":
        return cls(rows.select("sha256", "path").iter_rows(), rows.filter("needs_copy")["sha256"])

    def __call__(self, digest: str) -> bytes:
        try:
            data = read_image_file(self.paths[digest])
        except DgsplitsError as error:
            raise DgsplitsError(f"{self.paths[digest]} can no longer be read: {error}.") from error
        if bytes_digest(data) != digest:
            raise DgsplitsError(f"{self.paths[digest]} changed after it was checked. Run the command again.")
        return data

    def for_release(self, digest: str) -> bytes:
        data = self(digest)
        return to_png(decode(data)) if digest in self.copies else data


def storable(data: bytes) -> bytes:
    """An image file, or a lossless copy of it where `datasets` would decode other pixels."""
    return to_png(decode(data)) if needs_copy(data) else data


class PackedPixels:
    """A release's images end to end in one file, since Parquet cannot give one row cheaply."""

    def __init__(self, release: Release, config: str | None, folder: Path) -> None:
        files = {file: release.manifest.files[file] for file in release.data_files(config)}
        self.path = folder / f"{json_digest(files)[:32]}.bin"
        index = self.path.with_suffix(".parquet")
        with FileLock(self.path.with_suffix(".lock")):
            if not self._is_whole(index):
                self._pack(dict(zip(release.local_paths(files), files.values(), strict=True)), index)
        self.places = {digest: (offset, size) for digest, offset, size in pl.read_parquet(index).iter_rows()}

    def __call__(self, digest: str) -> bytes:
        offset, size = self.places[digest]
        with open(self.path, "rb", buffering=0) as file:
            file.seek(offset)
            return file.read(size)

    def _is_whole(self, index: Path) -> bool:
        try:
            return pl.read_parquet(index)["size"].sum() == self.path.stat().st_size
        except (OSError, pl.exceptions.PolarsError):
            return False

    def _pack(self, digests: dict[Path, str], index: Path) -> None:
        index.unlink(missing_ok=True)
        places = []
        with open(self.path, "wb") as pack, progress("Unpacking images", None) as bar:
            for path, digest in digests.items():
                if file_digest(path) != digest:
                    raise DgsplitsError(f"{path} does not match its digest in release.json. Run `dgsplits verify`.")
                for sha256, data in stored_images(path):
                    places.append((sha256, pack.tell(), pack.write(data)))
                    bar.update()
        with atomic_path(index) as partial:
            pl.DataFrame(places, schema=["sha256", "offset", "size"], orient="row").write_parquet(partial)


class ReleasePixels:
    """Opens its store at the first read, so that work served by a cache needs no pixels at all."""

    def __init__(self, release: Release, config: str | None, images: PathLike | None, folder: Path | None = None):
        self.release, self.config, self.images, self.folder = release, config, images, folder
        self._store: FilePixels | PackedPixels | None = None
        self._lock = Lock()

    def open(self) -> FilePixels | PackedPixels:
        with self._lock:
            if self._store is None:
                if self.release.manifest.images:
                    self._store = PackedPixels(self.release, self.config, self.folder or cache_dir("images"))
                else:
                    self._store = find_images(self.release, self.release.table(self.config), self.images)
            return self._store

    def __call__(self, digest: str) -> bytes:
        return self.open()(digest)


@contextmanager
def temporary_pixels(release: Release, images: PathLike | None = None) -> Iterator[dict[str, ReleasePixels]]:
    """A reader for each dataset, which leaves nothing in the cache."""
    with scratch_dir() as folder:
        yield {name: ReleasePixels(release, name, images, folder) for name in release.manifest.datasets}


def stored_images(path: Path, only: Collection[str] | None = None) -> Iterator[tuple[str, bytes]]:
    with pq.ParquetFile(path) as file:
        for group in range(file.num_row_groups):
            if only is None or any(d in only for d in file.read_row_group(group, ["sha256"])[0].to_pylist()):
                for row in file.read_row_group(group, columns=["sha256", "image"]).to_pylist():
                    if only is None or row["sha256"] in only:
                        yield row["sha256"], (row["image"] or {}).get("bytes") or b""


def some_images(
    release: Release, config: str, rows: pl.DataFrame, images: PathLike | None
) -> Iterator[tuple[str, bytes]]:
    """The images of a few rows, without unpacking the rest."""
    digests = set(rows["sha256"])
    if release.manifest.images:
        for path in release.local_paths(release.data_files(config)):
            yield from stored_images(path, digests)
    else:
        read = find_images(release, rows, images)
        yield from ((digest, read(digest)) for digest in digests)


def find_images(release: Release, table: pl.DataFrame, images: PathLike | None) -> FilePixels:
    if images is None:
        raise DgsplitsError(f"{release.name} holds no pixels. Give your copy of the images with --images FOLDER.")
    root = Path(images).expanduser()
    if not root.is_dir():
        raise DgsplitsError(f"--images {images} is not a folder.")
    paths = [f"{root}/{file}" for file in walk(root) if is_image(root, file) and os.path.isfile(f"{root}/{file}")]
    wanted, found = set(table["sha256"]), {}
    with progress(f"Matching {root}", len(paths)) as bar:
        for digests in map_ahead(_digests, chunks(paths, 64)):
            found.update({digest: path for digest, path in digests if digest in wanted})
            bar.update(len(digests))
    if len(found) < len(wanted):
        missing = table.filter(~pl.col("sha256").is_in(list(found)))["id"]
        raise DgsplitsError(
            f"--images {images} lacks {len(missing):,} of the {len(table):,} images needed: {examples(missing)}. "
            "They are matched by sha256, so a resized or re-encoded copy does not count."
        )
    return FilePixels(found.items())


def _digests(paths: Sequence[str]) -> list[tuple[str, str]]:
    return [(file_digest(path), path) for path in paths]
