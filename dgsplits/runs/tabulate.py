"""From runs to the cells of a table: means over seeds, with their standard error."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from importlib.resources import files
from statistics import mean, stdev

import yaml

from dgsplits.errors import DgsplitsError, check_choice, examples
from dgsplits.release.read import Release
from dgsplits.runs.gather import Run
from dgsplits.runs.grids import MEAN, TITLES, Cell, WinningDraw
from dgsplits.runs.measurements import METRICS, Measurement, measure, stored_predictions
from dgsplits.runs.record import DataRecord
from dgsplits.runs.remarks import run_remarks
from dgsplits.runs.tables import Tables

logger = logging.getLogger(__name__)
BySeed = dict[int, Measurement]
ByDomain = dict[str | None, BySeed]  # None stands for a number pooled over the test rows
ByRow = dict[str, dict[str, ByDomain]]  # by row, then by config


def tabulate_runs(
    runs: list[Run],
    missing: list[str],
    by: str | None = None,
    paper: bool = False,
    metric: str = "accuracy",
    release: Release | None = None,
) -> Tables:
    check_choice("--metric", metric, METRICS)
    if by is None:
        by = "dataset" if len({run.config for run in runs if not run.record.is_pooled}) > 1 else "domain"
    check_choice("--by", by, ("domain", "dataset"))
    if release:
        _refuse_other_assignments(runs, release)
    published = {}
    if paper and metric == "accuracy":
        published = yaml.safe_load(files(__package__).joinpath("paper_figures.yaml").read_text())
    measured = _collect(runs, metric, release)
    cells: list[Cell] = []
    remarks = run_remarks(runs, release, metric)
    for name in TITLES:
        if name in measured:
            table = _Table(name, measured[name], runs, published.get(name, {}))
            cells += table.cells(by)
            remarks += table.coverage_remarks()
            remarks += table.class_remarks()
    if paper and not any(cell.paper for cell in cells):
        logger.warning("No paper's figure applies: they are accuracies, and means over all domains of a known dataset.")
    return Tables(cells, missing, metric, _winning_draws(runs), remarks)


def _collect(runs: list[Run], metric: str, release: Release | None) -> dict[str, ByRow]:
    """By table. One that would hold no number, such as OOP for a release without scores, is left out."""
    tables: dict[str, ByRow] = defaultdict(lambda: defaultdict(lambda: defaultdict(dict)))
    filled = set()
    for run in runs:
        for found in measure(run, metric, release):
            by_seed = tables[found.table][run.row][run.config].setdefault(found.domain, {})
            if run.seed in by_seed:
                raise DgsplitsError(
                    f"{run.folder} tests {found.domain}, as another run of {run.row} with that seed does."
                )
            by_seed[run.seed] = found
            if found.value is not None:
                filled.add(found.table)
    if runs and not filled:
        raise DgsplitsError(f"No run has a {metric}, which needs both IP and OOP rows.")
    return {name: tables[name] for name in filled}


class _Table:
    def __init__(self, name: str, rows: ByRow, runs: list[Run], published: dict[str, dict[str, float]]) -> None:
        self.name = name
        self.rows = rows
        self.published = published
        self.records = {run.row: run.record for run in runs}
        self.data = {run.config: run.record.data for run in runs}
        self.tested: dict[str, set[str | None]] = defaultdict(set)
        for by_config in rows.values():
            for config, by_domain in by_config.items():
                self.tested[config] |= set(by_domain)

    def cells(self, by: str) -> Iterator[Cell]:
        has_several = len(self.tested) > 1
        for row, by_config in self.rows.items():
            totals = []
            for config, tested in self.tested.items():
                by_domain = by_config.get(config, {})
                prefix = f"{config}/" if has_several else ""
                is_pooled = None in tested
                if by == "domain" or is_pooled:
                    for domain in sorted(filter(None, tested)):
                        column = prefix + _apart_from_mean(domain, "domain")
                        yield self._cell(row, column, "domain", by_domain.get(domain, {}))
                expected: list[str | None] = [None] if is_pooled else list(self.data[config].domains)
                totals.append(_mean_by_seed([by_domain.get(domain, {}) for domain in expected]))
                figure = self._figure(row, self.data[config])
                if by == "dataset" or is_pooled:
                    yield self._cell(row, _apart_from_mean(config, "dataset"), "dataset", totals[-1], figure)
                elif tested.issuperset(expected):
                    yield self._cell(row, prefix + MEAN, "dataset", totals[-1], figure)
            if has_several:
                yield self._cell(row, MEAN, "mean", _mean_by_seed(totals))

    def coverage_remarks(self) -> Iterator[str]:
        """IP and OOP means over different domains can show a gap of the wrong sign."""
        rows_by_places = defaultdict(list)
        for row, by_config in self.rows.items():
            if places := tuple(sorted(self._empty_places(by_config))):
                rows_by_places[places].append(row)
        for places, rows in rows_by_places.items():
            whose = "" if len(rows) == len(self.rows) else f" for {examples(rows)}"
            yield (
                f"{TITLES[self.name]} has no rows in {examples(places)}{whose}, so a mean of it covers only the rest. "
                "Compare it with another mean only where both have rows."
            )

    def class_remarks(self) -> Iterator[str]:
        by_domains = (by_domain for by_config in self.rows.values() for by_domain in by_config.values())
        by_seeds = (by_seed for by_domain in by_domains for by_seed in by_domain.values())
        absent = {name for by_seed in by_seeds for found in by_seed.values() for name in found.absent_classes}
        if absent:
            yield (
                f"{TITLES[self.name]} leaves out the class {examples(sorted(absent))} wherever it has no such rows, "
                "so it covers fewer classes than the test rows hold."
            )

    def _empty_places(self, by_config: dict[str, ByDomain]) -> Iterator[str]:
        has_several = len(self.tested) > 1
        for config, by_domain in by_config.items():
            for domain in (domain for domain, by_seed in by_domain.items() if _is_empty(by_seed)):
                if domain is None:
                    yield config
                else:
                    yield f"{config}/{domain}" if has_several else domain

    def _figure(self, row: str, data: DataRecord) -> float | None:
        is_other_assignment = self.name == "cwdg" and data.known == "pacs" and data.assignment != "paper-1"
        figure = self.published.get(self.records[row].method, {}).get(data.known or "")
        return None if figure is None or is_other_assignment else figure / 100

    def _cell(self, row: str, column: str, scope: str, by_seed: BySeed, figure: float | None = None) -> Cell:
        record = self.records[row]
        values = [found.value for _, found in sorted(by_seed.items()) if found.value is not None]
        return Cell(
            table=self.name,
            method=row,
            column=column,
            mean=mean(values) if values else None,
            standard_error=stdev(values) / len(values) ** 0.5 if len(values) > 1 else None,
            seeds=len(values),
            paper=figure,
            scope=scope,
            small=any(found.small for found in by_seed.values()),
            saw_target=record.saw_target,
        )


def _apart_from_mean(name: str, kind: str) -> str:
    return f"{name} ({kind})" if name.partition(f" ({kind})")[0] == MEAN else name


def _mean_by_seed(parts: list[BySeed]) -> BySeed:
    """For the seeds that every part has. A part with no rows in any seed is left out, as in the metric."""
    means = {}
    filled = [part for part in parts if not _is_empty(part)]
    for seed in set.intersection(*map(set, parts)):
        if any(part[seed].value is None for part in filled):
            continue  # its mean would be over other domains than those of the other seeds
        values = [value for part in parts if (value := part[seed].value) is not None]
        is_small = any(part[seed].small for part in parts)
        means[seed] = Measurement("", None, mean(values) if values else None, is_small)
    return means


def _is_empty(by_seed: BySeed) -> bool:
    """Whether it was tested, and had no such rows."""
    return bool(by_seed) and all(found.value is None for found in by_seed.values())


def _winning_draws(runs: list[Run]) -> list[WinningDraw]:
    winners = []
    for run in runs:
        settings = run.record.settings
        if run.draws > 1 or settings.draw:
            values = settings.model_dump()
            drawn = {key: values[key] for key in run.record.labels.nominal or {}} if settings.draw else {}
            target = "+".join(run.record.domains) if settings.target else None
            winners.append(WinningDraw(run.row, run.config, target, run.seed, settings.draw, drawn))
    return winners


def _refuse_other_assignments(runs: list[Run], release: Release) -> None:
    """Another split may change the subsets, but CWDG runs with other test cells answered another question."""
    first: dict[tuple[str, str], tuple[str, Run]] = {}
    for run in (run for run in runs if run.record.is_cwdg):
        for label, domain in stored_predictions(run, release).select("label", "domain").unique().rows():
            held_out, other = first.setdefault((run.config, label), (domain, run))
            if held_out != domain:
                raise DgsplitsError(
                    f"{other.folder} and {run.folder} hold out different domains for {label!r}, so they cannot share "
                    "a table."
                )
