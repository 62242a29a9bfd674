"""Predictions from files, runs or whole sweeps, as each method's record on each image."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from os import PathLike as OsPathLike
from pathlib import Path

import polars as pl

from dgsplits._utils.files import PathLike
from dgsplits.errors import DgsplitsError
from dgsplits.evaluation.predictions import ClassOrder, join
from dgsplits.evaluation.release_runs import ZERO_SHOT, runs_on
from dgsplits.release.read import Release

logger = logging.getLogger(__name__)
PredictionSets = PathLike | Sequence[PathLike] | Mapping[str, PathLike]
SCORES = (
    "alignment_score",
    "calibrated_score",
    "perceptual_similarity",
    "alignment_and_similarity",
    "source_similarity",
)


def collect_correctness(
    release: Release,
    predictions: PredictionSets = (),
    config: str | None = None,
    class_order: ClassOrder = None,
    partial: bool = False,
) -> pl.DataFrame:
    """The release's columns with `method`, `config`, and `correct`: the share of seeds that got the image right.

    With no predictions, the method is the release's own zero-shot classifier.
    """
    if release.manifest.model is None:
        raise DgsplitsError(f"{release.name} has no scores to analyse. Make it from the output of `dgsplits build`.")
    # Datasets can be pooled, but two assignments of one would count its images twice.
    can_pool = config is None and len(release.configs) == len(release.manifest.datasets)
    configs = release.configs if can_pool else [release.config_name(config)]
    found: dict[tuple[str, str], list[pl.DataFrame]] = defaultdict(list)
    named = _named(predictions)
    for name, path in named:
        if not path.is_dir():
            joined = join(release, path, config, class_order, partial)
            if joined.coverage < 1:
                logger.warning("%s covers %.1f%% of the rows that were due a prediction.", path, 100 * joined.coverage)
            found[name or path.stem, joined.config].append(joined.rows.select("id", "prediction"))
    # Unnamed folders are read together, so that runs whose settings differ get different names.
    groups = [(name, [path]) for name, path in named if name and path.is_dir()]
    for name, folders in [*groups, (None, [path for name, path in named if not name and path.is_dir()])]:
        runs = [run for run in runs_on(release, folders) if run.config in configs]
        is_one_method = len({run.row for run in runs}) == 1
        for run in runs:
            method = run.row if not name else name if is_one_method else f"{name}: {run.row}"
            found[method, run.config].append(
                join(release, run.folder, run.config, None, True).rows.select("id", "prediction")
            )
    for name in [] if predictions else configs:
        found[ZERO_SHOT, name].append(
            release.table(name).filter(pl.col("split") != "train").select("id", prediction="zero_shot_label")
        )
    if not found:
        raise DgsplitsError(f"None of the runs was made on {release.name} ({', '.join(configs)}).")
    return pl.concat([_record(release, *key, parts) for key, parts in found.items()], how="diagonal")


def _named(predictions: PredictionSets) -> list[tuple[str | None, Path]]:
    if isinstance(predictions, Mapping):
        return [(name, Path(path)) for name, path in predictions.items()]
    paths = [Path(path) for path in ([predictions] if isinstance(predictions, str | OsPathLike) else predictions)]
    stems = [path.stem for path in paths]
    # Two files of one name would pass for two seeds of one method.
    return [(str(path) if stems.count(path.stem) > 1 and not path.is_dir() else None, path) for path in paths]


def _record(release: Release, method: str, config: str, parts: list[pl.DataFrame]) -> pl.DataFrame:
    table = release.table(config)
    shares = (
        pl.concat(parts)
        .join(table.select("id", "label"), on="id")
        .group_by("id")
        .agg(correct=(pl.col("prediction") == pl.col("label")).mean())
    )
    if "perceptual_similarity" in table:
        table = table.with_columns(
            alignment_and_similarity=(pl.col("alignment_score") + pl.col("perceptual_similarity")) / 2
        )
    columns = [name for name in ("id", "domain", "label", "subset", *SCORES) if name in table]
    return (
        table.select(columns)
        .join(shares, on="id", maintain_order="left")
        .with_columns(method=pl.lit(method), config=pl.lit(config))
    )
