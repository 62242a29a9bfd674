"""Seeded draws that are the same on every machine and under every library version."""

import hashlib
import json
from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")


def draw(*key: object) -> int:
    """A 63-bit number that depends on `key` alone."""
    return int.from_bytes(hashlib.sha256(json.dumps(key).encode()).digest()[:8]) >> 1


def uniform(*key: object) -> float:
    return (draw(*key) >> 10) / 2**53


def shuffled(items: Iterable[T], *key: object) -> list[T]:
    """The order of two items depends on neither the other items nor the order they came in."""
    return sorted(items, key=lambda item: draw(*key, item))
