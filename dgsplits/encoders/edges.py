"""Features that owe nothing to any pretraining: how much edge runs in each direction, in each part of an image."""

from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image

from dgsplits._utils.cache import Cache
from dgsplits._utils.files import bytes_digest
from dgsplits._utils.workers import chunks, map_ahead, progress
from dgsplits.images import DECODER_VERSION, decode

SETTINGS = {"pixels": 112, "grid": 7, "orientations": 8}
_SIDE, _GRID, _ORIENTATIONS = SETTINGS.values()
_WIDTH = _GRID * _GRID * _ORIENTATIONS
_BAND = np.arange(_SIDE) * _GRID // _SIDE
_FIRST_BIN = (_BAND[:, None] * _GRID + _BAND) * _ORIENTATIONS  # of the square that each pixel lies in
_CHUNK_ROWS = 256


def edge_histogram(image: Image.Image) -> np.ndarray:
    """The square roots of the gradient's magnitude, by square and orientation. Of unit length, unless it is blank."""
    grey = np.asarray(image.convert("L").resize((_SIDE, _SIDE), Image.Resampling.BILINEAR), np.float32)
    down, across = np.gradient(grey)
    # Bins are centred on the axes and diagonals, where whole-numbered gradients crowd, so rounding decides nothing.
    orientation = np.rint(np.arctan2(down, across) * (_ORIENTATIONS / np.pi)).astype(int) % _ORIENTATIONS
    sums = np.bincount((_FIRST_BIN + orientation).ravel(), np.hypot(down, across).ravel(), _WIDTH)
    return np.sqrt(sums / (sums.sum() or 1)).astype(np.float32)


def edge_features(digests: Sequence[str], read: Callable[[str], bytes], label: str) -> np.ndarray:
    """A row for each digest. `read` is called for cache misses only."""
    cache = Cache("embeddings", {"edges": SETTINGS, "decoder": DECODER_VERSION})

    def histograms(some: Sequence[str]) -> list[np.ndarray]:
        found = cache.get(some)
        new = {}
        for digest in [digest for digest in dict.fromkeys(some) if digest not in found]:
            data = read(digest)
            # Kept under the digest of what was really read, which a release could misstate.
            found[digest] = new[bytes_digest(data)] = edge_histogram(decode(data)).tobytes()
        cache.put(new)
        return [np.frombuffer(found[digest], np.float32) for digest in some]

    features = np.empty((len(digests), _WIDTH), np.float32)
    with progress(label, len(digests)) as bar:
        for number, rows in enumerate(map_ahead(histograms, chunks(digests, _CHUNK_ROWS))):
            features[number * _CHUNK_ROWS :][: len(rows)] = rows
            bar.update(len(rows))
    return features
