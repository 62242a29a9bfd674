"""A result: one set of predictions on a release's rows, with what is known of how they were made."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from weakref import WeakKeyDictionary

import polars as pl

from dgsplits._utils.files import bytes_digest
from dgsplits.errors import DgsplitsError
from dgsplits.metrics.caveats import Caveat, Kind, across_runs, merged
from dgsplits.metrics.ipoop.confidence import COLUMN_OF
from dgsplits.metrics.probabilities import has_infinite_nll, whole_probabilities
from dgsplits.metrics.rows import is_pooled
from dgsplits.release.read import Release
from dgsplits.runs.folder import NO_PREDICTIONS
from dgsplits.runs.gather import Run
from dgsplits.runs.migrate import is_format_1, settings_in_effect
from dgsplits.runs.record import ZERO_SHOT, Protocol, Targets
from dgsplits.runs.versions import are_of_one_version

ROW_COLUMNS = "^(id|domain|label|subset|group|prediction|confidence|label_probability)$"
# Most runs share their test rows, so a release is joined to each list of them once.
_split_columns: WeakKeyDictionary[Release, dict[tuple[str, ...], pl.DataFrame]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Result:
    """Of a run, of a user's table, or of the release's own classifier."""

    method: str
    config: str
    protocol: Protocol
    domains: Sequence[str]  # all of the dataset's
    read_rows: Callable[[], pl.DataFrame]  # which have the ROW_COLUMNS
    seed: int | None = 0  # None for the release's own classifier
    run: Run | None = None
    is_as_recorded: bool = False  # whether it is on the run's own split, so that the run's recorded counts hold
    coverage: float = 1.0  # the share of the rows that were due a prediction
    caveats: Sequence[Caveat] = ()
    targets: Targets = ()  # where it is on the official test rows of only those domains
    known: str | None = None  # the known dataset that it is on

    @property
    def dataset(self) -> str:
        """Of which its config may be one CWDG assignment among several."""
        return self.run.record.data.dataset if self.run else self.config

    @property
    def is_pooled(self) -> bool:
        return is_pooled(self.protocol)

    @property
    def is_trained(self) -> bool:
        """Whether another seed could give other predictions."""
        return self.seed is not None and (self.run is None or self.run.record.method != ZERO_SHOT)

    @property
    def has_predictions(self) -> bool:
        """Imported totals have none, so their `read_rows` raises."""
        return self.run is None or self.run.record.has_predictions

    def allows(self, metric: str) -> bool:
        """False if the metric is of probabilities that it did not keep."""
        return metric not in COLUMN_OF or (
            self.has_predictions and COLUMN_OF[metric] in whole_probabilities(self.read_rows())
        )

    @property
    def saw_target(self) -> bool:
        return self.run is not None and self.run.record.saw_target


def result_of(run: Run, release: Release | None = None) -> Result:
    """With a `release`, its subsets and groups take the place of those that the run was scored on."""
    record = run.record
    return Result(
        method=run.row,
        config=run.config,
        protocol=record.settings.protocol,
        domains=record.data.domains,
        read_rows=partial(_stored_rows, run, release),
        seed=run.seed,
        run=run,
        is_as_recorded=release is None,
        caveats=merged([*record.own_caveats(), *run.unrecorded_caveats]),
        targets=record.pooled_targets,
        known=record.data.known,
    )


def rows_by_seed(results: Sequence[Result]) -> pl.DataFrame:
    """The rows of one method's results, each with its `seed`."""
    return pl.concat(
        (result.read_rows().with_columns(seed=pl.lit(result.seed or 0, pl.Int64)) for result in results),
        how="diagonal_relaxed",
    )


def caveats_of(results: Sequence[Result], metric: str = "accuracy", missing: Sequence[str] = ()) -> list[Caveat]:
    """Those that any output of these results must carry, whichever numbers it shows."""
    usable = [result for result in results if result.has_predictions or metric == "accuracy"]
    if results and not usable:
        raise DgsplitsError(f"No run has a {metric}, since there are only {NO_PREDICTIONS}")
    if len(usable) < len(results):
        return merged([*caveats_of(usable, metric, missing), totals_left_out(results)])
    own = across_runs([(result.method, result.caveats) for result in results])
    together = list(_side_by_side_caveats(results, metric))
    if missing := list(dict.fromkeys(missing)):
        together.append(Caveat(Kind.MISSING_RUNS, len(missing), tuple(missing)))
    return merged([*own, *together])


