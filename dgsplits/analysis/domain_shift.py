"""Distribution shift, as in section 3.2 of "Reappraising Domain Generalization in Neural Networks"."""

from collections.abc import Sequence
from itertools import combinations
from os import fspath
from typing import Any

import numpy as np
import polars as pl

from dgsplits._utils.files import PathLike
from dgsplits._utils.names import spell
from dgsplits.analysis.distances import frechet_distance, median_distance, mmd
from dgsplits.analysis.finding import Finding, heatmap, panels, styled
from dgsplits.building.features import release_embedder
from dgsplits.encoders.embed import Embedder
from dgsplits.encoders.engine import Engine
from dgsplits.encoders.load import load_model
from dgsplits.errors import DgsplitsError, check_choice
from dgsplits.release.pixels import temporary_pixels
from dgsplits.release.read import ReleaseLike, as_release


@styled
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
    """Frechet distance and MMD on a backbone's features, by default those of the model that scored the release.

    `between` is "domains" or "splits" (a CWDG release's train and test). With `target`, the distance is from
    `sources` together (by default, all other domains) to that domain.
    """
    opened = as_release(release)
    table = opened.table(config)
    groups = _groups(table, between, target, sources)
    if backbone is None and opened.manifest.model is None:
        raise DgsplitsError(f"{opened.name} was not scored by a model. Choose the features with --backbone.")
    embedder = (
        Embedder(Engine(load_model(fspath(backbone), option="--backbone"))) if backbone else release_embedder(opened)
    )
    with temporary_pixels(opened, images) as pixels:
        read = pixels[opened.manifest.configs[opened.config_name(config)].dataset]
        features = {name: embedder.all(digests, read, f"Encoding {name}") for name, digests in groups.items()}
    names, model = list(features), embedder.engine.model.name
    bandwidth = median_distance(np.concatenate(list(features.values())))
    squared = "fid" if "inception_v3" in model.lower() else "frechet_squared"
    rows: list[dict[str, Any]] = []
    for a, b in combinations(names, 2):
        distance = frechet_distance(features[a], features[b])
        sizes = {"rows_a": len(features[a]), "rows_b": len(features[b])}
        rows.append(
            {
                "a": a,
                "b": b,
                **sizes,
                "frechet": distance,
                squared: distance**2,
                "mmd": mmd(features[a], features[b], bandwidth),
            }
        )
    figure, axes = panels(2, size=(4.2, 3.6))
    for panel, column in zip(axes, ("frechet", "mmd"), strict=True):
        matrix = np.zeros((len(names), len(names)))
        matrix[np.triu_indices(len(names), 1)] = [row[column] for row in rows]
        heatmap(panel, matrix + matrix.T, names, names)
        panel.set_title(column)
    notes = [
        f"Features: {model}. frechet is the paper's square-rooted form, and {squared} its square.",
        f"mmd is the unbiased squared MMD, Gaussian kernel, bandwidth {bandwidth:.4g}.",
    ]
    if min(map(len, features.values())) < features[names[0]].shape[1]:
        notes.append("A group has fewer rows than dimensions, which inflates frechet: compare groups of like size.")
    return Finding("shift", pl.DataFrame(rows), figure, notes)


def _groups(table: pl.DataFrame, between: str, target: str | None, sources: Sequence[str]) -> dict[str, list[str]]:
    check_choice("--between", between, ("domains", "splits"))
    if target and between == "splits":
        raise DgsplitsError("--target compares domains, so it cannot go with --between splits.")
    if sources and not target:
        raise DgsplitsError("--source needs --target.")
    if target:
        target = spell("--target", target, table["domain"].unique())
        chosen = [spell("--source", name, table["domain"].unique()) for name in sources] or sorted(
            set(table["domain"]) - {target}
        )
        parts = {"+".join(chosen): table.filter(pl.col("domain").is_in(chosen)), target: table.filter(domain=target)}
    else:
        column = between.removesuffix("s")
        parts = {name: table.filter(pl.col(column) == name) for name in table[column].unique().sort()}
    groups = {name: rows["sha256"].to_list() for name, rows in parts.items() if len(rows) > 1}
    if len(groups) < 2:
        raise DgsplitsError(f"A shift needs two groups of two images or more; there are {list(groups)}.")
    return groups
