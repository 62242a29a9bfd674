"""One self-contained HTML page about a release and its runs."""

import io
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike as OsPathLike
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from dgsplits._utils.files import PathLike
from dgsplits.analysis import curves, overview
from dgsplits.analysis.correctness import ZERO_SHOT, collect_correctness, runs_on
from dgsplits.analysis.finding import Finding, show, styled
from dgsplits.analysis.web import check_page_name, data_uri, thumbnails, write_page
from dgsplits.errors import DgsplitsError
from dgsplits.metrics.display import FROZEN_NOTE
from dgsplits.release.pixels import some_images
from dgsplits.release.read import Release, ReleaseLike, as_release
from dgsplits.release.summary import count_rows, cwdg_grid
from dgsplits.runs.gather import read_records
from dgsplits.runs.plans import missing_runs
from dgsplits.runs.tabulate import tabulate_runs
from dgsplits.splits.rule import SCORE, Rule

# These bound the page's size whatever the size of the release.
_BANDS, _PER_BAND, _DROPPED_SHOWN, _TABLE_CELLS, _SLIDER_STOPS, _THUMBNAIL = 5, 9, 54, 15_000, 100, 112


def report(
    release: ReleaseLike,
    out: PathLike,
    *,
    runs: PathLike | Sequence[PathLike] = (),
    config: str | None = None,
    images: PathLike | None = None,
    figures: PathLike | None = None,
) -> Path:
    """Write the page to `out`. `runs` are folders of runs, or tables of predictions; `figures` is as `Finding.save`."""
    opened, path = as_release(release), check_page_name(out)
    folders = [Path(folder) for folder in ([runs] if isinstance(runs, str | OsPathLike) else runs)]
    files, folders = [path for path in folders if path.is_file()], [path for path in folders if not path.is_file()]
    found = runs_on(opened, folders)
    if folders and not found:
        raise DgsplitsError(f"None of the runs was made on {opened.name}.")
    sections = []
    for name in [opened.config_name(config)] if config or files else opened.configs:
        section, findings = _section(opened, name, files + [run.folder for run in found if run.config == name], images)
        for finding in findings.values() if figures else []:
            replace(finding, name=f"{name}-{finding.name}").save(figures or "")
        sections.append(section | {"figures": {key: _png(finding) for key, finding in findings.items()}})
    # A run's own numbers hold only for the split that it was scored on.
    current = [run for run in found if run.record.data.split_digest == opened.manifest.configs[run.config].digest]
    tables = tabulate_runs(
        current, [str(run) for folder in folders for run in missing_runs(folder, read_records(folder))]
    )
    manifest = opened.manifest
    return write_page(
        "report.html",
        path,
        name=opened.name if opened.repository else opened.folder.name,
        manifest=manifest,
        rule=manifest.thresholds and manifest.thresholds.describe(),
        sections=sections,
        results=tables.grids(),
        missing=tables.missing,
        frozen_note=FROZEN_NOTE if any(run.record.frozen for run in found) else None,
        resplit_runs=len(found) - len(current),
    )


def _section(
    release: Release, name: str, runs: list[Path], images: PathLike | None
) -> tuple[dict[str, Any], dict[str, Finding]]:
    table, rule, assignment = (
        release.table(name),
        release.manifest.thresholds,
        release.manifest.configs[name].assignment,
    )
    findings = {"composition": overview.composition(table, "subset" if rule else "split")}
    section: dict[str, Any] = {
        "name": name,
        "rows": len(table),
        "grid": _capped(*cwdg_grid(table, assignment)) if assignment else None,
        "composition": _grid(findings["composition"].table),
        "scored": bool(rule),
    }
    if rule:
        answers = collect_correctness(release, runs, name)
        if runs and ZERO_SHOT not in answers["method"]:
            answers = pl.concat([collect_correctness(release, (), name), answers])
        findings |= {
            "histogram": overview.histograms(table, rule),
            "curves": curves.binned(answers),
            "auroc": curves.aurocs(answers),
        }
        if answers["subset"].is_in(["ip", "oop"]).any():
            findings["gap"] = curves.gaps(answers, rule.column, rule.split)
        section |= {
            "counts": _capped(*count_rows(table)),
            "auroc": _grid(findings["auroc"].table),
            "slider": _slider(table.filter(pl.col("split") != "train"), answers, rule),
        }
        section |= _galleries(release, name, table, rule, images)
    return section, findings


