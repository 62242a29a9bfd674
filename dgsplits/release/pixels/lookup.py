"""Image bytes by `sha256`, from a release's own files, the user's copy or a fetched one."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from threading import Lock

import polars as pl

from dgsplits._utils.files import PathLike, bytes_digest, json_digest, scratch_dir
from dgsplits._utils.walking import is_image, walk
from dgsplits._utils.workers import chunks, map_ahead, progress
from dgsplits.errors import DgsplitsError, examples
from dgsplits.images import BadImageError, decode, needs_copy, read_image_file, to_png
from dgsplits.release.pixels.packed import PackedPixels, stored_images
from dgsplits.release.read import Release
from dgsplits.sources.copies import match_known
from dgsplits.sources.deep_images import rescale
from dgsplits.sources.known import KnownDataset, known_by_name
from dgsplits.sources.listing import SourceOptions

SourceSettings = Mapping[str, int | str]


class FilePixels:
    """`paths` pairs digests with files. A release stores a lossless copy of each digest in `copies`.

    `source_settings` are those of the release that the user's files are matched to, for its scale of deep images.
    """

    def __init__(
        self,
        paths: Iterable[tuple[str, str]],
        copies: Iterable[str] = (),
        source_settings: SourceSettings | None = None,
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

    def digests(self) -> list[str]:
        return sorted(self.paths)

    def name(self) -> str:
        """The same for every store of the same bytes."""
        return json_digest(self.digests())

    def for_release(self, digest: str) -> bytes:
        data = self(digest)
        return to_png(decode(data)) if digest in self.copies else data


def storable(data: bytes) -> bytes:
    """An image file, or a lossless copy of it where `datasets` would decode other pixels."""
    return to_png(decode(data)) if needs_copy(data) else data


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
            return PackedPixels(self.release, self.config, self.folder)
        return find_images(self.release, self.config, self.images)


@contextmanager
def temporary_pixels(release: Release, images: PathLike | None = None) -> Iterator[dict[str, ReleasePixels]]:
    """A reader for each dataset, which leaves nothing in the cache."""
    with scratch_dir() as folder:
        yield {name: ReleasePixels(release, name, images, folder) for name in release.manifest.datasets}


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


def dataset_to_fetch(release: Release, config: str | None, images: PathLike | None) -> KnownDataset | None:
    """None if there are pixels at hand, or no address for them."""
    if release.manifest.images or images is not None:
        return None
    known = known_by_name(release.dataset(config).known or "")
    return known if known and known.copies else None


def find_images(
    release: Release, config: str | None, images: PathLike | None, rows: pl.DataFrame | None = None
) -> FilePixels:
    """The files of a config's rows: all of them, unless `rows` are given. Without `images`, they are fetched."""
    table = release.table(config) if rows is None else rows
    settings = release.dataset(config).source_settings
    if known := dataset_to_fetch(release, config, images):
        options = SourceOptions(mnist_seed=int(settings.get("mnist_seed", 0)))
        return match_known(known, options, lambda root: _match(root, str(root), table, settings))
    if images is None:
        raise DgsplitsError(f"{release.name} holds no pixels. Give your copy of the images with --images FOLDER.")
    root = Path(images).expanduser()
    if not root.is_dir():
        raise DgsplitsError(f"--images {images} is not a folder.")
    return _match(root, f"--images {images}", table, settings)


def _match(root: Path, name: str, table: pl.DataFrame, settings: SourceSettings) -> FilePixels:
    paths = [f"{root}/{file}" for file in walk(root) if is_image(root, file) and os.path.isfile(f"{root}/{file}")]
    wanted = set(table["sha256"])
    found = {}
    with progress("Matching images", len(paths)) as bar:
        for digests in map_ahead(partial(_digests, settings=settings), chunks(paths, 64)):
            found.update({digest: path for digest, path in digests if digest in wanted})
            bar.update(len(digests))
    if len(found) < len(wanted):
        missing = table.filter(~pl.col("sha256").is_in(list(found)))["id"]
        raise DgsplitsError(
            f"{name} lacks {len(missing):,} of the {len(table):,} images needed: {examples(missing)}. "
            "They are matched by sha256, so a resized or re-encoded copy does not count."
        )
    return FilePixels(found.items(), source_settings=settings)


def _digests(paths: Sequence[str], settings: SourceSettings) -> list[tuple[str, str]]:
    digests = []
    for path in paths:
        with suppress(BadImageError):  # if the release needs this file, it is then named as missing
            digests.append((bytes_digest(rescale(read_image_file(path), settings)), path))
    return digests
