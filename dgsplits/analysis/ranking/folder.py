"""A leaderboard's folder, which holds the runs of one dataset under one set of settings."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

import yaml

from dgsplits._utils.files import atomic_path
from dgsplits.baselines.config.resolving import resolve
from dgsplits.baselines.config.spec import RunSpec
from dgsplits.baselines.sweeps.folders import SweepFolder
from dgsplits.baselines.sweeps.planning import plan_runs
from dgsplits.baselines.sweeps.sweep_file import SweepFile
from dgsplits.errors import DgsplitsError
from dgsplits.metrics.caveats import Kind
from dgsplits.metrics.rows import HELD_OUT
from dgsplits.release.benchmark import default_protocol, release_benchmark
from dgsplits.release.manifest import MANIFEST_FILE, ConfigInfo, DatasetInfo, read_manifest
from dgsplits.release.read import Release, one_dataset
from dgsplits.runs.folder import read_records
from dgsplits.runs.gather import Gathered, Run, table_runs
from dgsplits.runs.places import open_places
from dgsplits.runs.record import ZERO_SHOT, RunRecord

_PROTOCOLS = (HELD_OUT, "given", "cwdg")
_DATA_KEYS = ("config", "rows_digest", "split_digest")


def own_protocol(release: Release, config: str) -> str:
    return default_protocol(release.kind == "cwdg", release_benchmark(release, config))


def distinct_configs(release: Release, config: str) -> list[str]:
    """Those of its dataset, without an assignment that only repeats an earlier one."""
    first: dict[str, str] = {}
    for name, info in one_dataset(release, config).manifest.configs.items():
        first.setdefault(info.digest, name)
    return list(first.values())


def runs_folder(root: Path, protocol: str) -> Path:
    return root / "runs" / protocol


def split_folder(root: Path, name: str) -> Path:
    return root / "releases" / name


def dataset_folder(suite: Path, config: str) -> Path:
    return suite / "datasets" / config


def holds_suite(root: Path) -> bool:
    return any(any(root.glob(f"datasets/*/runs/{protocol}")) for protocol in _PROTOCOLS)


def refuse_single_leaderboard(suite: Path) -> None:
    if any(runs_folder(suite, protocol).is_dir() for protocol in _PROTOCOLS):
        raise DgsplitsError(f"--out {suite} holds the leaderboard of one dataset. Choose another --out for several.")


@dataclass(frozen=True)
class RankedRuns(Gathered):
    other_data: list[str]  # the configs of the runs that are left out
    protocol: str  # of all but the CWDG runs
    domains: Sequence[str] = ()  # those that a mean is over, if not all


def ranked_runs(root: Path, release: Release, config: str | None = None) -> RankedRuns:
    """Ours, and those that `baselines import --out` put there, as far as they are on the same data.

    Each folder's runs are named among themselves, since the protocols differ in settings that no one chose.
    """
    folders = [*(runs_folder(root, protocol) for protocol in _PROTOCOLS), root / "imported"]
    places = [place for folder in folders if folder.is_dir() for place in open_places(folder)]
    records = {run: record for place in places for run, record in place.records.items()}
    config = release.config_name(config)
    of_dataset = {run: record for run, record in records.items() if is_on(record, release.dataset(config), config)}
    protocol = own_protocol(release, config)
    configs = dict(_class_wise_configs(_assignments(root, release, config), of_dataset))
    if protocol != "cwdg":
        benchmark = release_benchmark(release, config)
        target_sets = benchmark.target_sets if benchmark else []
        configs |= {run: config for run, record in of_dataset.items() if _follows(record, protocol, target_sets)}
    runs = [run for place in places for run in table_runs([place.only(configs)], any_split=True)]
    runs = [under_name(configs[run.folder], run, config) for run in runs]
    other_data = sorted({record.data.config for run, record in records.items() if run not in configs})
    missing = [run.relative_to(root) for place in places for run in place.missing]
    return RankedRuns(runs, missing, other_data, protocol)


def _assignments(root: Path, release: Release, config: str) -> dict[str, ConfigInfo]:
    """Those of a CWDG release, or else those that the leaderboard made."""
    if release.kind == "cwdg":
        return {name: release.manifest.configs[name] for name in distinct_configs(release, config)}
    manifest = split_folder(root, "cwdg") / MANIFEST_FILE
    return read_manifest(manifest).configs if manifest.is_file() else {}


def _class_wise_configs(
    assignments: Mapping[str, ConfigInfo], records: Mapping[Path, RunRecord]
) -> Iterator[tuple[Path, str]]:
    """A run counts for the assignment that has its test rows, whatever it calls that one."""
    names = {config.digest: name for name, config in assignments.items()}
    for run, record in records.items():
        if record.is_cwdg and record.data.split_digest in names:
            yield run, names[record.data.split_digest]


def without_common_frozen_mark(runs: list[Run]) -> list[Run]:
    if all(run.record.frozen or run.record.method == ZERO_SHOT for run in runs):
        return [replace(run, name=run.name.without(Kind.FROZEN.mark)) for run in runs]
    return runs


def is_on(record: RunRecord, dataset: DatasetInfo, name: str) -> bool:
    """Of totals that were imported without a release, only the names of the dataset and its domains are known."""
    data = record.data
    if data.rows_digest:
        return data.rows_digest == dataset.rows_digest
    is_namesake = data.known == dataset.known if data.known and dataset.known else data.dataset == name
    return is_namesake and sorted(data.domains) == sorted(dataset.domains)


def _follows(record: RunRecord, protocol: str, target_sets: list[list[str]]) -> bool:
    return record.settings.protocol == protocol and list(record.pooled_targets) in (target_sets or [[]])


def under_name(config: str, run: Run, dataset: str | None = None) -> Run:
    """The same data may have been imported under another name, which would give it columns of its own."""
    data = run.record.data.model_copy(update={"config": config, "dataset": dataset or config})
    return replace(run, record=run.record.model_copy(update={"data": data}))


def refuse_release_folder(root: Path) -> None:
    for folder in (root.resolve(), *root.resolve().parents):
        if _is_release(folder):
            raise DgsplitsError(f"--out {root} would write into the release {folder}. Choose a folder outside it.")


def refuse_other_contents(root: Path, specs: Mapping[str, RunSpec]) -> None:
    """The table ranks every run in the folder, so all must be of the data that `specs` have."""
    refuse_release_folder(root)
    data = next(iter(specs.values())).data()
    folders = [runs_folder(root, protocol) for protocol in _PROTOCOLS]
    for record in (record for runs in folders if runs.is_dir() for record in read_records(runs).values()):
        keys = ("rows_digest",) if record.is_cwdg else _DATA_KEYS  # its config is one assignment of several
        if any(getattr(record.data, key) != data[key] for key in keys):
            raise DgsplitsError(
                f"--out {root} holds the leaderboard of another dataset or split: {record.data.config}, from "
                f"{record.data.release} as it was then. Choose another --out."
            )


def refuse_other_runs(root: Path, sweeps: Iterable[tuple[Path, SweepFile, Release]]) -> None:
    """Each sweep comes with its folder under `root`. All are checked at once, so that one message names them all."""
    folder = SweepFolder(root)
    for runs, sweep, release in sweeps:
        if not runs.is_dir():
            continue
        for run in plan_runs(sweep, release):
            if not (runs / run.folder).exists():
                continue
            under_root = (runs / run.folder).relative_to(root).as_posix()
            with suppress(DgsplitsError):  # a run that cannot start is reported when its turn comes
                spec = resolve(release, run.config, run.method, run.settings)
                folder.has_room_for(replace(run, folder=under_root), spec)
    folder.refuse_conflicts()


def _is_release(folder: Path) -> bool:
    try:
        read_manifest(folder / MANIFEST_FILE)
    except (DgsplitsError, OSError):
        return False
    return True


def save_sweep_file(root: Path, name: str, sweep: SweepFile) -> Path:
    """Another request gets a file of its own, so that each run keeps the file that made it."""
    content = sweep.model_dump(mode="json", exclude_unset=True)
    text = yaml.safe_dump(content, sort_keys=False, default_flow_style=None, width=116)
    paths = (root / (f"{name}-{number}.yaml" if number > 1 else f"{name}.yaml") for number in count(1))
    path = next(path for path in paths if not path.exists() or path.read_bytes() == text.encode())
    with atomic_path(path) as partial:
        partial.write_bytes(text.encode())
    return path
