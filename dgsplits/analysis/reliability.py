"""Whether a model knows when it is wrong: reliability diagrams for IP and OOP, with the metrics of probabilities."""

from collections.abc import Iterator
from textwrap import fill
from typing import Any

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from dgsplits._utils.figure_style import panels, short_names, styled
from dgsplits.analysis.correctness import Collected, PredictionSets, collect_results, results_by_method
from dgsplits.analysis.figures import axis_label, plot_curve
from dgsplits.analysis.finding import Finding, with_caveats
from dgsplits.analysis.split_view import SplitView
from dgsplits.errors import DgsplitsError
from dgsplits.evaluation.class_order import ClassOrder
from dgsplits.metrics.caveats import Caveat, Kind, of_estimate
from dgsplits.metrics.ipoop.answers import Answers
from dgsplits.metrics.ipoop.confidence import BINS, IF_CALIBRATED, bin_of
from dgsplits.metrics.ipoop.counts import PARTS
from dgsplits.metrics.ipoop.estimates import Estimate, estimate
from dgsplits.metrics.ipoop.means import SMALL_CELL
from dgsplits.metrics.rows import SINGLE_SOURCE, answers_of, what_it_needs
from dgsplits.release.read import ReleaseLike
from dgsplits.runs.predictions import Result, rows_by_seed, those_that_allow
from dgsplits.runs.source_pairs import on_pairs
from dgsplits.splits.thresholds import Thresholds

_ACROSS = 4
_TITLE_WIDTH = 28
_NOTES = [
    f"The ECE has {BINS} equal bins, and low and high are its 95% interval. Few rows raise it, so if_calibrated is "
    "what a calibrated model would get on as many.",
    "With domains held out, each number is a mean over them. The NLL is in nats, and older runs lack it.",
    "An image's true class helps to decide its part, so even a model that is calibrated on all rows can be too sure "
    "on OOP and too unsure on IP.",
]


def calibration(
    release: ReleaseLike,
    predictions: PredictionSets,
    *,
    config: str | None = None,
    class_order: ClassOrder = None,
    partial: bool = False,
    thresholds: Thresholds = None,
) -> Finding:
    """Set each method's confidence against its accuracy, on IP and OOP rows.

    Args:
        release: A release, its folder, or its name.
        predictions: Runs, packs or tables that have probabilities, or a mapping from names to these.
        config: The config, if the release has several.
        class_order: For tables whose predictions are indices, as in `evaluate`.
        partial: Allow tables that lack some rows.
        thresholds: Split the release again first, as `resplit` would.

    Returns:
        Each method's `ece`, `nll` and `aurc` on each part, and its reliability diagram.

    Example:
        >>> dgsplits.analysis.calibration("releases/pacs", "runs").save("figures")
    """
    view = SplitView.of(release, thresholds)
    collected = collect_results(
        view, predictions, view.release.config_name(config), class_order, partial, single_sources=True
    )
    results, caveats = those_that_allow("ece", collected.results)
    if not results:
        raise DgsplitsError(f"Calibration needs {what_it_needs('ece')}.")
    by_method = {name: _answers(own) for name, own in results_by_method(results).items()}
    rows = []
    for method, answers in by_method.items():
        for part, ece in _estimates(answers):
            rows.append({"method": method, "part": part} | _numbers(answers, part, ece))
            caveats += (_unmarked(caveat) for caveat in of_estimate(ece))
    table = pl.DataFrame(rows, infer_schema_length=None)
    percent_columns = ("accuracy", "ece", "low", "high", "if_calibrated", "aurc")
    finding = Finding("calibration", table, _draw(by_method), _NOTES, percent_columns)
    return with_caveats(finding, [*Collected(results, collected.missing).caveats(), *caveats])


def _answers(results: list[Result]) -> Answers:
    """Single-source runs give the mean over their pairs, as in a table."""
    protocol = results[0].protocol
    return answers_of(rows_by_seed(list(map(on_pairs, results)) if protocol == SINGLE_SOURCE else results), protocol)


def _estimates(answers: Answers) -> Iterator[tuple[str, Estimate]]:
    return ((part, ece) for part in PARTS if (ece := estimate(answers, "ece", part)))


def _numbers(answers: Answers, part: str, ece: Estimate) -> dict[str, Any]:
    low, high = ece.interval()
    return {
        "rows": ece.support()["rows"],
        "seeds": len(ece.mean.values),
        "accuracy": answers.mean("accuracy", part).value,
        "ece": ece.value,
        "low": low,
        "high": high,
        "if_calibrated": answers.mean(IF_CALIBRATED, part).value,
        "nll": answers.mean("nll", part).value,
        "aurc": answers.mean("aurc", part).value,
        "small": ece.mean.is_small,
    }


def _unmarked(caveat: Caveat) -> Caveat:
    """The table has a mark only for few rows."""
    return caveat if caveat.kind is Kind.FEW_ROWS else Caveat(caveat.kind, caveat.count, caveat.names)


def reliability(answers: Answers, part: str) -> pl.DataFrame:
    """Each bin's mean `confidence`, its `accuracy` and a seed's `rows` in it, with domains and seeds pooled."""
    found = [
        answers.guesses(seed, "ece", rows)
        for seed in answers.by_seed
        for rows in answers.rows_by_place(seed, part).values()
    ]
    is_right, confidence = map(np.concatenate, zip(*found, strict=True))
    guesses = pl.DataFrame({"bin": bin_of(confidence), "confidence": confidence, "accuracy": is_right})
    return guesses.group_by("bin").agg(pl.all().mean(), rows=pl.len() / len(answers.by_seed)).sort("bin")


@styled
def _draw(by_method: dict[str, Answers]) -> Figure:
    across = min(len(by_method), _ACROSS)
    figure, axes = panels(across, -(-len(by_method) // across), size=(max(2.6, 4.4 / across), max(2.6, 4.0 / across)))
    for unused in axes[len(by_method) :]:
        unused.remove()
    has_hollow = False
    for panel, name, answers in zip(
        axes, short_names(list(by_method), 3 * _TITLE_WIDTH), by_method.values(), strict=False
    ):
        panel.plot([0, 100], [0, 100], color="0.6", linewidth=0.7, linestyle="--")
        parts = [part for part in ("ip", "oop") if answers.images.parts[part].any()] or ["all"]
        for part in parts:
            bins = reliability(answers, part)
            confidence, accuracy, rows = (bins[own].to_numpy() for own in ("confidence", "accuracy", "rows"))
            line = plot_curve(panel, 100 * confidence, 100 * accuracy, rows < SMALL_CELL, PARTS.index(part))
            has_hollow |= bool((rows < SMALL_CELL).any())
            line.set_label(axis_label(part))
        panel.set(xlabel="confidence (%)", ylabel="accuracy (%)", xlim=(-3, 103), ylim=(-3, 103))
        panel.set_title(fill(name, _TITLE_WIDTH), fontsize=9)
    axes[0].legend(frameon=False, loc="upper left")
    figure.set_caption(
        [
            f"Each point is one of {BINS} bins, with domains and seeds pooled. Under the diagonal, a model is too "
            "sure.",
            *([f"A hollow point has under {SMALL_CELL} images."] if has_hollow else []),
        ]
    )
    return figure
