"""Predictions from files, runs or whole sweeps, as each method's record on each image."""

import logging
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike as OsPathLike
from pathlib import Path

import polars as pl

from dgsplits._utils.files import PathLike
from dgsplits.analysis.split_view import SplitView
from dgsplits.errors import DgsplitsError
from dgsplits.evaluation.predictions import ClassOrder, Joined, join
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


@dataclass(frozen=True)
class Predicted:
    """The predictions of one run, of one table, or of the release's own classifier."""

    method: str
    config: str
    rows: pl.DataFrame  # id and prediction
    pooled_by: str | None  # the protocol, "cwdg" or "given", where its accuracy is pooled over the test rows
    run: Run | None = None

    @property
    def seed(self) -> int | None:
        return self.run.seed if self.run else None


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
        return correctness_of(view, [zero_shot_predictions(release, name) for name in configs])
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
    return correctness_of(view, read_predictions(release, files, runs, config, class_order, partial))


def zero_shot_predictions(release: Release, config: str) -> Predicted:
    if release.manifest.model is None:
        raise DgsplitsError(f"{release.name} has no scores to analyse. Make them with `dgsplits build`.")
    tested = release.table(config).filter(pl.col("split") != "train")
    protocol = "cwdg" if release.kind == "cwdg" else None
    return Predicted(ZERO_SHOT, config, tested.select("id", prediction="zero_shot_label"), protocol)


def read_predictions(
    release: Release,
    files: Mapping[str, Path],
    runs: NamedRuns,
    config: str | None,
    class_order: ClassOrder = None,
    partial: bool = False,
) -> list[Predicted]:
    found = []
    for name, path in files.items():
        joined = join(release, path, config, class_order, partial)
        if joined.coverage < 1:
            logger.warning("%s covers %.1f%% of the rows that were due a prediction.", path, 100 * joined.coverage)
        found.append(_predicted(name, joined, None))
    for name, run in runs:
        joined = join(release, run.folder, run.config, None, partial=True)
        if joined.is_cwdg and len(joined.rows) < run.record.all_rows:
            raise DgsplitsError(f"{run.folder} was tested on other cells than those that {release.name} holds out.")
        found.append(_predicted(name, joined, run))
    return found


def _predicted(name: str, joined: Joined, run: Run | None) -> Predicted:
    protocol = "given" if joined.is_official else "cwdg" if joined.is_cwdg else None
    return Predicted(name, joined.config, joined.rows.select("id", "prediction"), protocol, run)


def correctness_of(view: SplitView, predictions: Sequence[Predicted]) -> pl.DataFrame:
    found: dict[tuple[str, str], list[pl.DataFrame]] = defaultdict(list)
    for predicted in predictions:
        found[predicted.method, predicted.config].append(predicted.rows)
    tables = {config: view.table(config) for config in {predicted.config for predicted in predictions}}
    records = [_record(tables[config], method, config, parts) for (method, config), parts in found.items()]
    return pl.concat(records, how="diagonal")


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


def _record(table: pl.DataFrame, method: str, config: str, parts: list[pl.DataFrame]) -> pl.DataFrame:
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
