"""Distribution shift, as in section 3.2 of "Reappraising Domain Generalization in Neural Networks"."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl

from dgsplits._utils.files import PathLike
from dgsplits._utils.names import spell
from dgsplits.analysis.distances import frechet_distance, median_distance, mmd
from dgsplits.analysis.figures import axis_label, heatmap, panels, styled
from dgsplits.analysis.finding import Finding
from dgsplits.analysis.image_features import ImageFeatures
from dgsplits.errors import DgsplitsError, check_choice
from dgsplits.release.pixels import temporary_pixels
from dgsplits.release.read import ReleaseLike, as_release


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
        features = {name: source.of(config, rows, read, f"Encoding {name}") for name, rows in groups.items()}
    return _compare_groups(features, source.model_name)


@styled
def _compare_groups(features: dict[str, np.ndarray], model: str) -> Finding:
    names = list(features)
    bandwidth = median_distance(np.concatenate(list(features.values())))
    squared = "fid" if "inception_v3" in model.lower() else "frechet_squared"
    rows: list[dict[str, Any]] = []
    for a, b in combinations(names, 2):
        distance = frechet_distance(features[a], features[b])
        row = {"a": a, "b": b, "rows_a": len(features[a]), "rows_b": len(features[b]), "frechet": distance}
        rows.append(row | {squared: distance**2, "mmd": mmd(features[a], features[b], bandwidth)})
    figure, axes = panels(2, size=(4.2, 3.6))
    for panel, column in zip(axes, ("frechet", "mmd"), strict=True):
        matrix = np.zeros((len(names), len(names)))
        matrix[np.triu_indices(len(names), 1)] = [row[column] for row in rows]
        heatmap(panel, matrix + matrix.T, names, names)
        panel.set_title(axis_label(column))
    notes = [
        f"Features: {model}. frechet is the paper's square-rooted form, and {squared} its square.",
        f"mmd is the unbiased squared MMD, Gaussian kernel, bandwidth {bandwidth:.4g}.",
    ]
    if any(len(own) < own.shape[1] for own in features.values()):
        notes.append("A group has fewer rows than dimensions, which inflates frechet: compare groups of like size.")
    return Finding("shift", pl.DataFrame(rows), figure, notes)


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
