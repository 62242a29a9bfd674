"""Run a sweep: skip what is finished, share what can be shared, and go on past a failure."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from dgsplits._utils.files import PathLike, json_digest
from dgsplits.baselines import processes
from dgsplits.baselines.config.resolving import resolve
from dgsplits.baselines.hosting.checkout import current_checkout
from dgsplits.baselines.methods.registry import load_plugins, parse_method
from dgsplits.baselines.sweeps.folders import SweepFolder
from dgsplits.baselines.sweeps.inner_runs import follow_inner_runs, with_one_step_grid
from dgsplits.baselines.sweeps.planning import PlannedRun, plan_runs, release_of
from dgsplits.baselines.sweeps.pools import Job, Outcome, run_jobs
from dgsplits.baselines.sweeps.sweep_file import read_sweep_file
from dgsplits.baselines.training.claims import needs_training
from dgsplits.errors import DgsplitsError, examples
from dgsplits.metrics.caveats import warn
from dgsplits.release.pixels.lookup import dataset_to_fetch, find_images
from dgsplits.release.read import Release
from dgsplits.runs.folder import is_finished
from dgsplits.runs.plans import record_plan

logger = logging.getLogger(__name__)
_failure_logger = logger.getChild("failures")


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
        return "\n".join([counts, *failure_lines(self.failed)])


def failure_lines(failed: Mapping[str, str]) -> list[str]:
    """One for each reason."""
    runs_by_reason = defaultdict(list)
    for run, reason in failed.items():
        runs_by_reason[reason].append(run)
    return [f"{examples(runs, 1)} failed: {reason}" for reason, runs in runs_by_reason.items()]


@contextmanager
def without_failure_warnings() -> Iterator[None]:
    """For a caller that ends with the reasons itself."""
    _failure_logger.disabled = True
    try:
        yield
    finally:
        _failure_logger.disabled = False


def sweep(
    file: PathLike,
    out: PathLike,
    *,
    release: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    images: PathLike | None = None,
    plugins: Sequence[PathLike] = (),
    domainbed: PathLike | None = None,
    jobs: int | None = None,
    ray: str | None = None,
) -> SweepResult:
    """Train every run of a sweep file that `out` does not yet hold. A run that fails does not stop the others.

    Args:
        file: The sweep file.
        out: The sweep's folder. If it holds runs with other settings, nothing is trained.
        release: A release to use in place of the file's.
        settings: Settings to use in place of the file's.
        images: Your copy of the images, for a release without pixels. A known dataset's are otherwise fetched.
        plugins: Python files that register your own methods.
        domainbed: Your DomainBed checkout, for the methods `domainbed:NAME`.
        jobs: How many runs train at once; by default, one for each GPU.
        ray: The address of a Ray cluster to train on.

    Returns:
        The folders of the runs, as `finished`, `skipped`, and `failed` with the reason for each.

    Example:
        >>> print(dgsplits.baselines.sweep("sweep.yaml", "runs", settings={"steps": 500}))
        20 runs finished, 0 were already finished, 0 failed.
    """
    begun = begin_sweep(file, out, release, settings, images=images, plugins=plugins, domainbed=domainbed)
    finish_sweeps([begun], jobs, ray)
    return begun.result


def begin_sweep(
    file: PathLike,
    out: PathLike,
    release: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    *,
    images: PathLike | None = None,
    plugins: Sequence[PathLike] = (),
    domainbed: PathLike | None = None,
    threads: int | None = None,
) -> "Execution":
    """Check and record the plan. Nothing is trained yet."""
    if processes.world_size() > 1:
        raise DgsplitsError("A sweep gives each GPU its own runs. Start it without torchrun, or unset WORLD_SIZE.")
    load_plugins(plugins, domainbed)
    checkout = current_checkout()
    description = read_sweep_file(Path(file), settings)
    opened = Release(release_of(description, release))
    runs = plan_runs(description, opened)
    template = Job(
        release=opened.name if opened.repository else str(opened.folder),
        root=_absolute(out),
        images=_absolute(images) if images else None,
        plugins=tuple(map(_absolute, plugins)),
        domainbed=str(checkout.root) if checkout and any(parse_method(run.method).hosted for run in runs) else None,
        threads=threads,
    )
    execution = Execution(opened, template, runs)
    record_plan(execution.root, Path(file).name, description.title, [run.folder for run in runs])
    return execution


def finish_sweeps(executions: Sequence["Execution"], count: int | None, ray: str | None = None) -> None:
    """They share `count` workers, since starting one costs as much as many frozen runs."""
    by_root = {execution.template.root: execution for execution in executions}
    told = {reason for execution in executions for reason in execution.told}
    for execution in executions:
        execution.told = told

    def run(jobs: list[Job]) -> list[Job]:
        """Returns the jobs that another process holds."""
        busy = []
        for job, outcome in run_jobs(jobs, count, ray):
            if outcome.is_busy:
                busy.append(job)
            else:
                by_root[job.root].note(job, outcome)
        return busy

    def run_to_the_end(jobs: list[Job]) -> None:
        if jobs and (busy := run(jobs)):
            logger.info("Waiting for %d job(s) that another sweep is training.", len(busy))
            run([replace(job, waits=True) for job in busy])

    run_to_the_end([job for execution in executions for job in execution.first_jobs])
    run_to_the_end([job for execution in executions for job in execution.last_jobs()])


def _absolute(path: PathLike) -> str:
    return str(Path(path).expanduser().resolve())


def _clash(run: PlannedRun, variant: str, other: PlannedRun, other_variant: str) -> bool:
    """A training has room for one variant of each average, and for one choice of step by each of its rules."""
    if any(run.settings.get(key) != other.settings.get(key) for key in ("report_to", "compile")):
        return True  # it also has one set of loggers, and one route
    has_same_rule = run.settings["selection"] == other.settings["selection"]
    has_other_step = run.settings.get("select_step") != other.settings.get("select_step")
    trains_alike = parse_method(run.method).plain.name == parse_method(other.method).plain.name
    return trains_alike and (variant != other_variant or (has_same_rule and has_other_step))


class Execution:
    def __init__(self, release: Release, template: Job, runs: list[PlannedRun]) -> None:
        self.release = release
        self.template = template
        self.root = Path(template.root)
        self.result = SweepResult()
        self.told: set[str] = set()  # the reasons of failures that have been logged
        self.selecting = self.with_step_grids([run for run in runs if run.inner_runs])
        self.direct = [run for run in runs if not run.inner_runs]
        inner = [inner for run in self.selecting for inner in run.inner_runs]
        # The inner runs come first, so that the runs which they choose can share their training with the direct ones.
        self.first_jobs = self.prepare(inner, self.direct + self.selecting) if inner else self.prepare(self.direct)

    def last_jobs(self) -> list[Job]:
        """Those that had to wait for the inner runs."""
        return self.prepare(self.direct + self.selected(self.selecting)) if self.selecting else []

    def with_step_grids(self, runs: list[PlannedRun]) -> list[PlannedRun]:
        ready = []
        for run in runs:
            try:
                ready.append(with_one_step_grid(run, self.release))
            except DgsplitsError as error:
                self._fail(run, str(error))
        return ready

    def selected(self, runs: list[PlannedRun]) -> list[PlannedRun]:
        ready = []
        for run in runs:
            if any(inner.folder in self.result.failed for inner in run.inner_runs):
                self._fail(run, "a run that its selection rests on failed")
            else:
                ready.append(follow_inner_runs(run, self.root))
        return ready

    def prepare(self, runs: list[PlannedRun], later: Sequence[PlannedRun] = ()) -> list[Job]:
        """The jobs that are still to do. All folders are checked first, those of the `later` runs as far as can be."""
        folder = SweepFolder(self.root)
        for run in later:
            with suppress(DgsplitsError):  # it is reported when its turn comes
                folder.has_room_for(run, resolve(self.release, run.config, run.method, run.before_selection()))
        groups: dict[str, list[tuple[PlannedRun, str]]] = defaultdict(list)
        fine_tuned = set()
        for run in runs:
            try:
                spec = resolve(self.release, run.config, run.method, run.settings)
            except DgsplitsError as error:
                self._fail(run, str(error))
                continue
            if not folder.has_room_for(run, spec):
                continue
            if not needs_training(self.root / run.folder):
                self.result.skipped.append(run.folder)
                continue
            if not spec.settings.frozen:
                fine_tuned.add(spec.config)
            key = json_digest(spec.path_identity())[:16]
            variant = json_digest(spec.plain().identity_under_any_rule())
            while any(_clash(run, variant, *other) for other in groups[key]):
                key = json_digest([key, spec.plain().identity_under_any_rule()])[:16]
            groups[key].append((run, variant))
        folder.refuse_conflicts()
        for config in sorted(fine_tuned):  # here, so that parallel jobs find the images in the cache
            if dataset_to_fetch(self.release, config, self.template.images):
                find_images(self.release, config, None)
        return [replace(self.template, key=key, runs=tuple(run for run, _ in group)) for key, group in groups.items()]

    def note(self, job: Job, outcome: Outcome) -> None:
        warn(outcome.caveats)
        for run in job.runs:
            if not is_finished(self.root / run.folder):
                self._fail(run, outcome.fault or "unknown")
            elif run.folder in outcome.found_finished:
                self.result.skipped.append(run.folder)
            else:
                self.result.finished.append(run.folder)
                logger.info("Finished %s.", run.folder)

    def _fail(self, run: PlannedRun, reason: str) -> None:
        if reason not in self.told:  # a sweep may go on for days, so a new reason cannot wait
            self.told.add(reason)
            _failure_logger.warning("%s failed: %s", run.folder, reason)
        self.result.failed[run.folder] = reason
