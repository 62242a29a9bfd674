"""Image embeddings by content digest, from the cache where possible."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from dgsplits._utils.cache import Cache
from dgsplits._utils.files import bytes_digest
from dgsplits._utils.vectors import unit as unit
from dgsplits._utils.workers import chunks, progress
from dgsplits.encoders.engine import Engine
from dgsplits.errors import DgsplitsError

logger = logging.getLogger(__name__)
Reader = Callable[[str], bytes]
_CHUNK_ROWS = 4096


class Embedder:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.cache = Cache("embeddings", engine.identity())

    def missing(self, digests: Sequence[str]) -> list[str]:
        absent: list[str] = []
        for some in chunks(list(dict.fromkeys(digests)), _CHUNK_ROWS):
            found = self.cache.get(some)
            absent += [digest for digest in some if digest not in found]
        return absent

    def stream(self, digests: Sequence[str], read: Reader, label: str = "Encoding") -> Iterator[np.ndarray]:
        """Raw embeddings in order, a few thousand rows at a time. `read` is called for cache misses only."""
        total = len(self.missing(digests))
        if len(digests) > 1:
            logger.info("%s: %s images to encode, %s cached.", label, f"{total:,}", f"{len(set(digests)) - total:,}")
        with progress(label, total) as bar:
            for some in chunks(digests, _CHUNK_ROWS):
                found = self.cache.get(some)
                absent = [digest for digest in dict.fromkeys(some) if digest not in found]
                for encoded in self._encode(absent, read):
                    found |= encoded
                    bar.update(len(encoded))
                yield np.stack([np.frombuffer(found[digest], np.float32) for digest in some])

    def all(self, digests: Sequence[str], read: Reader, label: str = "Encoding") -> np.ndarray:
        return np.concatenate(list(self.stream(digests, read, label)))

    def store(self, digests: Iterable[str], vectors: np.ndarray) -> None:
        if not np.isfinite(vectors).all():
            raise DgsplitsError(
                f"{self.engine.model.name} gave a non-finite embedding in {self.engine.precision}. "
                "Use --precision fp32, or check the model's weights."
            )
        self.cache.put({digest: vector.tobytes() for digest, vector in zip(digests, vectors, strict=True)})

    def _encode(self, digests: Sequence[str], read: Reader) -> Iterator[dict[str, bytes]]:
        # Entries go under the digest of what was really read, so that a release which
        # misstates an image's digest cannot plant its embedding under another's.
        real: dict[str, str] = {}

        def read_and_hash(digest: str) -> bytes:
            data = read(digest)
            real[digest] = bytes_digest(data)
            return data

        batches = list(chunks(digests, self.engine.batch_size))
        for batch, vectors in zip(batches, self.engine.encode(batches, read_and_hash), strict=True):
            self.store([real[digest] for digest in batch], vectors)
            yield {digest: vector.tobytes() for digest, vector in zip(batch, vectors, strict=True)}
