"""Predictions from files, runs or whole sweeps, as each method's record on each image."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from dgsplits._utils.files import PathLike
from dgsplits._utils.local_paths import without_path
from dgsplits.analysis.split_view import SplitView
from dgsplits.analysis.unlike_rows import naming_rows, unlike_rows
from dgsplits.errors import DgsplitsError
from dgsplits.evaluation.class_order import ClassOrder
from dgsplits.evaluation.predictions import join
from dgsplits.evaluation.release_runs import runs_on
from dgsplits.evaluation.sides import naming_sources
from dgsplits.metrics.caveats import Caveat
from dgsplits.metrics.rows import HELD_OUT
from dgsplits.release.read import Release
from dgsplits.runs.fewer_sources import single_source
from dgsplits.runs.gather import Run, across_sources
from dgsplits.runs.places import Place, Places, as_list, holds_runs, missing_names, open_places
from dgsplits.runs.predictions import ROW_COLUMNS, Result, caveats_of
from dgsplits.runs.record import ZERO_SHOT, Protocol, Targets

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
class Collected:
    results: list[Result]
    missing: list[str]  # the planned or unfinished runs of their places

    def caveats(self) -> list[Caveat]:
        return [*caveats_of(self.results, missing=self.missing), *unlike_rows(self.results)]


def collect_results(
    view: SplitView,
    predictions: PredictionSets = (),
    config: str | None = None,
    class_order: ClassOrder = None,
    partial: bool = False,
    single_sources: bool = False,
) -> Collected:
    """With no predictions, the one method is the release's own zero-shot classifier.

    `single_sources` keeps the runs of that protocol, with all of a method's sources under one name.
    """
    release = view.release
    # Datasets can be pooled, but two assignments of one would count its images twice.
    can_pool = config is None and len(release.configs) == len(release.manifest.datasets)
    configs = release.configs if can_pool else [release.config_name(config)]
    if not predictions:
        return Collected([zero_shot_result(view, name) for name in configs], [])
    if isinstance(predictions, Mapping):
        named = {name: open_places(given) for name, given in predictions.items() if holds_runs(given)}
        places = [place for own in named.values() for place in own]
        runs = _runs_under_given_names(release, named, configs, single_sources)
        files = {name: Path(path).expanduser() for name, path in predictions.items() if name not in named}
    else:
        places, unnamed_files = places_and_files(predictions)
        # Places are read together, so that runs whose settings differ get different names.
        runs = [(run.row, run) for run in _runs_of(release, places, configs, single_sources)]
        files = name_files(unnamed_files, [name for name, _ in runs])
    if not files and not runs:
        if any(single_source(record) for place in places for record in place.records.values()) and not single_sources:
            raise DgsplitsError(
                "This analysis takes no single-source runs, and there are no others that it can use. "
                "`baselines table`, `compare`, `analyze calibration` and `analyze confusion` take them."
            )
        raise DgsplitsError(f"None of the runs was made on {release.name} ({', '.join(configs)}).")
    results = read_results(view, files, runs, config, class_order, partial)
    return Collected(naming_rows(results), missing_names(places))


def _runs_of(release: Release, places: Sequence[Place], configs: list[str], single_sources: bool) -> list[Run]:
    by_row = defaultdict(list)
    for run in across_sources(runs_on(release, places, single_sources=single_sources)):
        if run.config in configs:
            by_row[run.row, bool(single_source(run.record))].append(run)
    return [run for own in by_row.values() for run in naming_sources(own)]


def zero_shot_result(view: SplitView, config: str) -> Result:
    release = view.release
    if release.manifest.model is None:
        raise DgsplitsError(f"{release.name} has no scores to analyse. Make them with `dgsplits build`.")
    rows = view.table(config).filter(pl.col("split") != "train").with_columns(prediction="zero_shot_label")
    protocol: Protocol = "cwdg" if release.kind == "cwdg" else HELD_OUT
    domains = release.dataset(config).domains
    return Result(ZERO_SHOT, config, protocol, domains, lambda: rows.select(ROW_COLUMNS), seed=None)


def official_zero_shot_result(view: SplitView, config: str, targets: Targets) -> Result:
    """On the official test rows of `targets`, or on all of them."""
    rows = view.table(config).filter(source_split="test").with_columns(prediction="zero_shot_label")
    if targets:
        rows = rows.filter(pl.col("domain").is_in(targets))
    dataset = view.release.dataset(config)
    result = Result(ZERO_SHOT, config, "given", dataset.domains, lambda: rows.select(ROW_COLUMNS), seed=None)
    return replace(result, targets=targets, known=dataset.known)


def read_results(
    view: SplitView,
    files: Mapping[str, Path],
    runs: NamedRuns,
    config: str | None,
    class_order: ClassOrder = None,
    partial: bool = False,
) -> list[Result]:
    release = view.release
    found = [replace(join(release, path, config, class_order, partial), method=name) for name, path in files.items()]
    for name, run in runs:
        result = join(release, run, run.config, None, partial=True)
        if result.protocol == "cwdg" and len(result.read_rows()) < run.record.all_rows:
            raise DgsplitsError(f"{run.folder} was tested on other cells than those that {release.name} holds out.")
        found.append(replace(result, method=name))
    return [view.on_this_split(result) for result in found]


def results_by_method(results: Sequence[Result]) -> dict[str, list[Result]]:
    """Of one config. A method that ran under several protocols or sets of targets has an entry for each."""
    by_test: dict[tuple[str, str], list[Result]] = defaultdict(list)
    for result in results:
        by_test[result.method, "+".join(result.targets) or result.protocol].append(result)
    uses = Counter(method for method, _ in by_test)
    return {method if uses[method] == 1 else f"{method}, {test}": own for (method, test), own in by_test.items()}


def correctness_of(view: SplitView, results: Sequence[Result]) -> pl.DataFrame:
    """The release's columns with `method`, `config`, and `correct`: the share of seeds that got the image right."""
    found: dict[tuple[str, str], list[pl.DataFrame]] = defaultdict(list)
    for result in results:
        found[result.method, result.config].append(result.read_rows().select("id", "prediction"))
    records = [_record(view.table(config), method, config, parts) for (method, config), parts in found.items()]
    return pl.concat(records, how="diagonal")