def _slider(table: pl.DataFrame, answers: pl.DataFrame, rule: Rule) -> dict[str, Any]:
    """Counts and accuracies at each stop, so that the page holds no row and repeats none of the metric's logic."""
    values = table[rule.column].to_numpy()
    current = np.float32(values.min() if rule.split is None else rule.split)
    stops = np.unique(np.append(np.linspace(values.min(), values.max(), _SLIDER_STOPS, dtype=np.float32), current))
    domains = (
        table.filter(pl.col("subset").is_in(["ip", "oop"])).sort("domain").partition_by("domain")[: _TABLE_CELLS // 100]
    )
    methods = curves.accuracies_at(answers, rule.column, stops).partition_by("method")
    covered = dict(answers.group_by("method").agg(pl.col("domain").n_unique()).rows())
    count = table["domain"].n_unique()

    def title(method: str) -> str:
        return method if covered[method] == count else f"{method}, on {covered[method]} of {count} domains"

    return {
        "column": rule.column,
        "stops": stops.astype(float).round(6).tolist(),
        "start": int(np.searchsorted(stops, current)),
        "domains": [
            {
                "name": part["domain"][0],
                "kept": len(part),
                "oop": np.searchsorted(part[rule.column].sort().to_numpy(), stops).tolist(),
            }
            for part in domains
        ],
        "methods": [
            {
                "name": title(part["method"][0]),
                "values": part.select(pl.col("ip_accuracy", "oop_accuracy", "gap").round(6)).rows(),
            }
            for part in methods
        ],
    }


def _galleries(release: Release, name: str, table: pl.DataFrame, rule: Rule, images: PathLike | None) -> dict[str, Any]:
    table = table.sort("sha256", "id")  # a fixed random order
    edges = np.histogram_bin_edges(table[SCORE].to_numpy().astype(float), _BANDS)
    places = np.digitize(table[SCORE].to_numpy(), edges[1:-1])
    bands = [table.filter(places == band) for band in range(_BANDS)]
    dropped = table.filter(pl.col("subset").is_in(["mislabeled", "ocr"]))
    shown = dropped.filter(
        pl.int_range(pl.len()).over("subset") < _DROPPED_SHOWN // max(1, dropped["subset"].n_unique())
    ).sort("subset", "id")
    has_pixels = release.manifest.images or images is not None
    wanted = pl.concat([shown, *(band.head(_PER_BAND) for band in bands)])
    pictures = thumbnails(some_images(release, name, wanted, images), _THUMBNAIL) if has_pixels else {}

    def tiles(rows: pl.DataFrame) -> list[dict[str, Any]]:
        return [
            row | {"picture": pictures.get(row["sha256"]), "reason": _reason(row, rule)}
            for row in rows.iter_rows(named=True)
        ]

    return {
        "has_pixels": has_pixels,
        "bands": [
            {"low": edges[i], "high": edges[i + 1], "rows": len(band), "tiles": tiles(band.head(_PER_BAND))}
            for i, band in enumerate(bands)
        ],
        "dropped": {"rows": len(dropped), "tiles": tiles(shown)},
    }


def _reason(row: dict[str, Any], rule: Rule) -> str:
    if row["subset"] == "mislabeled":
        if row.get("verdict") == "wrong":
            return "judged wrong in an audit"
        return f"looks like {row['suggested_label']}" if rule.filter == "verified" else f"score below {rule.low}"
    if row["subset"] == "ocr":
        return f"reads “{row['ocr_text'][:60]}”" if rule.filter == "verified" else f"score above {rule.high}"
    return ""


def _grid(table: pl.DataFrame) -> dict[str, Any]:
    return _capped(table.columns, [[show(cell) for cell in row] for row in table.rows()])


def _capped(header: list[str], rows: list[list[Any]]) -> dict[str, Any]:
    most = max(1, _TABLE_CELLS // len(header))
    return {"header": header, "rows": rows[:most], "left_out": max(0, len(rows) - most)}


@styled
def _png(finding: Finding) -> str:
    buffer = io.BytesIO()
    finding.figure.savefig(buffer, format="png", dpi=110)
    return data_uri(buffer.getvalue(), "png")
