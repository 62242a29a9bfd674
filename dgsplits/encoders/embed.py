"""Image embeddings by content digest, from the cache where possible."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from dgsplits._utils.cache import Cache
from dgsplits._utils.files import bytes_digest
from dgsplits._utils.vectors import unit as unit
from dgsplits._utils.workers import chunks, progress
from dgsplits.encoders.engine import Engine
from dgsplits.encoders.pixel_feed import Reader
from dgsplits.encoders.self_check import SelfCheckError, Stretch, compare_with_plain, encode_checked

logger = logging.getLogger(__name__)
_CHUNK_ROWS = 4096
_CHECK = "check of "  # before a digest, the key of that image's difference from the plain route


class Embedder:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.cache = Cache("embeddings", engine.identity())
        self._written: list[str] = []

    def missing(self, digests: Sequence[str]) -> list[str]:
        absent: list[str] = []
        for some in chunks(list(dict.fromkeys(digests)), _CHUNK_ROWS):
            found = self.cache.get(some)
            absent += [digest for digest in some if digest not in found]
        return absent

    def stream(self, digests: Sequence[str], read: Reader, label: str = "Encoding") -> Iterator[np.ndarray]:
        """Raw embeddings in order, a few thousand rows at a time. `read` is called for cache misses only."""
        absent = self.missing(digests)
        if absent and len(digests) > 1:
            cached = len(set(digests)) - len(absent)
            logger.info("%s: %s images to encode, %s cached.", label, f"{len(absent):,}", f"{cached:,}")
        # Nothing is handed on before the last check has passed.
        with progress(label, len(absent)) as bar:
            for _ in self._encode(absent, read, bar.update):
                pass
        for some in chunks(digests, _CHUNK_ROWS):
            found = {digest: np.frombuffer(vector, np.float32) for digest, vector in self.cache.get(some).items()}
            # These were lost from the cache meanwhile, or are kept under another digest.
            for stretch in self._encode([digest for digest in dict.fromkeys(some) if digest not in found], read):
                found.update(zip(stretch.keys, stretch.vectors, strict=True))
            yield np.stack([found[digest] for digest in some])

    def all(self, digests: Sequence[str], read: Reader, label: str = "Encoding") -> np.ndarray:
        vectors = np.empty((0, 0), np.float32)
        for number, some in enumerate(self.stream(digests, read, label)):
            if number == 0:  # filled in place, since joining the parts would hold everything twice
                vectors = np.empty((len(digests), some.shape[1]), np.float32)
            vectors[number * _CHUNK_ROWS :][: len(some)] = some
        return vectors

    def differences(self, digests: Sequence[str], read: Reader) -> list[float]:
        """What the self-check found for these images, whenever they were encoded. If it saw none, it checks one now."""
        recorded = self.cache.get([_CHECK + digest for digest in dict.fromkeys(digests)])
        if recorded:
            return [float(difference) for difference in recorded.values()]
        (vector,) = self.all(digests[:1], read)
        try:
            return list(compare_with_plain(self.engine, {digests[0]: vector}, read).values())
        except SelfCheckError as error:
            raise SelfCheckError(
                f"The cache file {self.cache.path} holds an embedding that the model does not give. Delete that file."
            ) from error

    def store(self, stretch: Stretch) -> None:
        entries = {key: vector.tobytes() for key, vector in zip(stretch.keys, stretch.vectors, strict=True)}
        entries |= {_CHECK + key: repr(difference).encode() for key, difference in stretch.differences.items()}
        self.cache.put(entries)
        self._written += entries

    @contextmanager
    def withdrawing_on_failure(self) -> Iterator[None]:
        """A fault may come and go, so one failed check puts in doubt the stretches that passed before it."""
        try:
            yield
        except SelfCheckError as error:
            self.cache.remove(self._written)
            raise SelfCheckError(f"{error} Nothing that this command encoded is kept in the cache.") from error

    def _encode(
        self, digests: Sequence[str], read: Reader, advance: Callable[[int], object] = int
    ) -> Iterator[Stretch]:
        # Entries go under the digest of what was really read, so that a release which
        # misstates an image's digest cannot plant its embedding under another's.
        misstated: dict[str, str] = {}

        def read_and_hash(digest: str) -> bytes:
            data = read(digest)
            if (real := bytes_digest(data)) != digest:
                misstated[digest] = real
            return data

        with self.withdrawing_on_failure():
            for stretch in encode_checked(self.engine, digests, read_and_hash, advance):
                keys = [misstated.get(key, key) for key in stretch.keys]
                differences = {misstated.get(key, key): value for key, value in stretch.differences.items()}
                self.store(Stretch(keys, stretch.vectors, differences))
                yield stretch
