"""Whether a gap is the scorer's own, or one that any learner would show."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os import PathLike as OsPathLike
from pathlib import Path
from typing import ClassVar

import polars as pl
from matplotlib.figure import Figure

from dgsplits._utils.files import PathLike
from dgsplits._utils.text import plain_table
from dgsplits.analysis.control_study import display
from dgsplits.analysis.control_study.conclusion import Verdict, conclusion
from dgsplits.analysis.control_study.learners import HAS_BOTH_PARTS, Learner, measure_learners
from dgsplits.analysis.control_study.probes import Probe, fit_probes, write_probes
from dgsplits.analysis.correctness import PredictionSets, collect_results, zero_shot_result
from dgsplits.analysis.finding import Finding, with_caveats
from dgsplits.analysis.split_view import SplitView
from dgsplits.analysis.unlike_rows import naming_rows, unlike_rows
from dgsplits.building.controls import CONTROL
from dgsplits.errors import DgsplitsError, examples
from dgsplits.evaluation.class_order import ClassOrder
from dgsplits.metrics.caveats import Footnotes, merged
from dgsplits.release.read import ReleaseLike
from dgsplits.runs.predictions import Result, caveats_of
from dgsplits.runs.record import ZERO_SHOT
from dgsplits.splits.rule import EDGES
from dgsplits.splits.soundness import check_split
from dgsplits.splits.thresholds import Thresholds

_TERMS = (
    "The scorer is the model that made the split, and a control is a learner without its pretraining. Each is tested "
    f"through a linear classifier on its features. The control '{EDGES}' sees only the directions of outlines."
)


@dataclass(frozen=True, kw_only=True)
class ControlsFinding(Finding):
    terms: ClassVar[str] = _TERMS
    verdict: Verdict
    sentence: str
    learners: list[Learner]
    header: list[str]
    rows: list[list[str]]  # as they are printed
    _has_latex = False

    @property
    def answer(self) -> str:
        return self.verdict.value

    def figure_of_probes(self) -> Figure:
        """Without the methods, of which there may be dozens."""
        probes = [learner for learner in self.learners if learner.kind != "method"]
        return display.draw(probes, [], Footnotes(self.caveats))

    def __str__(self) -> str:
        ending = [f"Is the gap about pretraining? {self.answer}", self.sentence]
        return "\n".join([plain_table(self.header, self.rows), self.terms, *self.notes, "", *ending])


def controls(
    release: ReleaseLike,
    runs: PredictionSets = (),
    *,
    control: PathLike | Sequence[PathLike] = EDGES,
    images: PathLike | None = None,
    config: str | None = None,
    thresholds: Thresholds = None,
    class_order: ClassOrder = None,
    model: PathLike | None = None,
    out: PathLike | None = None,
) -> ControlsFinding:
    """Set the scorer's gap, and those of your runs, beside learners that cannot owe theirs to its pretraining.

    Args:
        release: An IP/OOP release.
        runs: Runs, folders of runs or tables of predictions, as in `accuracy_by_score`.
        control: "edges", a frozen backbone, or several.
        images: Your copy of the images, for a release without pixels. A known dataset's are otherwise fetched.
        config: The config, if the release has several.
        thresholds: Split the release again first, as `resplit` would.
        class_order: For tables whose predictions are indices, as in `evaluate`.
        model: Where the release's model is now, if it has moved and the release stores no embeddings.
        out: A JSON file in which to save the predictions of the scorer and the controls, for `report`.

    Returns:
        A `Finding` with a row for each learner: its `gap`, the `difference` from the scorer's, the `odds_ratio` of an
        error and its `matched_gap`, each with a `_low` and a `_high`. Its `answer` is a short verdict, and its
        `sentence` gives the figures behind that.

    Example:
        >>> print(dgsplits.analysis.controls("pacs-siglip", "runs", thresholds="matched"))
    """
    path = None if out is None else Path(out).expanduser()
    if path and (path.suffix.lower() != ".json" or path.is_dir()):
        raise DgsplitsError(f"--out {out} must be a file whose name ends in .json.")
    view = SplitView.of(release, thresholds)
    config = view.release.config_name(config)
    if view.release.kind != "ipoop":
        raise DgsplitsError(f"{view.release.name} is a CWDG release. Controls need an IP/OOP release of its images.")
    if not has_gap(view, config):
        raise DgsplitsError(f"No domain of {config} has both IP and OOP rows, so it has no gap to explain.")
    collected = collect_results(view, runs, config, class_order) if runs else None
    results = collected.results if collected else []
    if view.rule and all(result.method != ZERO_SHOT for result in results):
        results = naming_rows([zero_shot_result(view, config), *results])
    names = [control] if isinstance(control, str | OsPathLike) else list(control or [EDGES])
    probes = fit_probes(view.release, config, names, images, model)
    if path:
        write_probes(view.release, config, probes, path)
    finding = beside_controls(view, config, probes, results, collected.missing if collected else ())
    return with_caveats(finding, unlike_rows(results))


def has_gap(view: SplitView, config: str) -> bool:
    return view.release.kind == "ipoop" and not view.table(config).filter(HAS_BOTH_PARTS).is_empty()


def beside_controls(
    view: SplitView, config: str, probes: Sequence[Probe], results: Sequence[Result], missing: Sequence[str] = ()
) -> ControlsFinding:
    table = view.table(config)
    learners, gapless = measure_learners(table, probes, results)
    levelled = _levelled(view, learners)
    check = check_split(table)
    mix = check.class_mix
    where = f"{config}, where IP and OOP hold different classes" if mix and mix.is_confounded else config
    notes = list(_notes(view, table, levelled, gapless))
    if mix and mix.is_confounded and view.rule:
        notes.append("The mix of classes alone can make or hide a gap here. Add --thresholds matched to level it.")
    verdict, sentence = conclusion(learners, where, levelled, bool(check.zero_shot and check.zero_shot.is_at_chance))
    of_numbers = [caveat for learner in learners for caveat in learner.caveats()]
    footnotes = Footnotes(merged([*caveats_of(results, missing=missing), *of_numbers]))
    finding = ControlsFinding(
        "controls",
        display.numbers(learners),
        display.draw(learners, list(_built_in(view, levelled)), footnotes),
        notes,
        verdict=verdict,
        sentence=sentence,
        learners=learners,
        header=display.HEADER,
        rows=display.text_rows(learners, footnotes),
    )
    return with_caveats(finding, footnotes.caveats)


def _levelled(view: SplitView, learners: Sequence[Learner]) -> Learner | None:
    """The control that the split was made for, wherever its weights lie now."""
    if not (view.rule and view.rule.control):
        return None
    digest = view.release.manifest.methods.get(CONTROL, {}).get("weights_digest")
    return next((own for own in learners if own.kind == "control" and own.weights_digest == digest), None)


def _built_in(view: SplitView, levelled: Learner | None) -> Iterator[str]:
    if view.rule:
        yield "The scorer's own scores chose the OOP rows, so its gap is partly built in."
    if levelled:
        yield f"The split was made to level {levelled.name}, so only another control can judge it."


def _notes(view: SplitView, table: pl.DataFrame, levelled: Learner | None, gapless: Sequence[str]) -> Iterator[str]:
    yield "Accuracies are in percent and gaps in points, with 95% intervals. The odds are of an error, OOP over IP."
    if table["domain"].n_unique() == 1:
        yield "There is only one domain, so the classifiers hold out each fifth of it in turn."
    yield from _built_in(view, levelled)
    if one_sided := table.filter(~HAS_BOTH_PARTS)["domain"].unique().sort().to_list():
        yield f"These domains lack IP or OOP rows, and are left out: {examples(one_sided)}."
    if gapless:
        yield f"These methods have no gap on the rows that they were tested on: {examples(gapless)}."
