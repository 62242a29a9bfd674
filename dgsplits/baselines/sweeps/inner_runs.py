"""Leave-one-domain-out selection: runs without one source each choose the draw and the step of the run with all."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from statistics import mean

from dgsplits.baselines.config.resolving import resolve
from dgsplits.baselines.sweeps.planning import PlannedRun
from dgsplits.release.read import Release
from dgsplits.runs.folder import read_record


def with_one_step_grid(run: PlannedRun, release: Release) -> PlannedRun:
    """A length in epochs would give each inner run, which has fewer rows, steps of its own to evaluate at."""
    steps = {}
    for draw in {inner.settings["draw"] for inner in run.inner_runs}:
        outer = run.with_settings(draw=draw)
        steps[draw] = resolve(release, outer.config, outer.method, outer.before_selection()).settings.steps
    inner_runs = [inner.with_settings(steps=steps[inner.settings["draw"]]) for inner in run.inner_runs]
    return replace(run, inner_runs=tuple(inner_runs))


def follow_inner_runs(run: PlannedRun, root: Path) -> PlannedRun:
    """The run at the draw and step that did best, on average, on the source that each inner run left out."""
    key = f"test_{run.settings.get('selection_metric', 'accuracy')}"
    scores = defaultdict(list)
    for inner in run.inner_runs:
        for entry in read_record(root / inner.folder).history:
            scores[inner.settings["draw"], entry.step].append(getattr(entry, key))

    def merit(choice: tuple[int, int]) -> tuple[float, int, int]:
        draw, step = choice
        return mean(scores[choice]), -draw, step  # a tie goes to the earlier draw and the later step

    draw, step = max(scores, key=merit)
    return replace(run.with_settings(draw=draw, select_step=step), inner_runs=())
