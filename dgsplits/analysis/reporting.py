"""One self-contained HTML page about a release and its runs."""

import io
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from dgsplits._utils.files import PathLike
from dgsplits.analysis import curves, overview
from dgsplits.analysis.correctness import correctness_of, folders_and_files, name_files, zero_shot_correctness
from dgsplits.analysis.finding import Finding, as_text
from dgsplits.analysis.gallery import galleries
from dgsplits.analysis.gaps import IS_KEPT, MEASURES, SMALL_NOTE, accuracies_at, gaps
from dgsplits.analysis.slider import method_titles, slider
from dgsplits.analysis.split_view import SplitView
from dgsplits.analysis.web import check_page_name, data_uri, write_page
from dgsplits.errors import DgsplitsError
from dgsplits.evaluation.release_runs import ZERO_SHOT, runs_on
from dgsplits.metrics.display import FROZEN_NOTE
from dgsplits.release.manifest import config_digest
from dgsplits.release.read import ReleaseLike
from dgsplits.release.split_notes import split_notes
from dgsplits.release.summary import count_rows, cwdg_grid
from dgsplits.runs.folder import find_runs
from dgsplits.runs.gather import Run
from dgsplits.runs.plans import missing_runs
from dgsplits.runs.tabulate import tabulate_runs
from dgsplits.splits.thresholds import Thresholds

_TABLE_CELLS = 15_000  # bounds the page's size whatever the size of the release


def report(
    release: ReleaseLike,
    out: PathLike,
    *,
    runs: PathLike | Sequence[PathLike] = (),
    config: str | None = None,
    images: PathLike | None = None,
    figures: PathLike | None = None,
    thresholds: Thresholds = None,
) -> Path:
    """Write one HTML page, which opens offline, about a release and any results on it.

    Args:
        release: A release, its folder, or its name.
        out: The page to write, whose name ends in `.html`.
        runs: Runs, folders of runs, or tables of predictions.
        config: One config. By default, each has a section.
        images: Your copy of the images, for the galleries of a release without pixels.
        figures: A folder in which to save each figure and its table too.
        thresholds: Split the release again first, as `resplit` would.

    Returns:
        The page's path.

    Example:
        >>> dgsplits.analysis.report("releases/pacs", "report.html", runs="runs")
    """
    path = check_page_name(out)
    view = SplitView.of(release, thresholds)
    opened = view.release
    folders, files = folders_and_files(runs)
    found = runs_on(opened, folders)
    if folders and not found:
        raise DgsplitsError(f"None of the runs was made on {opened.name}.")
    named_files = name_files(files, [run.row for run in found])
    sections = []
    for name in [opened.config_name(config)] if config or files else opened.configs:
        answers = _answers(view, name, named_files, [run for run in found if run.config == name])
        findings = _findings(view, name, answers)
        if figures:
            for finding in findings.values():
                replace(finding, name=f"{name}-{finding.name}").save(figures)
        sections.append(_section(view, name, answers, findings, images))
    return write_page(
        "report.html",
        path,
        name=opened.name if opened.repository else opened.folder.name,
        manifest=opened.manifest,
        rule=view.rule and view.rule.describe(),
        has_other_rule=view.other_rule is not None,
        sections=sections,
        small_note=SMALL_NOTE,
        **_results(view, found, folders),
    )


def _answers(view: SplitView, config: str, files: dict[str, Path], runs: list[Run]) -> pl.DataFrame | None:
    parts = []
    if view.rule:
        parts.append(zero_shot_correctness(view, config))
        runs = [run for run in runs if run.row != ZERO_SHOT]  # the same classifier, perhaps on fewer domains
    if files or runs:
        parts.append(correctness_of(view, files, [(run.row, run) for run in runs], config))
    return pl.concat(parts) if parts else None


