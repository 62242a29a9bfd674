"""From results to the numbers of a table: means over seeds, with their standard error and their caveats."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from importlib.resources import files
from math import hypot
from statistics import fmean

import yaml

from dgsplits.errors import DgsplitsError, check_choice
from dgsplits.metrics.caveats import Caveat, Kind, merged, of_mean
from dgsplits.metrics.ipoop.counts import METRIC_CHOICES, Score
from dgsplits.metrics.ipoop.means import SMALL_CELL, Mean, average, mean_of_means
from dgsplits.metrics.over_datasets import between_assignments
from dgsplits.runs.fewer_sources import single_source
from dgsplits.runs.predictions import Result, those_that_allow, totals_left_out
from dgsplits.runs.record import Targets
from dgsplits.runs.same_rows import TOTALS, WHOLE, RowSets, name_of_mean, refuse_unlike_seeds
from dgsplits.tables.grids import MEAN, TITLES, Statistic, WinningDraw
from dgsplits.tables.measurements import Measurement, Place, matched_gaps, measure, measure_classes
from dgsplits.tables.rendering import Tables
from dgsplits.tables.uneven_split import on_uneven_splits

logger = logging.getLogger(__name__)


@dataclass
class _Measured:
    """One method's scores on one config, for one table."""

    by_seed: dict[int | None, dict[Place, Score]] = field(default_factory=lambda: defaultdict(dict))
    caveats: dict[tuple[int | None, Place], list[Caveat]] = field(default_factory=dict)
    test_rows: dict[tuple[int | None, Place], str] = field(default_factory=dict)

    def mean(self, places: Sequence[Place]) -> tuple[Mean, list[Caveat]]:
        mean = average(self.by_seed, places)
        of_runs = [caveat for seed in mean.by_seed for place in places for caveat in self.caveats[seed, place]]
        return mean, of_runs


ByRow = dict[str, dict[str, _Measured]]  # by method, then by config
Totals = dict[str, tuple[Mean, list[Caveat]]]  # a method's mean on each config
ByResult = Sequence[tuple[Result, list[Measurement]]]
Published = dict[str, dict[str, dict[str, float]]]  # by table, method and dataset


def tabulate(
    results: Sequence[Result],
    missing: Sequence[str] = (),
    by: str | None = None,
    paper: bool = False,
    metric: str = "accuracy",
    checks_split: bool = False,
) -> Tables:
    """It has no numbers if no result has the metric, as when a gap is asked of rows that are all IP.

    `checks_split` adds the matched gap where IP and OOP hold different classes.
    """
    check_choice("--metric", metric, METRIC_CHOICES)
    if by is None:
        by = "dataset" if len({result.config for result in results if not result.is_pooled}) > 1 else "domain"
    check_choice("--by", by, ("domain", "dataset", "class"))
    published = {}
    if paper and metric == "accuracy":
        published = yaml.safe_load(files(__package__).joinpath("paper_figures.yaml").read_text())
    refuse_unlike_seeds(results)
    results, left_out = those_that_allow(metric, results)
    if by == "class":
        return _by_class(results, missing, metric)
    by_result = [(result, list(measure(result, metric))) for result in results]
    if checks_split and metric in ("accuracy", "gap"):
        uneven = set(map(id, on_uneven_splits(results)))
        for result, own in by_result:
            own += matched_gaps(result) if id(result) in uneven else ()
    row_sets = RowSets(results)
    statistics = _statistics(by_result, by, row_sets, published)
    if metric == "ece":
        of_calibrated = _statistics([(result, _as_if_calibrated(own)) for result, own in by_result], by, row_sets, {})
        statistics = [
            replace(own, if_calibrated=twin.mean) for own, twin in zip(statistics, of_calibrated, strict=True)
        ]
    if paper and not any(statistic.paper for statistic in statistics):
        logger.warning("No paper's figure applies: they are accuracies, and means over all domains of a known dataset.")
    methods = {statistic.method for statistic in statistics}
    winners = _winning_draws([result for result in results if result.method in methods])
    in_tables = [(result, {found.table for found in own}) for result, own in by_result]
    return Tables(statistics, list(missing), metric, winners, untested=left_out, results=in_tables)


def _statistics(by_result: ByResult, by: str, row_sets: RowSets, published: Published) -> list[Statistic]:
    results = [result for result, _ in by_result]
    measured = _collect(by_result, row_sets)
    samples = {found.table: found for _, own in by_result for found in own}
    tables = (_Table(samples[name], measured[name], results, published) for name in TITLES if name in measured)
    return _marking_other_rows([statistic for table in tables for statistic in table.statistics(by)])


