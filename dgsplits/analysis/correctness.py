"""Predictions from files, runs or whole sweeps, as each method's record on each image."""

import logging
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from os import PathLike as OsPathLike
from pathlib import Path

import polars as pl

from dgsplits._utils.files import PathLike
from dgsplits.analysis.split_view import SplitView
from dgsplits.errors import DgsplitsError
from dgsplits.evaluation.predictions import ClassOrder, join
from dgsplits.evaluation.release_runs import ZERO_SHOT, runs_on
from dgsplits.release.read import Release
from dgsplits.runs.gather import Run

logger = logging.getLogger(__name__)
PredictionSets = PathLike | Sequence[PathLike] | Mapping[str, PathLike]
NamedRuns = list[tuple[str, Run]]
SCORES = (
    "alignment_score",
    "calibrated_score",
    "alignment_margin",
    "perceptual_similarity",
    "alignment_and_similarity",
    "source_similarity",
)


def collect_correctness(
    view: SplitView,
    predictions: PredictionSets = (),
    config: str | None = None,
    class_order: ClassOrder = None,
    partial: bool = False,
) -> pl.DataFrame:
    """The release's columns with `method`, `config`, and `correct`: the share of seeds that got the image right.

    With no predictions, the method is the release's own zero-shot classifier.
    """
    release = view.release
    # Datasets can be pooled, but two assignments of one would count its images twice.
    can_pool = config is None and len(release.configs) == len(release.manifest.datasets)
    configs = release.configs if can_pool else [release.config_name(config)]
    if not predictions:
        return pl.concat([zero_shot_correctness(view, name) for name in configs], how="diagonal")
    if isinstance(predictions, Mapping):
        paths = {name: Path(path).expanduser() for name, path in predictions.items()}
        runs = _runs_under_given_names(release, paths, configs)
        files = {name: path for name, path in paths.items() if not path.is_dir()}
    else:
        folders, unnamed_files = folders_and_files(predictions)
        # Folders are read together, so that runs whose settings differ get different names.
        runs = [(run.row, run) for run in runs_on(release, folders) if run.config in configs]
        files = name_files(unnamed_files, [name for name, _ in runs])
    if not files and not runs:
        raise DgsplitsError(f"None of the runs was made on {release.name} ({', '.join(configs)}).")
    return correctness_of(view, files, runs, config, class_order, partial)


def zero_shot_correctness(view: SplitView, config: str) -> pl.DataFrame:
    if view.release.manifest.model is None:
        raise DgsplitsError(f"{view.release.name} has no scores to analyse. Make them with `dgsplits build`.")
    tested = view.release.table(config).filter(pl.col("split") != "train")
    return _record(view, ZERO_SHOT, config, [tested.select("id", prediction="zero_shot_label")])


def correctness_of(
    view: SplitView,
    files: Mapping[str, Path],
    runs: NamedRuns,
    config: str | None,
    class_order: ClassOrder = None,
    partial: bool = False,
) -> pl.DataFrame:
    found: dict[tuple[str, str], list[pl.DataFrame]] = defaultdict(list)
    for name, path in files.items():
        joined = join(view.release, path, config, class_order, partial)
        if joined.coverage < 1:
            logger.warning("%s covers %.1f%% of the rows that were due a prediction.", path, 100 * joined.coverage)
        found[name, joined.config].append(joined.rows.select("id", "prediction"))
    for name, run in runs:
        joined = join(view.release, run.folder, run.config, None, partial=True)
        found[name, run.config].append(joined.rows.select("id", "prediction"))
    return pl.concat([_record(view, *key, parts) for key, parts in found.items()], how="diagonal")


def folders_and_files(places: PathLike | Sequence[PathLike]) -> tuple[list[Path], list[Path]]:
    listed = [places] if isinstance(places, str | OsPathLike) else places
    paths = list(dict.fromkeys(Path(place).expanduser() for place in listed))
    return [path for path in paths if path.is_dir()], [path for path in paths if not path.is_dir()]


def name_files(paths: Sequence[Path], run_names: Collection[str]) -> dict[str, Path]:
    """Each file's shortest name that nothing else has. Namesakes would pass for seeds of one method."""
    named: dict[str, Path] = {}
    for path in paths:
        taken = {ZERO_SHOT, *run_names, *named}
        taken |= {name for other in paths if other != path for name in (other.stem, other.name)}
        names = (path.stem, path.name, str(path))
        named[next((name for name in names if name not in taken), f"{path} (file)")] = path
    return named


def _runs_under_given_names(release: Release, paths: Mapping[str, Path], configs: list[str]) -> NamedRuns:
    named = []
    for name, path in paths.items():
        if path.is_dir():
            runs = [run for run in runs_on(release, [path]) if run.config in configs]
            is_one_method = len({run.row for run in runs}) == 1
            named += [(name if is_one_method else f"{name}: {run.row}", run) for run in runs]
    return named


def _record(view: SplitView, method: str, config: str, parts: list[pl.DataFrame]) -> pl.DataFrame:
    table = view.table(config)
    shares = (
        pl.concat(parts)
        .join(table.select("id", "label"), on="id")
        .group_by("id")
        .agg(correct=(pl.col("prediction") == pl.col("label")).mean())
    )
    if "perceptual_similarity" in table and "alignment_score" in table:
        both = (pl.col("alignment_score") + pl.col("perceptual_similarity")) / 2
        table = table.with_columns(alignment_and_similarity=both)
    columns = [name for name in ("id", "domain", "label", "subset", *SCORES) if name in table]
    return (
        table.select(columns)
        .join(shares, on="id", maintain_order="left")
        .with_columns(method=pl.lit(method), config=pl.lit(config))
    )