def _findings(view: SplitView, config: str, answers: pl.DataFrame | None) -> dict[str, Finding]:
    table = view.table(config)
    findings = {"composition": overview.composition(table, "subset" if "subset" in table else "split")}
    if view.rule and answers is not None:
        findings["histogram"] = overview.histograms(table, view.rule)
        findings["curves"] = curves.binned(answers)
        findings["auroc"] = curves.aurocs(answers)
        if not answers.filter(IS_KEPT).is_empty():
            findings["gap"] = gaps(view, view.rule, answers)
    return findings


def _section(
    view: SplitView, config: str, answers: pl.DataFrame | None, findings: dict[str, Finding], images: PathLike | None
) -> dict[str, Any]:
    table = view.table(config)
    info = view.release.manifest.configs[config]
    section: dict[str, Any] = {
        "name": config,
        "rows": len(table),
        "scored": view.rule is not None,
        "figures": {key: _png(finding) for key, finding in findings.items()},
        "composition": _capped(*as_text(findings["composition"].table)),
    }
    if info.assignment:
        section["grid"] = _capped(*cwdg_grid(table, info.assignment))
    if "subset" in table:
        manifest = view.release.manifest.model_copy(update={"thresholds": view.rule})
        section["check"] = split_notes(manifest, info.dataset, table)
        section["counts"] = _capped(*count_rows(table))
    if answers is None:
        return section
    if view.rule is None:
        return section | {"accuracies": _capped(*_fixed_accuracies(view, config, answers))}
    section["auroc"] = _capped(*as_text(findings["auroc"].table))
    section["curve_notes"] = findings["auroc"].notes[1:]
    section["slider"] = slider(view, view.rule, config, answers)
    return section | galleries(view.release, config, table, view.rule, images)


def _fixed_accuracies(view: SplitView, config: str, answers: pl.DataFrame) -> tuple[list[str], list[list[object]]]:
    """Each method's accuracies on a split that has no threshold to move."""
    if view.release.kind == "cwdg":
        table = answers.group_by("method", maintain_order=True).agg(pl.col("correct").mean().alias("pooled accuracy"))
    else:
        by_domain = answers.group_by("method", "domain", maintain_order=True).agg(pl.col("correct").mean())
        table = by_domain.group_by("method", maintain_order=True).agg(pl.col("correct").mean().alias("all_accuracy"))
    if "subset" in answers:
        kept = answers.filter(IS_KEPT).with_columns(first_oop=(pl.col("subset") == "ip").cast(pl.Int64))
        measured = accuracies_at(kept, stop_count=1).select("method", *MEASURES, "small")
        table = table.join(measured, on="method", how="left", maintain_order="left")
    titles = method_titles(answers, view.table(config).filter(pl.col("split") != "train"))
    numbers = [name for name in table.columns if name not in ("method", "small")]
    return as_text(table.with_columns(pl.col("method").replace_strict(titles)), numbers)


def _results(view: SplitView, runs: list[Run], folders: list[Path]) -> dict[str, Any]:
    """A run's own numbers hold only for the split that it was scored on."""
    digests = {config: config_digest(view.table(config)) for config in {run.config for run in runs}}
    current = [run for run in runs if run.record.data.split_digest == digests[run.config]]
    missing = [str(run) for folder in folders for run in missing_runs(folder, find_runs(folder))]
    tables = tabulate_runs(current, missing)
    return {
        "results": tables.grids(),
        "missing": tables.missing,
        "frozen_note": FROZEN_NOTE if any(run.record.frozen for run in runs) else None,
        "resplit_runs": len(runs) - len(current),
    }


def _capped(header: list[str], rows: list[list[Any]]) -> dict[str, Any]:
    most = max(1, _TABLE_CELLS // len(header))
    return {"header": header, "rows": rows[:most], "left_out": max(0, len(rows) - most)}


def _png(finding: Finding) -> str:
    buffer = io.BytesIO()
    finding.figure.savefig(buffer, format="png", dpi=110)
    return data_uri(buffer.getvalue(), "png")
