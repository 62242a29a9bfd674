"""A small dataset's images, decoded once into a file that every run and job maps into memory."""

from functools import partial
from typing import BinaryIO, Self

import numpy as np
import polars as pl

from dgsplits._utils.files import cache_dir, json_digest
from dgsplits._utils.workers import map_ahead, progress
from dgsplits.images import DECODER_VERSION, decode
from dgsplits.release.pixels.lookup import FilePixels
from dgsplits.release.pixels.packed import PackedPixels
from dgsplits.release.pixels.sealed_file import SealedFile

MOST_BYTES = 4 * 10**9
_SAMPLE = 100


class DecodedPixels:
    """`places` gives each image's offset in `values`, and its height and width. It lies by row, column and channel."""

    def __init__(self, files: FilePixels | PackedPixels) -> None:
        path = cache_dir("images") / f"{json_digest([files.name(), DECODER_VERSION])[:32]}.rgb"
        index = SealedFile(path).index(partial(_decode_all, files))
        self.places = {digest: (offset, height, width) for digest, offset, height, width in index.iter_rows()}
        self.values = np.memmap(path, np.uint8, mode="c")

    @classmethod
    def if_small(cls, files: FilePixels | PackedPixels) -> Self | None:
        """The size is judged by the first digests, which are a fair sample and the same on every machine."""
        digests = files.digests()
        sizes = map_ahead(lambda digest: _pixels(files, digest).nbytes, digests[:_SAMPLE])
        return cls(files) if np.mean(list(sizes)) * len(digests) <= MOST_BYTES else None


def _pixels(files: FilePixels | PackedPixels, digest: str) -> np.ndarray:
    return np.asarray(decode(files(digest)))


def _decode_all(files: FilePixels | PackedPixels, out: BinaryIO) -> pl.DataFrame:
    digests = files.digests()
    images = progress("Decoding images", len(digests), iterable=map_ahead(partial(_pixels, files), digests))
    places = []
    for digest, pixels in zip(digests, images, strict=True):
        places.append((digest, out.tell(), *pixels.shape[:2]))
        out.write(pixels.data)
    return pl.DataFrame(places, schema=["sha256", "offset", "height", "width"], orient="row")
