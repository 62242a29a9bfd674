"""Those of someone's results that a new run on a release can be ranked against."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from dgsplits._utils.files import PathLike, json_digest
from dgsplits.analysis.ranking.folder import is_on, own_protocol
from dgsplits.errors import DgsplitsError, examples
from dgsplits.metrics.rows import SINGLE_SOURCE
from dgsplits.release.read import Release
from dgsplits.runs.gather import Run, table_runs
from dgsplits.runs.places import Place, missing_names, open_places, require_runs
from dgsplits.runs.record import RunRecord


@dataclass(frozen=True)
class Rivals:
    config: str  # as the release calls it
    protocol: str
    records: list[RunRecord]  # with every draw of a search
    runs: list[Run]
    missing: list[Path]
    other_data: list[str]  # the configs of the runs that are left out
    digests: set[str]  # of every run of the results, those left out included


def find_rivals(results: PathLike, release: Release, config: str | None, protocol: str | None, out: Path) -> Rivals:
    found = [_outside(out, place) for place in open_places(results)]
    require_runs(found)
    config = _config_of(_records(found), release, config)
    present = sorted({record.settings.protocol for record in _records(on_rows(found, release, config))})
    if not present:
        made_on = examples(sorted({f"{record.data.config} of {record.data.release}" for record in _records(found)}))
        raise DgsplitsError(
            f"None of the results is on the rows of {config} in {release.name}. They ran on {made_on}: name a release "
            "with the same images, labels and groups and, for CWDG, the same assignment."
        )
    own = own_protocol(release, config)
    protocol = protocol or (present[0] if len(present) == 1 else own)
    if protocol not in present:
        raise DgsplitsError(f"The results follow {examples(present)}. Choose one, with --set protocol=NAME.")
    if protocol == SINGLE_SOURCE:
        raise DgsplitsError("A leaderboard does not rank single-source runs. Use a sweep, and `baselines table`.")
    places = on_rows(found, release, config, protocol)
    kept = {run for place in places for run in place.records}
    left_out = {record.data.config for place in found for run, record in place.records.items() if run not in kept}
    missing = [Path(name) for name in missing_names(found)]
    digests = {json_digest(record.as_dict()) for record in _records(found)}
    runs = table_runs(places, any_split=True)
    return Rivals(config, protocol, _records(places), runs, missing, sorted(left_out), digests)


def on_rows(places: Sequence[Place], release: Release, config: str, protocol: str | None = None) -> list[Place]:
    """With only the runs that chose their rows from what the release would give a new one."""
    info = release.manifest.configs[config]
    dataset = release.dataset(config)
    table = release.table(config)
    digests = {name: json_digest(table[name].to_list()) for name in ("group", "source_split") if name in table}
    groups = digests["group"] if "group" in dataset.columns else None

    def fits(record: RunRecord) -> bool:
        data = record.data
        if protocol not in (None, record.settings.protocol) or not is_on(record, dataset, info.dataset):
            return False
        if record.is_cwdg and data.split_digest != info.digest:
            return False
        has_same_roles = data.groups_digest == groups and data.official_digest in (None, digests.get("source_split"))
        return has_same_roles or not record.has_predictions

    return [place.only({run for run, record in place.records.items() if fits(record)}) for place in places]


def _records(places: Sequence[Place]) -> list[RunRecord]:
    return [record for place in places for record in place.records.values()]


def _outside(out: Path, place: Place) -> Place:
    """The results may be a folder that holds `out`, whose runs are not their own rivals."""
    expected = [run for run in place.expected if not run.resolve().is_relative_to(out.resolve())]
    return replace(place.only(set(expected)), expected=expected)


def _config_of(records: Sequence[RunRecord], release: Release, asked: str | None) -> str:
    splits = {record.data.split_digest for record in records}
    used = [name for name, config in release.manifest.configs.items() if config.digest in splits]
    return used[0] if asked is None and len(used) == 1 else release.config_name(asked)
