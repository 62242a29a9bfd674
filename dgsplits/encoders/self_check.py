"""Hold back the embeddings of a fast path until some of them have been made again by the plain fp32 route."""

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dgsplits._utils.workers import chunks
from dgsplits.encoders.engine import Engine
from dgsplits.encoders.pixel_feed import Reader
from dgsplits.encoders.probing import NOT_REPEATABLE
from dgsplits.errors import DgsplitsError

# The largest difference that passes. docs/scaling.md has the measurements that these leave room for.
TOLERANCES = {"fp32": 0.001, "fp16": 0.1, "bf16": 0.15, "int8": 0.3}
# A stretch is what lies between two checks, and so the most work that a killed process can lose.
STRETCH_ROWS = {"cpu": 512, "cuda": 16_384}
_SAMPLE_ROWS = {"cpu": 2, "cuda": 4}


class SelfCheckError(DgsplitsError):
    """The embeddings cannot be trusted."""


@dataclass(frozen=True)
class Stretch:
    keys: Sequence[str]
    vectors: np.ndarray
    differences: dict[str, float]  # of the images that were encoded again


def encode_checked(
    engine: Engine, keys: Sequence[str], read: Reader, advance: Callable[[int], object] = int, check_start: bool = True
) -> Iterator[Stretch]:
    """The first batch is a stretch of its own, to find a fault early. `advance` is told the size of each batch."""
    start = 0
    end = 0
    held = []
    for vectors in engine.encode(chunks(keys, engine.batch_size), read):
        advance(len(vectors))
        held.append(vectors)
        end += len(vectors)
        is_first = check_start and start == 0
        if is_first or end == len(keys) or end - start >= STRETCH_ROWS[engine.device.type]:
            yield _checked(engine, keys[start:end], np.concatenate(held), read)
            start = end
            held = []


def _checked(engine: Engine, keys: Sequence[str], vectors: np.ndarray, read: Reader) -> Stretch:
    if not np.isfinite(vectors).all():
        raise SelfCheckError(
            f"{engine.model.name} gave a non-finite embedding in {engine.precision}. "
            "Use --precision fp32, or check the model's weights."
        )
    # The last image is always among them, so a fault that began within the stretch and lasts cannot be missed.
    last = len(keys) - 1
    others = random.Random(keys[last]).sample(range(last), min(last, _SAMPLE_ROWS[engine.device.type] - 1))
    sample = {keys[place]: vectors[place] for place in [*others, last]}
    return Stretch(keys, vectors, compare_with_plain(engine, sample, read))


def compare_with_plain(engine: Engine, vectors: Mapping[str, np.ndarray], read: Reader) -> dict[str, float]:
    """Each vector's difference from the plain route's. One that its precision does not allow is an error."""
    plain = engine.encode_plainly(list(vectors), read)
    found = relative_differences(np.stack(list(vectors.values())), plain)
    tolerance = TOLERANCES[engine.precision]
    if not found.max() <= tolerance:  # which a NaN fails too
        if relative_differences(engine.encode_plainly(list(vectors), read), plain).max() > TOLERANCES["fp32"]:
            raise SelfCheckError(f"The self-check failed: {engine.model.name} {NOT_REPEATABLE}")
        raise SelfCheckError(
            f"The self-check failed: an embedding in {engine.precision} on {engine.device.type} differs from plain "
            f"fp32 by {found.max():.3g} of its length, and at most {tolerance} is allowed. {_remedy(engine)}"
        )
    return dict(zip(vectors, found.tolist(), strict=True))


def relative_differences(vectors: np.ndarray, plain: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(plain, axis=1).clip(min=np.finfo(np.float32).tiny)
    return np.linalg.norm(vectors - plain, axis=1) / lengths


def _remedy(engine: Engine) -> str:
    if engine.compiled:
        return "Try without --compile."
    if engine.precision != "fp32":
        return "Use --precision fp32."
    return "Suspect this machine or its build of PyTorch."