def places_and_files(given: Places) -> tuple[list[Place], list[Path]]:
    """The places of runs, opened, and the tables of predictions."""
    places = [own for own in as_list(given) if holds_runs(own)]
    files = (Path(own).expanduser() for own in as_list(given) if own not in places)
    return open_places(places), list(dict.fromkeys(files))


def name_files(paths: Sequence[Path], run_names: Collection[str]) -> dict[str, Path]:
    """Each file's shortest name that nothing else has. Namesakes would pass for seeds of one method."""
    named: dict[str, Path] = {}
    for path in paths:
        taken = {ZERO_SHOT, *run_names, *named}
        taken |= {name for other in paths if other != path for name in _names_of(other)}
        last_resort = f"{without_path(str(path))} (file)"
        named[next((name for name in _names_of(path) if name not in taken), last_resort)] = path
    return named


def _names_of(path: Path) -> tuple[str, ...]:
    """They go into figures and pages, so none holds more than one folder."""
    return path.stem, path.name, Path(*path.parts[-2:]).as_posix()


def _runs_under_given_names(
    release: Release, places: Mapping[str, list[Place]], configs: list[str], single_sources: bool
) -> NamedRuns:
    named = []
    for name, own in places.items():
        runs = _runs_of(release, own, configs, single_sources)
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
    columns = [name for name in ("id", "domain", "label", "subset", "group", *SCORES) if name in table]
    return (
        table.select(columns)
        .join(shares, on="id", maintain_order="left")
        .with_columns(method=pl.lit(method), config=pl.lit(config))
    )