def totals_left_out(results: Sequence[Result]) -> Caveat:
    names = dict.fromkeys(result.method for result in results if not result.has_predictions)
    return Caveat(Kind.TOTALS_LEFT_OUT, names=tuple(names))


def those_that_allow(metric: str, results: Sequence[Result]) -> tuple[list[Result], list[Caveat]]:
    """With the caveat that names the others. Imported totals stay, since they have a caveat of their own."""
    kept: list[Result] = []
    lacking: list[Result] = []
    infinite = _with_infinite_nll(results) if metric == "nll" else ()
    for result in (result for result in results if result.method not in infinite):
        (kept if not result.has_predictions or result.allows(metric) else lacking).append(result)
    names = tuple(dict.fromkeys(result.method for result in lacking))
    left_out = {Kind.NO_PROBABILITIES: names, Kind.INFINITE_NLL: infinite}
    return kept, [Caveat(kind, names=own) for kind, own in left_out.items() if own]


def _with_infinite_nll(results: Sequence[Result]) -> tuple[str, ...]:
    """Whole methods, since a mean without the worst runs would flatter them."""
    found = (result.method for result in results if result.has_predictions and has_infinite_nll(result.read_rows()))
    return tuple(dict.fromkeys(found))


def _side_by_side_caveats(results: Sequence[Result], metric: str) -> Iterator[Caveat]:
    trained = [(result.method, result.run) for result in results if result.run and result.is_trained]
    seen = [(method, run) for method, run in trained if run.record.selection != "unknown"]
    if len({run.search for _, run in seen}) > 1:
        searched_first = sorted(seen, key=lambda pair: pair[1].search is None)
        names = (f"{run.record.method}: {run.search or 'no search'}" for _, run in searched_first)
        yield Caveat(Kind.UNEQUAL_SEARCH, names=tuple(dict.fromkeys(names)))
    selected_by = {settings_in_effect(run.record)["selection_metric"] for _, run in trained}
    if others := sorted(selected_by - {"accuracy", metric}):
        yield Caveat(Kind.OTHER_SELECTION_METRIC, names=tuple(others))
    ours = [result.run.record for result in results if result.run and not result.run.record.imported]
    if not are_of_one_version(ours):
        yield Caveat(Kind.MIXED_VERSIONS)


def _stored_rows(run: Run, release: Release | None) -> pl.DataFrame:
    rows = run.predictions().select(ROW_COLUMNS)
    if release is None:
        if is_format_1(run.record):
            raise DgsplitsError(f"{run.folder} is of format 1, which stores no subsets. Name its split with --release.")
        return rows
    datasets = release.manifest.datasets.items()
    config = next((name for name, dataset in datasets if dataset.rows_digest == run.record.data.rows_digest), None)
    if config is None:
        raise DgsplitsError(f"{run.folder} ran on other images or labels than those of {release.name}.")
    known = _split_columns.setdefault(release, {})
    key = (config, run.record.settings.protocol, bytes_digest(rows["id"].hash().to_numpy().tobytes()))
    if key not in known:
        table = release.table(config)
        _refuse_other_test_rows(run, rows, release, config)
        if "subset" not in table:
            raise DgsplitsError(f"{release.name} has no IP and OOP rows to score the runs on.")
        of_split = table.select("^(id|subset|group)$")
        known[key] = rows.select("id").with_row_index().join(of_split, on="id", maintain_order="left").drop("id")
    places, *columns = known[key]
    own = rows.drop("subset", "group", strict=False)
    return (own if len(places) == len(own) else own[places]).hstack(columns)


def _refuse_other_test_rows(run: Run, rows: pl.DataFrame, release: Release, dataset: str) -> None:
    """Stored predictions can take another release's subsets, but not its choice of test rows."""
    table = release.table(dataset)
    if run.record.is_cwdg and release.kind == "cwdg":
        configs = [name for name, config in release.manifest.configs.items() if config.dataset == dataset]
        choices = [release.table(name).filter(split="test") for name in configs]
    elif run.record.settings.protocol == "given" and "source_split" in table:
        choices = [table.filter(source_split="test")]
    else:
        return
    if not any(rows.join(tested, on="id", how="anti").is_empty() for tested in choices):
        raise DgsplitsError(
            f"{run.folder} was tested on other rows than the test rows of {release.name}. That takes a new training."
        )
