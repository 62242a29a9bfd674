"""The release on whose split a combination is scored."""

from collections.abc import Iterable

from dgsplits.errors import DgsplitsError
from dgsplits.release.read import Release
from dgsplits.runs.record import DataRecord


def release_of(members: Iterable[DataRecord]) -> Release:
    """The release of runs that share a split, from any place that they name where it is still as it was."""
    faults = []
    for place, data in {data.release: data for data in members}.items():
        try:
            return _unchanged_release(place, data)
        except DgsplitsError as fault:
            faults.append(fault)
    raise faults[0]


def _unchanged_release(place: str, data: DataRecord) -> Release:
    try:
        release = Release(place)
    except DgsplitsError as error:
        raise DgsplitsError(f"{error} The runs were trained on it; say where it is now with --release.") from error
    config = release.manifest.configs.get(data.config)
    if config is None or config.digest != data.split_digest:
        raise DgsplitsError(
            f"{place} no longer has the split that the runs had. Name the release to score on with --release."
        )
    return release
