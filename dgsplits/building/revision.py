"""Write the next version of a release."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import polars as pl

from dgsplits._utils.files import PathLike
from dgsplits.building.finalize import split_and_write
from dgsplits.release.embeddings import Embeddings
from dgsplits.release.manifest import Manifest
from dgsplits.release.pixels.lookup import temporary_pixels
from dgsplits.release.read import Release
from dgsplits.release.staging import check_out
from dgsplits.release.versions import choose_version
from dgsplits.release.write import Reader, write_release
from dgsplits.splits.rule import Rule


@dataclass
class Revision:
    """A copy of a release, to change and then write. Tables, pixels and embeddings are by dataset."""

    out: PathLike
    manifest: Manifest
    tables: dict[str, pl.DataFrame]
    pixels: Mapping[str, Reader]
    embeddings: dict[str, Embeddings]  # empty where the release stores none

    def write(self, rule: Rule | None = None, *, force: bool = False, store_images: bool = True) -> Release:
        """With a `rule`, the rows are split by it first. Otherwise each keeps its subset."""
        readers = self.pixels if self.manifest.images and store_images else None
        if rule is None:
            return write_release(self.out, self.manifest, self.tables, readers, self.embeddings)
        return split_and_write(self.out, self.manifest, self.tables, rule, readers, self.embeddings, force)


@contextmanager
def next_version(
    old: Release, out: PathLike, version: str | None, images: PathLike | None = None
) -> Iterator[Revision]:
    """`version` and `out` are checked at once, before any long work. `images` serves a release without pixels."""
    manifest = old.manifest.model_copy(deep=True, update={"version": choose_version(version, old.version)})
    check_out(out)
    with temporary_pixels(old, images) as pixels:
        yield Revision(out, manifest, old.dataset_tables(), pixels, old.dataset_embeddings())