def _as_if_calibrated(measurements: list[Measurement]) -> list[Measurement]:
    return [replace(found, score=found.score._replace(value=found.if_calibrated)) for found in measurements]


def _by_class(results: Sequence[Result], missing: Sequence[str], metric: str) -> Tables:
    """A class's column is its mean over the domains or, where the runs lack one of those, each domain's number."""
    if metric not in ("accuracy", "gap"):
        raise DgsplitsError(f"--by class gives only accuracy or gap. For {metric}, use --by domain or --by dataset.")
    measured = [(result, measure_classes(result, metric)) for result in results]
    row_sets = RowSets(results)
    has_several = len({result.config for result in results}) > 1
    cells = []
    for config, label in dict.fromkeys((result.config, label) for result, own in measured for label in own):
        by_result = [(result, own.get(label, [])) for result, own in measured if result.config == config]
        statistics = _statistics(by_result, "domain", row_sets, {})
        with_means = {own.table for own in statistics if own.scope == "dataset"}
        for own in (own for own in statistics if own.scope == "dataset" or own.table not in with_means):
            place = [] if own.scope == "dataset" and not own.targets else [own.column]
            column = "/".join([*([config] if has_several else []), *place, label])
            cells.append(replace(own, column=column, scope="class", label=label))
    cells.sort(key=lambda cell: list(TITLES).index(cell.table))
    in_tables = [(result, {found.table for own in by_class.values() for found in own}) for result, by_class in measured]
    totals = totals_left_out(results)
    return Tables(cells, list(missing), metric, untested=[totals] if totals.names else [], results=in_tables)


def _marking_other_rows(statistics: Sequence[Statistic]) -> list[Statistic]:
    columns = defaultdict(list)
    for statistic in (own for own in statistics if own.is_rival):
        columns[statistic.table, statistic.column].append(statistic)
    usual = {place: _usual_rows(column) for place, column in columns.items()}
    return [
        replace(own, reasons=(*own.reasons, Caveat(Kind.OTHER_ROWS, is_marked=True)))
        if own.is_rival and own.test_rows != usual[own.table, own.column]
        else own
        for own in statistics
    ]


def _usual_rows(column: Sequence[Statistic]) -> str:
    """All the test rows if a run has them, or else those of the most methods, where known rows come first."""
    if any(own.test_rows == WHOLE and own.seeds for own in column):
        return WHOLE
    counts = Counter(own.test_rows for own in column)
    return max(counts, key=lambda name: (name != TOTALS, counts[name]))


def _collect(by_result: ByResult, row_sets: RowSets) -> dict[str, ByRow]:
    """By table. One that would hold no number, such as OOP for a release without scores, is left out."""
    tables: dict[str, ByRow] = defaultdict(lambda: defaultdict(lambda: defaultdict(_Measured)))
    filled = set()
    for result, measurements in by_result:
        for found in measurements:
            own = tables[found.table][result.method][result.config]
            if found.place in own.by_seed[result.seed]:
                whose = result.run.folder if result.run else "A table"
                tested = _name_of(found.place) or f"the test rows of {result.config}"
                raise DgsplitsError(f"{whose} tests {tested}, as another run of {result.method} with that seed does.")
            own.by_seed[result.seed][found.place] = found.score
            domain = found.place if isinstance(found.place, str) else None
            own.test_rows[result.seed, found.place] = row_sets.name(result, domain, found.part)
            absent = [Caveat(Kind.CLASSES_LEFT_OUT, names=found.absent_classes, is_marked=True)]
            own.caveats[result.seed, found.place] = [*result.caveats, *(absent if found.absent_classes else [])]
            if found.score.value is not None:
                filled.add(found.table)
    return {name: tables[name] for name in filled}


