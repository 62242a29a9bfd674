"""The frozen runs of a leaderboard on one dataset: what is checked first, what is reused, and what is trained."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from dgsplits._utils.workers import core_count
from dgsplits.analysis.ranking.entries import describe_sweep, entry_remarks, first_runs, scorer_remarks, suits
from dgsplits.analysis.ranking.folder import own_protocol, refuse_other_contents, runs_folder, save_sweep_file
from dgsplits.analysis.ranking.other_splits import class_wise_split, matched_split
from dgsplits.analysis.ranking.reuse import Reuse, builtin_rows, find_reuse
from dgsplits.baselines.methods.plugins import is_from_plugin, is_patched
from dgsplits.baselines.methods.registry import own_parts, parse_method
from dgsplits.baselines.sweeps.execute import Execution, begin_sweep, finish_sweeps, without_failure_warnings
from dgsplits.baselines.sweeps.sweep_file import SweepFile
from dgsplits.errors import DgsplitsError, examples
from dgsplits.metrics.rows import HELD_OUT
from dgsplits.release.read import Release

logger = logging.getLogger(__name__)
_STEPS_FOR_A_WORKER = 5000  # fewer do not repay the seconds in which it imports torch
THREADS = 1  # of each run. More would round otherwise, so the numbers would depend on the cores and on --jobs
Sweeps = dict[str, tuple[SweepFile, Release]]  # by protocol


class Contest:
    """Making one refuses what cannot work, and writes nothing."""

    def __init__(
        self, release: Release, config: str, root: Path, methods: Sequence[str], settings: Mapping[str, Any]
    ) -> None:
        self.release = release
        self.config = config
        self.root = root
        self.protocol = own_protocol(release, config)
        self.asked = describe_sweep(release, config, methods, settings)
        refuse_other_contents(root, first_runs(self.asked, release))
        self.builtin = builtin_rows(release)
        self.reuse = self._find_reuse(self.protocol, self.asked, release)

    def with_splits(self) -> "ReadyContest":
        matched = matched_split(self.release, self.config, self.root)
        sweeps = protocol_sweeps(self.asked, self.release, self.root)
        reuses = {
            protocol: self.reuse if protocol == self.protocol else self._find_reuse(protocol, *planned)
            for protocol, planned in sweeps.items()
        }
        return ReadyContest(self, matched, sweeps, reuses)

    def remarks(self) -> Iterator[str]:
        yield from entry_remarks(self.release, self.config, self.asked)
        yield from scorer_remarks(self.release, self.config)
        reuse = self.reuse
        if reuse.rows:
            yield f"The runs of {len(reuse.rows)} method(s) are taken from the built-in results."
        if left_out := [name for name in reuse.unlike if name not in self.asked.methods]:
            names = examples(left_out)
            yield f"The built-in runs of {names} have other settings. Leave out --method to train them too."
        if reuse.outdated:
            yield (
                f"The built-in runs of {examples(reuse.outdated)} are not used, since the code, the release or a "
                "library that they rest on has changed. Leave out --method to train them all."
            )

    def _find_reuse(self, protocol: str, sweep: SweepFile, release: Release) -> Reuse:
        return find_reuse(runs_folder(self.root, protocol), self.builtin[protocol], sweep, release)


@dataclass(frozen=True)
class ReadyContest:
    contest: Contest
    matched: Release | None
    sweeps: Sweeps
    reuses: dict[str, Reuse]

    @property
    def lacks_cwdg(self) -> bool:
        return "cwdg" not in self.sweeps and self.contest.protocol == HELD_OUT

    def planned(self) -> Iterator[tuple[Path, SweepFile, Release]]:
        for protocol, (sweep, release) in self.sweeps.items():
            yield runs_folder(self.contest.root, protocol), sweep, release

    def sweep_files(self) -> Iterator[tuple[str, Path]]:
        """By protocol, for what is left to train once the folder has its copy of the runs that it reuses."""
        for protocol, (description, _) in self.sweeps.items():
            reused = self.reuses[protocol]
            reused.save()
            if untrained := [name for name in description.methods if name not in reused.rows]:
                left = description.model_copy(update={"methods": untrained})
                yield protocol, save_sweep_file(self.contest.root, protocol, left)


def protocol_sweeps(held_out: SweepFile, release: Release, root: Path) -> Sweeps:
    """Each with its release. That of CWDG is made under `root`."""
    config, *_ = held_out.configs or release.configs
    protocol = own_protocol(release, config)
    sweeps = {protocol: (held_out, release)}
    if protocol != HELD_OUT:  # it is CWDG already, or a CWDG split would train on a benchmark's test rows
        return sweeps
    if class_wise := class_wise_split(release, config, root):
        names = [name for name in held_out.methods if suits("cwdg", name)]
        changes = {"release": class_wise.name, "configs": class_wise.configs, "methods": names}
        sweeps["cwdg"] = (held_out.model_copy(update=changes), class_wise)
    return sweeps


def train(contests: Sequence[ReadyContest], jobs: int | None, **execution: Any) -> dict[str, str]:
    """Returns the reason for each run that failed. `execution` goes to each sweep."""
    failed = {}
    begun: list[tuple[str, Execution]] = []
    # Several datasets take long enough for a bug to be worth telling at once, as well as at the end.
    with without_failure_warnings() if len(contests) == 1 else nullcontext():
        for ready in contests:
            for protocol, file in ready.sweep_files():
                try:
                    folder = runs_folder(ready.contest.root, protocol)
                    begun.append((protocol, begin_sweep(file, folder, threads=THREADS, **execution)))
                except DgsplitsError as error:
                    if protocol == ready.contest.protocol:
                        raise
                    failed[f"{protocol}/{ready.contest.config}"] = str(error)  # the other columns stand without it
        executions = [own for _, own in begun]
        if count := sum(len(job.runs) for own in executions for job in own.first_jobs):
            logger.info("Training %d run(s). If you stop, the same command goes on from the finished ones.", count)
        finish_sweeps(executions, jobs or _default_workers(executions))
    return failed | {f"{protocol}/{run}": why for protocol, own in begun for run, why in own.result.failed.items()}


def _default_workers(executions: Sequence[Execution]) -> int | None:
    """A frozen run is too small to keep several cores busy, so on a CPU each core trains its own."""
    jobs = [job for execution in executions for job in execution.first_jobs]
    methods = [parse_method(name) for name in {run.method for job in jobs for run in job.runs}]
    is_patched_here = any(is_patched(part) for method in methods for part in method.parts)
    is_defined_here = not all(map(is_from_plugin, own_parts(methods)))
    if torch.cuda.is_available() or is_patched_here or is_defined_here:
        return None
    steps = sum(int(job.runs[0].settings.get("steps", 0)) for job in jobs)
    return min(core_count(), 1 + steps // _STEPS_FOR_A_WORKER)
