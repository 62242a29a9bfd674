"""Image bytes by `sha256`, from a release's own files or from the user's copy."""

import logging
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from threading import Lock

import polars as pl
import pyarrow.parquet as pq
from filelock import FileLock

from dgsplits._utils.files import PathLike, bytes_digest, cache_dir, file_digest, json_digest, scratch_dir, writing
from dgsplits._utils.walking import is_image, walk
from dgsplits._utils.workers import chunks, map_ahead, progress
from dgsplits.errors import DgsplitsError, examples
from dgsplits.images import BadImageError, decode, needs_copy, read_image_file, to_png
from dgsplits.release.read import Release
from dgsplits.sources.deep_images import rescale

logger = logging.getLogger(__name__)
Settings = Mapping[str, int | str]


class FilePixels:
    """`paths` pairs digests with files. A release stores a lossless copy of each digest in `copies`.

    `source_settings` are those of the release that the user's files are matched to, for its scale of deep images.
    """

    def __init__(
        self, paths: Iterable[tuple[str, str]], copies: Iterable[str] = (), source_settings: Settings | None = None
    ) -> None:
        self.paths = dict(paths)
        self.copies = set(copies)
        self.source_settings = source_settings or {}

    @classmethod
    def of_source(cls, rows: pl.DataFrame) -> "FilePixels":
        return cls(rows.select("sha256", "path").iter_rows(), rows.filter("needs_copy")["sha256"])

    def __call__(self, digest: str) -> bytes:
        try:
            data = rescale(read_image_file(self.paths[digest]), self.source_settings)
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
        self._index = self.path.with_suffix(".parquet")
        self._seal = self.path.with_suffix(".sha256")  # the digests of the other two, written last
        with writing(self.path), FileLock(self.path.with_suffix(".lock")):
            if not self._is_whole():
                if self.path.exists() or self._seal.exists():
                    logger.warning("The unpacked images in %s are damaged or incomplete; unpacking again.", self.path)
                self._pack(dict(zip(release.local_paths(files), files.values(), strict=True)))
            self.places = {digest: (offset, size) for digest, offset, size in pl.read_parquet(self._index).iter_rows()}

    def __call__(self, digest: str) -> bytes:
        offset, size = self.places[digest]
        with open(self.path, "rb", buffering=0) as file:
            file.seek(offset)
            return file.read(size)

    def _digests(self) -> bytes:
        return f"{file_digest(self.path)} {file_digest(self._index)}".encode()

    def _is_whole(self) -> bool:
        try:
            return self._seal.read_bytes() == self._digests()
        except FileNotFoundError:
            return False

    def _pack(self, digests: dict[Path, str]) -> None:
        for path, digest in digests.items():
            if not path.is_file() or file_digest(path) != digest:
                raise DgsplitsError(f"{path} does not match its digest in release.json. Run `dgsplits verify`.")
        places = []
        with open(self.path, "wb") as pack, progress("Unpacking images", None) as bar:
            for path in digests:
                for sha256, data in stored_images(path):
                    places.append((sha256, pack.tell(), len(data)))
                    pack.write(data)
                    bar.update()
        index = pl.DataFrame(places, schema=["sha256", "offset", "size"], orient="row")
        pq.write_table(index.to_arrow(), self._index)
        self._seal.write_bytes(self._digests())


class ReleasePixels:
    """Opens its store at the first read, so that work served by a cache needs no pixels at all."""

    def __init__(self, release: Release, config: str | None, images: PathLike | None, folder: Path | None = None):
        self.release = release
        self.config = config
        self.images = images
        self.folder = folder
        self._store: FilePixels | PackedPixels | None = None
        self._lock = Lock()

    def open(self) -> FilePixels | PackedPixels:
        with self._lock:
            if self._store is None:
                self._store = self._new_store()
            return self._store

    def __call__(self, digest: str) -> bytes:
        return self.open()(digest)

    def _new_store(self) -> FilePixels | PackedPixels:
        if self.release.manifest.images:
            return PackedPixels(self.release, self.config, self.folder or cache_dir("images"))
        return find_images(self.release, self.config, self.images)


@contextmanager
def temporary_pixels(release: Release, images: PathLike | None = None) -> Iterator[dict[str, ReleasePixels]]:
    """A reader for each dataset, which leaves nothing in the cache."""
    with scratch_dir() as folder:
        yield {name: ReleasePixels(release, name, images, folder) for name in release.manifest.datasets}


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


def some_images(
    release: Release, config: str, rows: pl.DataFrame, images: PathLike | None
) -> Iterator[tuple[str, bytes]]:
    """The images of a few rows, without unpacking the rest."""
    digests = set(rows["sha256"])
    if release.manifest.images:
        for path in release.local_paths(release.data_files(config)):
            yield from stored_images(path, digests)
    else:
        read = find_images(release, config, images, rows)
        yield from ((digest, read(digest)) for digest in digests)


def find_images(
    release: Release, config: str | None, images: PathLike | None, rows: pl.DataFrame | None = None
) -> FilePixels:
    """The user's own files for a config's rows: all of them, unless `rows` are given."""
    if images is None:
        raise DgsplitsError(f"{release.name} holds no pixels. Give your copy of the images with --images FOLDER.")
    root = Path(images).expanduser()
    if not root.is_dir():
        raise DgsplitsError(f"--images {images} is not a folder.")
    paths = [f"{root}/{file}" for file in walk(root) if is_image(root, file) and os.path.isfile(f"{root}/{file}")]
    table = release.table(config) if rows is None else rows
    settings = release.dataset(config).source_settings
    wanted = set(table["sha256"])
    found = {}
    with progress(f"Matching {root}", len(paths)) as bar:
        for digests in map_ahead(partial(_digests, settings=settings), chunks(paths, 64)):
            found.update({digest: path for digest, path in digests if digest in wanted})
            bar.update(len(digests))
    if len(found) < len(wanted):
        missing = table.filter(~pl.col("sha256").is_in(list(found)))["id"]
        raise DgsplitsError(
            f"--images {images} lacks {len(missing):,} of the {len(table):,} images needed: {examples(missing)}. "
            "They are matched by sha256, so a resized or re-encoded copy does not count."
        )
    return FilePixels(found.items(), source_settings=settings)


def _digests(paths: Sequence[str], settings: Settings) -> list[tuple[str, str]]:
    digests = []
    for path in paths:
        with suppress(BadImageError):  # if the release needs this file, it is then named as missing
            digests.append((bytes_digest(rescale(read_image_file(path), settings)), path))
    return digests