class _Table:
    def __init__(self, sample: Measurement, rows: ByRow, results: Sequence[Result], published: Published) -> None:
        """`sample` is any of its measurements, which share their protocol, part and metric."""
        self.sample = sample
        self.rows = rows
        self.published = published.get(sample.table, {})
        self.results = {(result.method, result.config): result for result in results}
        self.saw_target = {result.method for result in results if result.saw_target}
        self.domains = {result.config: result.domains for result in results}
        self.datasets = {own.config: own.dataset for own in results}
        self.repeats = _repeated_assignments(results) if sample.protocol == "cwdg" else set()
        self.tested: dict[str, set[Place]] = defaultdict(set)
        for by_config in rows.values():
            for config, own in by_config.items():
                self.tested[config].update(*own.by_seed.values())

    def statistics(self, by: str) -> Iterator[Statistic]:
        has_several = len(self.tested) > 1
        for row, by_config in self.rows.items():
            totals = {}
            for config, tested in self.tested.items():
                own = by_config.get(config, _Measured())
                prefix = f"{config}/" if has_several else ""
                is_pooled = () in tested
                domains = sorted(place for place in tested if isinstance(place, str))
                yield from self._of_targets(row, config, own, prefix, is_beside_domains=bool(domains))
                if not (is_pooled or domains):
                    continue
                if by == "domain" or is_pooled:
                    for domain in domains:
                        column = prefix + _apart_from_mean(domain, "domain")
                        mean, caveats = own.mean([domain])
                        caveats += self._few_rows(own, mean, prefix)
                        yield self._statistic(row, column, "domain", mean, caveats, (config,), domain)
                expected: list[Place] = [()] if is_pooled else list(self.domains[config])
                mean, caveats = own.mean(expected)
                caveats += of_mean(mean, [f"{prefix}{place}" for place in mean.empty_places])
                caveats += self._few_rows(own, mean, prefix)
                totals[config] = (mean, caveats)
                if by == "dataset" or is_pooled:
                    yield self._statistic(row, _apart_from_mean(config, "dataset"), "dataset", mean, caveats, (config,))
                elif tested.issuperset(expected):
                    yield self._statistic(row, prefix + MEAN, "dataset", mean, caveats, (config,))
            if has_several and len(totals) == len(self.tested):
                yield from self._over_configs(row, totals)

    def _few_rows(self, own: _Measured, mean: Mean, prefix: str) -> list[Caveat]:
        """Names the domains that make a mean small, each with its count."""
        part = {"ip": " IP", "oop": " OOP", "all": ""}.get(self.sample.part)
        if part is None or not mean.is_small:
            return []
        domains = [place for place in mean.places if isinstance(place, str)]
        counts = {domain: min(own.by_seed[seed][domain].rows for seed in mean.by_seed) for domain in domains}
        names = [f"{prefix}{domain} ({rows}{part} rows)" for domain, rows in counts.items() if 0 < rows < SMALL_CELL]
        return [Caveat(Kind.FEW_ROWS, names=tuple(names), is_marked=True)]

    def _of_targets(
        self, row: str, config: str, own: _Measured, prefix: str, is_beside_domains: bool
    ) -> Iterator[Statistic]:
        """A column for each set of targets, as NICO++ has, and their mean if they hold out each domain once."""
        sets: list[Targets] = sorted(place for place in self.tested[config] if isinstance(place, tuple) and place)
        suffix = " (official test rows)" if is_beside_domains else ""
        for targets in sets:
            column = prefix + _apart_from_mean(_name_of(targets), "domain") + suffix
            yield replace(self._statistic(row, column, "domain", *own.mean([targets]), (config,)), targets=(targets,))
        if sorted(domain for targets in sets for domain in targets) == sorted(self.domains[config]):
            mean, caveats = own.mean(sets)
            caveats += of_mean(mean, [prefix + _name_of(place) for place in mean.empty_places])
            over_sets = self._statistic(row, prefix + MEAN + suffix, "dataset", mean, caveats, (config,))
            yield replace(over_sets, targets=tuple(sets))

    def _over_configs(self, row: str, totals: Totals) -> Iterator[Statistic]:
        """A dataset's CWDG assignments are a sample of all that it could have, so they add to the error."""
        by_dataset: dict[str, Totals] = defaultdict(dict)
        for config, total in ((config, total) for config, total in totals.items() if config not in self.repeats):
            by_dataset[self.datasets[config] if self.sample.protocol == "cwdg" else config][config] = total
        for dataset, own in by_dataset.items():
            if len(own) > 1:
                yield self._over(
                    row, MEAN if len(by_dataset) == 1 else f"{dataset}, {len(own)} assignments", {dataset: own}
                )
        if len(by_dataset) > 1:
            yield self._over(row, MEAN, by_dataset)

    def _over(self, row: str, column: str, datasets: dict[str, Totals]) -> Statistic:
        """A dataset counts once, however many assignments it has."""
        configs = tuple(config for own in datasets.values() for config in own)
        mean, caveats = _mean_over({name: _mean_over(own) for name, own in datasets.items()})
        statistic = self._statistic(row, column, "mean", mean, caveats, configs)
        if len(configs) == len(datasets):
            return statistic
        return replace(statistic, standard_error=_error_over_assignments(mean, datasets), pools_assignments=True)

    def _figure(self, row: str, config: str) -> float | None:
        result = self.results.get((row, config))
        if result is None or result.run is None:
            return None
        data = result.run.record.data
        is_other_assignment = self.sample.protocol == "cwdg" and data.known == "pacs" and data.assignment != "paper-1"
        figure = self.published.get(result.run.record.method, {}).get(data.known or "")
        return None if figure is None or is_other_assignment else figure / 100

    def _test_rows(self, row: str, configs: tuple[str, ...], mean: Mean) -> str:
        """A mean over several configs rests on all their places."""
        places = {*mean.places, *mean.empty_places}
        return name_of_mean(
            name
            for config in configs
            for (seed, place), name in self.rows[row].get(config, _Measured()).test_rows.items()
            if seed in mean.by_seed and (len(configs) > 1 or place in places)
        )

    def _statistic(
        self,
        row: str,
        column: str,
        scope: str,
        mean: Mean,
        caveats: list[Caveat],
        configs: tuple[str, ...],
        domain: str | None = None,
    ) -> Statistic:
        if scope == "domain":
            caveats += of_mean(mean)
        return Statistic(
            table=self.sample.table,
            protocol=self.sample.protocol,
            part=self.sample.part,
            metric=self.sample.metric,
            method=row,
            column=column,
            mean=mean.value,
            standard_error=mean.standard_error,
            seeds=0 if None in mean.by_seed else len(mean.values),
            paper=self._figure(row, configs[0]) if scope == "dataset" else None,
            scope=scope,
            small=mean.is_small,
            saw_target=row in self.saw_target,
            configs=configs,
            domain=domain,
            domains_left_out=len(mean.empty_places) if scope == "dataset" else 0,
            test_rows=self._test_rows(row, configs, mean),
            reasons=tuple(merged(caveats)) if mean.values else (),
        )


