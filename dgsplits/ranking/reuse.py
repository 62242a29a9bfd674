"""Take from the built-in results the runs that a leaderboard would only train again."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from dgsplits._utils.files import atomic_path
from dgsplits.baselines.config.resolving import resolve
from dgsplits.baselines.config.spec import RunSpec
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

_QUICK_COMPRESSION = 3


@dataclass(frozen=True)
class Reuse:
    """Of one protocol's folder."""

    folder: Path
    rows: dict[str, list[PackRow]]  # by method
    unlike: list[str]  # the stored methods whose runs have other settings

    def save(self) -> None:
        """The folder gets its own copy, so that it stays whole when a later dgsplits has other results."""
        path = self.folder / REUSED_FILE
        if self.rows and not path.exists():
            self.folder.mkdir(parents=True, exist_ok=True)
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
    """What `folder` has taken before, or else whatever of `builtin` the settings of `sweep` leave as it is."""
    earlier = folder / REUSED_FILE
    if not earlier.exists():
        stored = _by_method(builtin)
        begun = {run.relative_to(folder).as_posix() for run in expected_runs(folder)}
        stored = {method: rows for method, rows in stored.items() if begun.isdisjoint(row.run for row in rows)}
        unlike = dict(_unlike_methods(stored, sweep, release))
        return Reuse(folder, {method: rows for method, rows in stored.items() if method not in unlike}, list(unlike))
    stored = _by_method(read_rows(earlier, str(earlier)))
    asked = {method: rows for method, rows in stored.items() if method in sweep.methods}
    for method, changes in _unlike_methods(asked, sweep, release):
        raise DgsplitsError(f"{folder} holds runs of {method} with other settings: {changes}. Choose another --out.")
    return Reuse(folder, stored, [])


def _by_method(rows: list[PackRow]) -> dict[str, list[PackRow]]:
    by_method = defaultdict(list)
    for row in rows:
        by_method[str(row.method)].append(row)
    return by_method


def _unlike_methods(stored: dict[str, list[PackRow]], sweep: SweepFile, release: Release) -> Iterator[tuple[str, str]]:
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
    wanted = spec.data() | spec.flat_settings() | {"code": spec.method.plugins}
    keys = [key for key in wanted if key not in EXECUTION_KEYS]
    return [f"{key} was {stored.get(key)}, is now {wanted[key]}" for key in keys if stored.get(key) != wanted[key]]
