"""What a hosted algorithm may know of its run's data."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Task:
    dataset: str  # its known name, if it has one
    classes: Sequence[str]
    domains: Sequence[str]
    sources: Sequence[str]
