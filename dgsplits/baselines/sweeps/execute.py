"""Run a sweep: skip what is finished, share what can be shared, and go on past a failure."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import fspath
from pathlib import Path
from statistics import mean
from typing import Any

from dgsplits._utils.files import PathLike, json_digest
from dgsplits.baselines import processes
from dgsplits.baselines.config.spec import resolve
from dgsplits.baselines.methods.registry import load_plugin
from dgsplits.baselines.sweeps.planning import PlannedRun, plan_runs, release_of
from dgsplits.baselines.sweeps.pools import Job, run_jobs
from dgsplits.baselines.sweeps.sweep_file import read_sweep_file
from dgsplits.baselines.training.results import check_folder
from dgsplits.errors import DgsplitsError
from dgsplits.release.read import Release
from dgsplits.runs.folder import is_finished, read_record
from dgsplits.runs.plans import record_plan

logger = logging.getLogger(__name__)


@dataclass
class SweepResult:
    """Run folders, relative to the sweep's. `failed` gives each one's reason."""

    finished: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        counts = (
            f"{len(self.finished)} runs finished, {len(self.skipped)} were already finished, {len(self.failed)} failed."
        )
        return "\n".join([*(f"failed {folder}: {reason}" for folder, reason in self.failed.items()), counts])


def sweep(
    file: PathLike,
    out: PathLike,
    *,
    release: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    images: PathLike | None = None,
    plugins: Sequence[PathLike] = (),
    jobs: int | None = None,
    ray: str | None = None,
) -> SweepResult:
    """Run every run of a sweep file that `out` does not yet hold.

    `release` and `settings` take the place of the file's.
    `jobs` runs train at once: by default one for each GPU. `plugins` are Python files that register methods.
    """
    if processes.world_size() > 1:
        raise DgsplitsError("A sweep gives each GPU its own runs. Start it without torchrun.")
    for plugin in plugins:
        load_plugin(plugin)
    description = read_sweep_file(Path(file), settings)
    opened = Release(release_of(description, release))
    runs, root = plan_runs(description, opened), Path(out).expanduser().resolve()
    record_plan(root, Path(file).name, description.title, [run.folder for run in runs])
    template = Job(
        release=opened.name if opened.repository else str(opened.folder),
        root=str(root),
        images=str(Path(images).expanduser().resolve()) if images else None,
        plugins=tuple(str(Path(fspath(plugin)).resolve()) for plugin in plugins),
    )
    result = SweepResult()

    def execute(stage: list[PlannedRun]) -> None:
        for job, fault in run_jobs(_pending_jobs(stage, opened, template, result), jobs, ray):
            for run in job.runs:
                if is_finished(root / run.folder):
                    result.finished.append(run.folder)
                    logger.info("Finished %s.", run.folder)
                else:
                    result.failed[run.folder] = fault or "unknown"
                    logger.warning("%s failed: %s", run.folder, fault)

    execute([scout for run in runs for scout in run.scouts])
    ready = []
    for run in runs:
        if any(scout.folder in result.failed for scout in run.scouts):
            result.failed[run.folder] = "a run that its selection rests on failed"
        else:
            ready.append(_follow_scouts(run, root))
    execute(ready)
    return result


def _pending_jobs(runs: list[PlannedRun], release: Release, template: Job, result: SweepResult) -> list[Job]:
    groups: dict[str, dict[str, PlannedRun]] = defaultdict(dict)
    for run in runs:
        folder = Path(template.root, run.folder)
        try:
            spec = resolve(release, run.config, run.method, run.settings)
            check_folder(folder, spec.identity())
        except DgsplitsError as error:
            result.failed[run.folder] = str(error)
            logger.warning("%s cannot run: %s", run.folder, error)
            continue
        if is_finished(folder):
            result.skipped.append(run.folder)
            continue
        key = json_digest(spec.path_identity())[:16]
        # A checkpoint has room for one average of each kind, so another variant of it trains apart.
        while run.method in groups[key]:
            key = json_digest([key, spec.identity()])[:16]
        groups[key][run.method] = run
    return [replace(template, key=key, runs=tuple(group.values())) for key, group in groups.items()]


def _follow_scouts(run: PlannedRun, root: Path) -> PlannedRun:
    """The draw and step that did best, on average, on the source that each scout left out."""
    if not run.scouts:
        return run
    scores = defaultdict(list)
    for scout in run.scouts:
        for entry in read_record(root / scout.folder).as_dict()["history"]:
            scores[scout.settings["draw"], entry["step"]].append(entry["test_accuracy"])
    draw, step = max(scores, key=lambda key: (len(scores[key]), mean(scores[key]), -key[0], key[1]))
    return replace(run, settings=run.settings | {"draw": draw, "select_step": step}, scouts=())
