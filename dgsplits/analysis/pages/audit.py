"""Measure label noise by score interval, as in section 4.1 of the IP/OOP paper, and act on the verdicts."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.ticker import MaxNLocator

from dgsplits._utils.figure_style import panels, styled
from dgsplits._utils.files import PathLike, json_digest
from dgsplits._utils.seeding import shuffled
from dgsplits.analysis.figures import axis_label
from dgsplits.analysis.finding import Finding
from dgsplits.analysis.pages.verdicts import read_verdicts
from dgsplits.analysis.pages.web import check_page_name, thumbnails, write_page
from dgsplits.building.revision import next_version
from dgsplits.errors import DgsplitsError
from dgsplits.evaluation.predictions import own_columns
from dgsplits.metrics.ipoop.estimates import wilson
from dgsplits.release.pixels.lookup import some_images
from dgsplits.release.read import Release, ReleaseLike, as_release
from dgsplits.splits.rule import SCORE

logger = logging.getLogger(__name__)
MAX_PAGE_IMAGES = 2000


def audit_page(
    release: ReleaseLike,
    out: PathLike,
    *,
    config: str | None = None,
    per_interval: int = 50,
    edges: Sequence[float] = (),
    seed: int = 0,
    images: PathLike | None = None,
) -> Path:
    """Write an offline page for marking the labels of a seeded sample from each score interval.

    Args:
        release: A release with scores.
        out: The page to write, whose name ends in `.html`.
        config: The config, if the release has several.
        per_interval: How many images to draw from each interval.
        edges: The intervals' edges, rising. By default, round steps over the scores.
        seed: The seed of the sample.
        images: Your copy of the images, for a release without pixels.

    Returns:
        The page's path. The page saves its verdicts as a file for `audit_rates` and `apply_audit`.

    Example:
        >>> dgsplits.analysis.audit_page("releases/pacs", "audit.html", per_interval=20)
    """
    opened = _with_scores(release)
    path = check_page_name(out)
    config = opened.config_name(config)
    table = _with_intervals(own_columns(opened.table(config)), edges)
    if not 1 <= per_interval * table["low"].n_unique() <= MAX_PAGE_IMAGES:
        raise DgsplitsError(f"A page holds 1 to {MAX_PAGE_IMAGES:,} images. Change --per-interval or --edges.")
    chosen = []
    for part in table.partition_by("low"):
        chosen += shuffled(part["id"], "audit", seed)[:per_interval]
    rows = pl.DataFrame({"id": shuffled(chosen, "audit-order", seed)}).join(table, on="id", maintain_order="left")
    pictures = thumbnails(some_images(opened, config, rows, images), side=400, quality=80)
    items = rows.select("id", "label", "low", "high", picture=pl.col("sha256").replace_strict(pictures)).to_dicts()
    data = {"config": config, "items": items, "key": json_digest(rows.select("id", "sha256", "label").rows())}
    return write_page("audit.html", path, config=config, data=data)


@styled
def audit_rates(
    release: ReleaseLike, verdicts: PathLike, *, config: str | None = None, edges: Sequence[float] = ()
) -> Finding:
    """Estimate the share of wrong labels in each score interval. Unsure verdicts are left out.

    Args:
        release: The release that was audited.
        verdicts: The audit page's file, or any table with `id` and `verdict` (right, wrong or unsure).
        config: The config, if neither the release nor the file settles it.
        edges: The intervals' edges, rising. By default, those of the page.

    Returns:
        A row for each interval, with its counts, its `rate` and Wilson's 95% interval.

    Example:
        >>> print(dgsplits.analysis.audit_rates("releases/pacs", "verdicts.jsonl"))
    """
    opened = _with_scores(release)
    config, given, drawn_by = read_verdicts(opened, Path(verdicts), config)
    scored = own_columns(opened.table(config))
    table = _with_intervals(scored, edges or drawn_by)
    verdict = pl.col("verdict")
    weight = pl.col("weight")
    is_judged = verdict.is_in(["right", "wrong"]).fill_null(False)
    # The page draws equally from unequal intervals, so a verdict stands for its share of its own interval's images.
    stratum = np.searchsorted(np.array(drawn_by, np.float32), table[SCORE].to_numpy(), "right")
    rates = (
        table.select("id", "low", "high", stratum=stratum)
        .join(given.select("id", "verdict"), on="id", how="left")
        .with_columns(weight=pl.when(is_judged).then((pl.len() / is_judged.sum()).over("low", "stratum")))
        .group_by("low", "high")
        .agg(
            images=pl.len(),
            judged=is_judged.sum(),
            unsure=(verdict == "unsure").sum(),
            wrong=(verdict == "wrong").sum(),
            rate=(weight.filter(verdict == "wrong").sum() / weight.sum()).fill_nan(None),
            effective_rows=weight.sum() ** 2 / (weight**2).sum(),
            unheard=(~pl.col("stratum").is_in(pl.col("stratum").filter(is_judged).implode())).sum(),
        )
        .sort("low")
    )
    low, high = wilson(rates["rate"].to_numpy(), rates["effective_rows"].to_numpy())
    bounds = {"interval_low": pl.Series(low).fill_nan(None), "interval_high": pl.Series(high).fill_nan(None)}
    rates = rates.drop("effective_rows").with_columns(**bounds)
    figure, (panel,) = panels()
    middle = (rates["low"] + rates["high"]) / 2
    panel.vlines(middle, 100 * rates["interval_low"].to_numpy(), 100 * rates["interval_high"].to_numpy())
    panel.plot(middle, 100 * rates["rate"].to_numpy(), "o")
    panel.set(xlabel=axis_label(SCORE), ylabel="wrong labels (%)", ylim=(-2, 102))
    notes = _rate_notes(rates, len(scored) - len(table))
    return Finding("audit", rates.drop("unheard"), figure, notes, ("rate", "interval_low", "interval_high"))


def _rate_notes(rates: pl.DataFrame, outside: int) -> list[str]:
    notes = ["low and high bound the scores. interval_low and interval_high bound the rate of wrong labels, at 95%."]
    if (rates["judged"] == 0).any():
        notes.append("An interval in which no image was marked right or wrong has no rate.")
    for row in rates.filter(pl.col("judged") > 0, pl.col("unheard") > 0).to_dicts():
        notes.append(
            f"The rate from {row['low']:g} to {row['high']:g} says nothing of {row['unheard']:,} of its images: "
            "nothing was marked right or wrong at their scores."
        )
    if outside:
        notes.append(f"{outside:,} image(s) have scores outside these intervals. --edges can take them in.")
    return notes


def apply_audit(
    release: ReleaseLike,
    verdicts: PathLike,
    out: PathLike,
    *,
    config: str | None = None,
    force: bool = False,
    version: str | None = None,
) -> Release:
    """Write the next version, in which `wrong` rows are mislabeled and `right` rows are not, whatever the filter.

    Args:
        release: The release that was audited.
        verdicts: As in `audit_rates`. An `unsure` verdict withdraws an earlier one.
        out: The folder to write.
        config: The config, if neither the release nor the file settles it.
        force: Accept verdicts that drop more than half of a dataset.
        version: `X.Y.Z`. By default, the next minor version.

    Returns:
        The new release.

    Example:
        >>> dgsplits.analysis.apply_audit("releases/pacs", "verdicts.jsonl", "releases/pacs-audited")
    """
    old = _with_scores(release)
    config, given, _ = read_verdicts(old, Path(verdicts), config)
    dataset = old.manifest.configs[config].dataset
    with next_version(old, out, version) as revision:
        table = revision.tables[dataset]
        if "verdict" not in table:
            table = table.with_columns(verdict=pl.lit(None, pl.String))
        withdrawn = pl.col("verdict").replace("unsure", None)
        table = table.update(given.select("id", withdrawn), on="id", include_nulls=True)
        counts = {name: int((table["verdict"] == name).sum()) for name in ("right", "wrong")}
        logger.info("%s now has these verdicts: %d right and %d wrong.", dataset, counts["right"], counts["wrong"])
        revision.tables[dataset] = table
        revision.manifest.methods[f"audit of {dataset}"] = counts
        return revision.write(old.manifest.thresholds, force=force)


def _with_scores(release: ReleaseLike) -> Release:
    opened = as_release(release)
    if opened.manifest.model is None:
        raise DgsplitsError(f"{opened.name} has no scores to audit by. Make it with `dgsplits build`.")
    return opened


def _with_intervals(table: pl.DataFrame, edges: Sequence[float]) -> pl.DataFrame:
    """The rows that lie within the edges, each with its interval's `low` and `high`."""
    scores = table[SCORE].to_numpy()
    if not edges:
        round_steps = MaxNLocator(6, steps=[1, 2, 2.5, 5, 10])
        edges = np.round(round_steps.tick_values(scores.min(), scores.max() + 1e-6), 8).tolist()
    if len(edges) < 2 or list(edges) != sorted(set(edges)):
        raise DgsplitsError("--edges must be two or more rising scores, as in 0,0.05,0.1.")
    bounds = np.array(edges, float)
    places = np.searchsorted(bounds.astype(np.float32), scores, "right") - 1
    inside = (places >= 0) & (places < len(edges) - 1)
    if not inside.any():
        raise DgsplitsError(
            f"No score lies within --edges. The scores run from {scores.min():.3f} to {scores.max():.3f}."
        )
    return table.filter(inside).with_columns(low=bounds[places[inside]], high=bounds[places[inside] + 1])
