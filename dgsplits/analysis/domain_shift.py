"""Distribution shift, as in section 3.2 of "Reappraising Domain Generalization in Neural Networks"."""

import logging
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from dgsplits._utils.figure_style import panels, styled
from dgsplits._utils.files import PathLike
from dgsplits._utils.local_paths import without_path
from dgsplits._utils.names import spell
from dgsplits._utils.workers import chunks, map_ahead, progress
from dgsplits.analysis.distances import Gaussian, KernelSample, median_distance
from dgsplits.analysis.figures import axis_label, heatmap
from dgsplits.analysis.finding import Finding
from dgsplits.analysis.image_features import ImageFeatures
from dgsplits.errors import DgsplitsError, check_choice
from dgsplits.release.pixels.lookup import temporary_pixels
from dgsplits.release.read import ReleaseLike, as_release

logger = logging.getLogger(__name__)
_MANY_PAIRS = 1000
_PAIRS_IN_A_TASK = 8


def shift(
    release: ReleaseLike,
    *,
    config: str | None = None,
    backbone: PathLike | None = None,
    between: str = "domains",
    target: str | None = None,
    sources: Sequence[str] = (),
    images: PathLike | None = None,
) -> Finding:
    """The Frechet distance and MMD between groups of a release's images.

    Args:
        release: A release, its folder, or its name.
        config: The config, if the release has several.
        backbone: The model whose features are compared. By default, the one that scored the release, whose stored
            embeddings serve if it has them.
        between: "domains", or "splits", such as a CWDG release's train and test.
        target: Measure one distance, from `sources` together to this domain.
        sources: The domains to measure from. By default, all but the target.
        images: Your copy of the images, for a release with neither pixels nor embeddings.

    Returns:
        A row for each two groups, with their sizes and distances.

    Example:
        >>> print(dgsplits.analysis.shift("releases/pacs", target="sketch"))
    """
    opened = as_release(release)
    config = opened.config_name(config)
    groups = _groups(opened.table(config), between, target, sources)
    source = ImageFeatures(opened, backbone, "--backbone")
    with temporary_pixels(opened, images) as pixels:
        read = pixels[opened.manifest.configs[config].dataset]
        features = source.of(config, pl.concat(groups.values()), read)
    return compare_groups(features, {name: len(rows) for name, rows in groups.items()}, source.model_name)


@styled
def compare_groups(features: np.ndarray, sizes: dict[str, int], model: str) -> Finding:
    """`features` holds the rows of one group after another, in the order of `sizes`."""
    names = list(sizes)
    bandwidth = median_distance(features)
    groups = np.split(features, np.cumsum(list(sizes.values()))[:-1])
    squared = "fid" if "inception_v3" in model.lower() else "frechet_squared"
    rows: list[dict[str, Any]] = [
        {"a": a, "b": b, "rows_a": sizes[a], "rows_b": sizes[b], "frechet": frechet, squared: frechet**2, "mmd": mmd}
        for (a, b), (frechet, mmd) in zip(combinations(names, 2), _measure_pairs(groups, bandwidth), strict=True)
    ]
    figure, axes = panels(2, size=(4.2, 3.6))
    for panel, column in zip(axes, ("frechet", "mmd"), strict=True):
        matrix = np.zeros((len(names), len(names)))
        matrix[np.triu_indices(len(names), 1)] = [row[column] for row in rows]
        heatmap(panel, matrix + matrix.T, names, names)
        panel.set_title(axis_label(column))
    notes = [
        f"Features: {without_path(model)}. frechet is the paper's square-rooted form, and {squared} its square.",
        f"mmd is the unbiased squared MMD, Gaussian kernel, bandwidth {bandwidth:.4g}.",
    ]
    if min(sizes.values()) < features.shape[1]:
        notes.append("A group has fewer rows than dimensions, which inflates frechet: compare groups of like size.")
    return Finding("shift", pl.DataFrame(rows), figure, notes)


def _measure_pairs(groups: list[np.ndarray], bandwidth: float) -> list[tuple[float, float]]:
    """The Frechet distance and the MMD of each two groups, in the order of `combinations`."""
    pairs = list(combinations(range(len(groups)), 2))
    if len(pairs) > _MANY_PAIRS:
        logger.info("%d groups make %s pairs. --target measures one distance instead.", len(groups), f"{len(pairs):,}")
    gaussians = []
    samples = []
    with progress("Summarising groups", len(groups), "group") as bar:
        for rows in groups:
            gaussians.append(Gaussian(rows))
            samples.append(KernelSample(rows, bandwidth))
            bar.update()

    def measure(some: Sequence[tuple[int, int]]) -> list[tuple[float, float]]:
        return [(gaussians[a].distance_to(gaussians[b]), samples[a].mmd_to(samples[b])) for a, b in some]

    distances = []
    # One SVD of this size gains little from more threads, so the cores take different pairs instead.
    with threadpool_limits(1), progress("Comparing groups", len(pairs), "pair") as bar:
        for measured in map_ahead(measure, chunks(pairs, _PAIRS_IN_A_TASK)):
            distances += measured
            bar.update(len(measured))
    return distances


def _groups(table: pl.DataFrame, between: str, target: str | None, sources: Sequence[str]) -> dict[str, pl.DataFrame]:
    check_choice("--between", between, ("domains", "splits"))
    if target and between == "splits":
        raise DgsplitsError("--target compares domains, so it cannot go with --between splits.")
    if sources and not target:
        raise DgsplitsError("--source needs --target.")
    if target:
        parts = _sources_and_target(table, target, sources)
    else:
        column = between.removesuffix("s")
        parts = {own[column][0]: own for own in table.sort(column, "id").partition_by(column)}
    groups = {name: rows for name, rows in parts.items() if len(rows) > 1}
    if len(groups) < 2:
        raise DgsplitsError(f"A shift needs two groups of two images or more; there are {list(groups)}.")
    return groups


def _sources_and_target(table: pl.DataFrame, target: str, sources: Sequence[str]) -> dict[str, pl.DataFrame]:
    domains = table["domain"].unique().sort()
    target = spell("--target", target, domains)
    chosen = [spell("--source", name, domains) for name in sources]
    if target in chosen:
        raise DgsplitsError(f"{target} cannot be both the --target and a --source.")
    chosen = chosen or [name for name in domains if name != target]
    joint_name = "+".join(chosen)
    if len(chosen) > 1 and joint_name in domains:  # as ShortcutMNIST's shaded+textured could be
        joint_name = f"{' and '.join(chosen)} together"
    return {joint_name: table.filter(pl.col("domain").is_in(chosen)), target: table.filter(domain=target)}
