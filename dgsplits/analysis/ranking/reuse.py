"""Take from the built-in results the runs that a leaderboard would only train again."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from dgsplits._utils.files import atomic_path, file_digest
from dgsplits.analysis.ranking.first_steps import try_other_libraries
from dgsplits.baselines.config.resolving import resolve
from dgsplits.baselines.config.spec import RunSpec
from dgsplits.baselines.methods.plugins import is_patched
from dgsplits.baselines.methods.registry import parse_method
from dgsplits.baselines.sweeps.planning import PlannedRun, plan_runs
from dgsplits.baselines.sweeps.sweep_file import SweepFile
from dgsplits.errors import DgsplitsError
from dgsplits.release.read import Release
from dgsplits.runs.migrate import settings_in_effect
from dgsplits.runs.packs.builtin import results_of
from dgsplits.runs.packs.file import PackRow, in_ring, read_rows, write_rows
from dgsplits.runs.packs.reading import record_of
from dgsplits.runs.places import REUSED_FILE
from dgsplits.runs.plans import expected_runs
from dgsplits.runs.record import EXECUTION_KEYS, RunRecord
from dgsplits.runs.versions import are_of_this_code

_QUICK_COMPRESSION = 3


@dataclass(frozen=True)
class Reuse:
    """Of one protocol's folder."""

    folder: Path
    rows: dict[str, list[PackRow]]  # by method
    unlike: list[str]  # the stored methods whose runs have other settings
    outdated: list[str]  # those that this code, or its libraries, may not give
    copied: dict[str, list[PackRow]]  # what the folder took before

    def save(self) -> None:
        """The folder gets its own copy, which its tables read. One that is outdated is set aside."""
        path = self.folder / REUSED_FILE
        lost = [method for method, rows in self.copied.items() if self.rows.get(method) is not rows]
        if lost:
            path.replace(path.with_name(f"outdated-{file_digest(path)[:8]}.parquet"))
        if self.rows and (lost or self.rows.keys() != self.copied.keys()):
            with atomic_path(path) as partial:
                write_rows(partial, in_ring([row for own in self.rows.values() for row in own]), _QUICK_COMPRESSION)


def builtin_rows(release: Release) -> dict[str, list[PackRow]]:
    """By protocol, each named as it is within that protocol's folder."""
    rows = defaultdict(list)
    if pack := results_of(release):
        for row in read_rows(pack, pack.stem):
            protocol, _, run = row.run.partition("/")
            rows[protocol].append(replace(row, run=run))
    return rows


def find_reuse(folder: Path, builtin: list[PackRow], sweep: SweepFile, release: Release) -> Reuse:
    """Of what `folder` has taken before, and then of `builtin`, the methods whose runs `sweep` would only repeat."""
    earlier = folder / REUSED_FILE
    copied = by_method(read_rows(earlier, str(earlier)) if earlier.exists() else [])
    begun = {run.relative_to(folder).as_posix() for run in expected_runs(folder)}
    offered = {method: rows for method, rows in by_method(builtin).items() if begun.isdisjoint(row.run for row in rows)}
    if builtin:
        try_other_libraries()
    kept = _of_this_code(copied)
    asked = {method: rows for method, rows in kept.items() if method in sweep.methods}
    for method, changes in unlike_methods(asked, sweep, release):
        raise DgsplitsError(f"{folder} holds runs of {method} with other settings: {changes}. Choose another --out.")
    fresh = _of_this_code({method: rows for method, rows in offered.items() if method not in kept})
    unlike = dict(unlike_methods(fresh, sweep, release))
    alike = {method: rows for method, rows in fresh.items() if method not in unlike}
    taken = kept | _as_requested(alike, sweep, release)
    outdated = [method for method in copied | offered if method not in kept | fresh]
    return Reuse(folder, taken, list(unlike), outdated, copied)


def _of_this_code(stored: dict[str, list[PackRow]]) -> dict[str, list[PackRow]]:
    are_current = are_of_this_code([record_of(rows[0]) for rows in stored.values()])
    return {
        method: rows
        for (method, rows), is_current in zip(stored.items(), are_current, strict=True)
        if is_current and not any(map(is_patched, parse_method(method).parts))
    }


def _as_requested(stored: dict[str, list[PackRow]], sweep: SweepFile, release: Release) -> dict[str, list[PackRow]]:
    """They stand for what `sweep` asks for. A table would otherwise name every row by how the requests differed."""
    planned = _planned_runs(stored, sweep, release)

    def relabelled(row: PackRow, run: PlannedRun) -> PackRow:
        record = json.loads(str(row.record))
        record["labels"]["requested"] = run.labels["requested"]
        return replace(row, record=json.dumps(record))

    return {method: list(map(relabelled, rows, planned[method])) for method, rows in stored.items()}


def by_method(rows: Iterable[PackRow]) -> dict[str, list[PackRow]]:
    grouped = defaultdict(list)
    for row in rows:
        grouped[str(row.method)].append(row)
    return dict(grouped)


def unlike_methods(stored: dict[str, list[PackRow]], sweep: SweepFile, release: Release) -> Iterator[tuple[str, str]]:
    """Each with what differs. A method's runs differ only in their seed and target, so its first stands for all."""
    planned = _planned_runs(stored, sweep, release)
    for method, rows in stored.items():
        runs = planned[method]
        if [run.folder for run in runs] != [row.run for row in rows]:
            yield method, "other seeds or targets"
            continue
        try:
            spec = resolve(release, runs[0].config, method, runs[0].settings)
        except DgsplitsError as error:
            yield method, str(error)
            continue
        if changes := differences(record_of(rows[0]), spec):
            yield method, "; ".join(changes)
        elif method in sweep.methods and spec.settings.keep_weights and spec.method.trains:
            yield method, "they have no weights"


def _planned_runs(methods: Collection[str], sweep: SweepFile, release: Release) -> dict[str, list[PlannedRun]]:
    runs = defaultdict(list)
    if methods:
        with_stored = sweep.model_copy(update={"methods": [*sweep.methods, *methods]})
        for run in plan_runs(with_stored, release):
            runs[run.method].append(run)
    return runs


def differences(record: RunRecord, spec: RunSpec) -> list[str]:
    """How the run that `spec` describes would differ from a recorded one."""
    stored = record.data.model_dump() | settings_in_effect(record) | {"code": record.code.plugins}
    wanted = spec.data() | spec.settings_in_effect() | {"code": spec.method.plugins}
    keys = [key for key in wanted if key not in EXECUTION_KEYS]
    return [f"{key} was {stored.get(key)}, is now {wanted[key]}" for key in keys if stored.get(key) != wanted[key]]
