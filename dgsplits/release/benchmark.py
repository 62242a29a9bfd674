"""The protocol that a release's dataset follows unless another is asked for."""

from typing import Literal

from dgsplits.metrics.rows import HELD_OUT
from dgsplits.release.read import Release
from dgsplits.sources.known import KnownDataset, known_datasets
from dgsplits.splits.roles import has_official_split


def known_benchmark(known: str | None) -> KnownDataset | None:
    """The known dataset of that name, if it is meant to be used with its official split."""
    dataset = known_datasets().get(known or "")
    return dataset if dataset and dataset.protocol else None


def release_benchmark(release: Release, config: str) -> KnownDataset | None:
    """None too for a copy that came without the split."""
    benchmark = known_benchmark(release.dataset(config).known)
    return benchmark if benchmark and has_official_split(release.table(config)) else None


def default_protocol(is_cwdg: bool, benchmark: KnownDataset | None) -> Literal["leave-one-domain-out", "cwdg", "given"]:
    if is_cwdg:
        return "cwdg"
    return "given" if benchmark else HELD_OUT
