"""The runs, among those of some places, that were made on a release's images."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from dgsplits.errors import DgsplitsError
from dgsplits.metrics.caveats import Caveat, Kind
from dgsplits.release.read import Release
from dgsplits.runs.fewer_sources import single_source
from dgsplits.runs.folder import NO_PREDICTIONS, find_runs, read_record
from dgsplits.runs.gather import Run, runs_of
from dgsplits.runs.migrate import is_format_1
from dgsplits.runs.packs.portable import portable_backbone
from dgsplits.runs.places import Place, describe
from dgsplits.runs.record import ZERO_SHOT, RunRecord
from dgsplits.runs.row_names import RowName

logger = logging.getLogger(__name__)


def runs_on(
    release: Release, places: Sequence[Place], any_protocol: bool = False, single_sources: bool = False
) -> list[Run]:
    """The runs of `places` that used this release's images under its kind of protocol.

    With `any_protocol`, a CWDG release that has no CWDG run there takes its runs of the other protocols, and
    single-source runs are kept, as they are with `single_sources`.
    A run is named plain "zero-shot" only if it is the release's own classifier.
    """
    for place in places:
        if not (place.packed or find_runs(place.root)):
            read_record(place.root)  # for the error that says why
    records = _with_predictions(places)
    wants_cwdg = release.kind == "cwdg"
    if any_protocol and not any(record.is_cwdg for record in records.values()):
        wants_cwdg = False
    of_its_kind = {run: record for run, record in records.items() if record.is_cwdg == wants_cwdg}
    if others := len(records) - len(of_its_kind):  # a leaderboard's folder holds both kinds, so it is no warning
        kind = "non-CWDG" if wants_cwdg else "CWDG"
        logger.info("Left out the %d %s run(s), which `baselines table` shows.", others, kind)
    own = {run for run, record in of_its_kind.items() if _is_made_on(release, record)}
    if left_out := len(of_its_kind) - len(own):
        logger.warning("Left out %d run(s) that were made on other data or another CWDG assignment.", left_out)
    runs = runs_of([place.only(own) for place in places])
    kept = [run for run in runs if any_protocol or single_sources or not single_source(run.record)]
    if len(kept) < len(runs):
        logger.warning("Left out the %d single-source run(s), which `baselines table` shows.", len(runs) - len(kept))
    return [_named_apart(release, run) for run in kept]


def _with_predictions(places: Sequence[Place]) -> dict[Path, RunRecord]:
    records = {run: record for place in places for run, record in place.records.items()}
    kept = {run: record for run, record in records.items() if record.has_predictions}
    if records and not kept:
        raise DgsplitsError(f"{describe(places)} holds only {NO_PREDICTIONS}")
    if methods := sorted({record.method for record in records.values() if not record.has_predictions}):
        logger.warning("%s", Caveat(Kind.TOTALS_LEFT_OUT, names=tuple(methods)).text)
    return kept


def _is_made_on(release: Release, record: RunRecord) -> bool:
    config = release.manifest.configs.get(record.data.config)
    if config is None or record.data.rows_digest != release.dataset(record.data.config).rows_digest:
        return False
    return not record.is_cwdg or record.data.assignment == config.assignment_name


def _named_apart(release: Release, run: Run) -> Run:
    model = release.manifest.model
    if run.row != ZERO_SHOT or model is None:
        return run
    record = run.record
    differences = []
    if record.model.weights_digest != model.weights_digest:
        differences.append(f"backbone={portable_backbone(record.model)}")
    if record.settings.prompt != release.manifest.prompt:
        differences.append(f"prompt={record.settings.prompt}")
    if not is_format_1(record) and record.data.wording != release.dataset(run.config).wording:
        differences.append("other wording")
    return replace(run, name=RowName(ZERO_SHOT, tuple(differences)))
