"""Everything that the report shows of one config, apart from its rows and pictures."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from dgsplits.analysis import curves, overview
from dgsplits.analysis.control_study.probes import Probe
from dgsplits.analysis.control_study.study import ControlsFinding, beside_controls, has_gap
from dgsplits.analysis.correctness import correctness_of
from dgsplits.analysis.finding import Finding, with_caveats
from dgsplits.analysis.gaps import gaps
from dgsplits.analysis.moving_split import IS_KEPT
from dgsplits.analysis.pages.report.cells import grid
from dgsplits.analysis.pages.report.methods import MethodTables, method_tables, with_official_zero_shot
from dgsplits.analysis.pages.report.slider import slider
from dgsplits.analysis.split_view import SplitView
from dgsplits.metrics.caveats import Footnotes
from dgsplits.release.split_notes import SplitNotes, split_notes
from dgsplits.release.summary import CountTable, count_rows
from dgsplits.runs.predictions import Result, caveats_of


@dataclass
class Section:
    name: str
    sizes: dict[str, int]  # by subset, by `train` and `test`, and of `all`
    data: dict[str, Any]  # for the page's scripts
    findings: list[Finding]  # those that the page draws
    check: SplitNotes | None = None
    counts: CountTable | None = None
    count_notes: Sequence[str] = ()
    methods: MethodTables | None = None
    auroc_notes: Sequence[str] = ()
    has_gap: bool = False
    controls: ControlsFinding | None = None
    rule_text: str = ""


def make_section(
    view: SplitView, config: str, predictions: Sequence[Result], probes: Sequence[Probe], page_configs: int
) -> Section:
    table = view.table(config)
    rule = view.rule
    info = view.release.manifest.configs[config]
    answers = correctness_of(view, predictions) if predictions else None
    sizes = {"all": len(table)}
    if info.assignment:
        sizes |= info.counts
    data = {"grid": grid(table, view.release.classes(config), info.assignment, answers)}
    section = Section(config, sizes, data, findings=[])
    if "subset" in table:
        manifest = view.release.manifest.model_copy(update={"thresholds": rule})
        section.sizes |= dict(table["subset"].value_counts().rows())
        section.check = split_notes(manifest, info.dataset, table)
        section.counts = count_rows(table, rule, section.check.caveats)
        section.count_notes = Footnotes(caveat for caveat in section.check.caveats if caveat.is_marked).lines()
    if predictions:
        section.methods = method_tables(with_official_zero_shot(view, config, predictions))
    section.has_gap = has_gap(view, config)
    if section.has_gap and probes:
        section.controls = beside_controls(view, config, probes, predictions)
    if rule:
        section.rule_text = rule.describe([table])
    if rule and section.methods and answers is not None:
        by_score = curves.binned(answers)
        auroc = curves.aurocs(answers)
        section.findings = [by_score, auroc]
        section.auroc_notes = auroc.notes[1:]
        section.data["curves"] = _curves(by_score.table, auroc.table)
        section.data["slider"] = slider(view, rule, config, predictions, section.methods.tables, page_configs)
    return section


def paper_findings(view: SplitView, section: Section, predictions: Sequence[Result]) -> list[Finding]:
    """The section's figures as `--figures` saves them."""
    table = view.table(section.name)
    caveats = caveats_of(predictions)
    findings = [overview.composition(table, "subset" if "subset" in table else "split")]
    findings += [with_caveats(finding, caveats) for finding in section.findings]
    if view.rule:
        findings.append(overview.histograms(table, view.rule))
        answers = correctness_of(view, predictions)
        if not answers.filter(IS_KEPT).is_empty():
            findings.append(with_caveats(gaps(view, view.rule, predictions), caveats))
    return [*findings, section.controls] if section.controls else findings


def _curves(bins: pl.DataFrame, aurocs: pl.DataFrame) -> list[dict[str, Any]]:
    return [
        {"score": of_score["score"][0], "series": [_series(own, aurocs) for own in of_score.partition_by("method")]}
        for of_score in bins.partition_by("score")
    ]


def _series(bins: pl.DataFrame, aurocs: pl.DataFrame) -> dict[str, Any]:
    """One method against one score."""
    method = bins["method"][0]
    values = aurocs.filter(method=method, score=bins["score"][0]).select("auroc", "within_class").row(0)
    points = bins.select(
        "small",
        x=((pl.col("from") + pl.col("to")) / 2).round(5),
        y=(100 * pl.col("accuracy")).round(2),
        low=(100 * pl.col("interval_low")).round(2),
        high=(100 * pl.col("interval_high")).round(2),
    )
    texts = ["-" if value is None else f"{value:.3f}" for value in values]
    return {"name": method, "points": points.to_dicts(), "aurocs": texts}