def _repeated_assignments(results: Sequence[Result]) -> set[str]:
    """Two seeds may draw the same one, which would then count as further evidence."""
    digests = {own.config: own.run.record.data.split_digest for own in results if own.run and own.protocol == "cwdg"}
    first: dict[str, str] = {}
    return {config for config, digest in digests.items() if first.setdefault(digest, config) != config}


def _mean_over(totals: Totals) -> tuple[Mean, list[Caveat]]:
    mean = mean_of_means({config: own for config, (own, _) in totals.items()})
    return mean, [*(caveat for _, own in totals.values() for caveat in own), *of_mean(mean, mean.empty_places)]


def _error_over_assignments(mean: Mean, datasets: dict[str, Totals]) -> float | None:
    """Each assignment's mean is one repeat. A seed's luck may hold on all of them, so its error is added whole."""
    if mean.value is None:
        return None

    def over_counted_seeds(own: Mean) -> float:
        return fmean(own.by_seed[seed].value or 0 for seed in mean.by_seed)

    counted = (datasets[name].values() for name in mean.places)
    means = [[over_counted_seeds(own) for own, _ in totals if own.value is not None] for totals in counted]
    if all(len(own) < 2 for own in means):
        return mean.standard_error
    return hypot(between_assignments(means).variance ** 0.5, mean.standard_error or 0)


def _name_of(place: Place) -> str:
    return place if isinstance(place, str) else "+".join(place)


def _apart_from_mean(name: str, kind: str) -> str:
    return f"{name} ({kind})" if name.partition(f" ({kind})")[0] == MEAN else name


def _winning_draws(results: Sequence[Result]) -> list[WinningDraw]:
    winners = []
    for row, run in ((result.method, result.run) for result in results if result.run):
        settings = run.record.settings
        if run.search:
            values = settings.model_dump()
            drawn = {key: values[key] for key in run.record.labels.nominal or {}} if settings.draw else {}
            target = "+".join(run.record.domains) if settings.target else None
            if source := single_source(run.record):
                target = f"from {source}"
            level = {own.settings.draw for own in run.rivals if own.selection_score == run.record.selection_score}
            ties = tuple(sorted(level - {settings.draw}))
            winners.append(WinningDraw(row, run.config, target, run.seed, settings.draw, drawn, ties))
    return winners
