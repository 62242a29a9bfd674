"""The runs, among those in some folders, that were made on a release's images."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from dgsplits.errors import DgsplitsError
from dgsplits.metrics.caveats import Caveat, Kind
from dgsplits.release.read import Release
from dgsplits.runs.folder import NO_PREDICTIONS, find_runs, read_record
from dgsplits.runs.gather import Run, pick_runs, read_records
from dgsplits.runs.migrate import is_format_1
from dgsplits.runs.record import ZERO_SHOT, RunRecord
from dgsplits.runs.row_names import RowName

logger = logging.getLogger(__name__)


def runs_on(release: Release, folders: Sequence[Path], any_protocol: bool = False) -> list[Run]:
    """The runs under `folders` that used this release's images under its kind of protocol.

    With `any_protocol`, a CWDG release that has no CWDG run there takes its runs of the other protocols.
    A run is named plain "zero-shot" only if it is the release's own classifier.
    """
    records: dict[Path, RunRecord] = {}
    for folder in folders:
        if not find_runs(folder):
            read_record(folder)  # for the error that says why
        records |= read_records(folder)
    records = _with_predictions(records, folders)
    wants_cwdg = release.kind == "cwdg"
    if any_protocol and not any(record.is_cwdg for record in records.values()):
        wants_cwdg = False
    own = {folder: record for folder, record in records.items() if _is_made_on(release, record, wants_cwdg)}
    if len(own) < len(records):
        left_out = len(records) - len(own)
        logger.warning("Left out %d run(s) that were made on other data or under another protocol.", left_out)
    return [_named_apart(release, run) for run in pick_runs(own)]


def _with_predictions(records: dict[Path, RunRecord], folders: Sequence[Path]) -> dict[Path, RunRecord]:
    kept = {folder: record for folder, record in records.items() if record.has_predictions}
    if records and not kept:
        raise DgsplitsError(f"{folders[0]} holds only {NO_PREDICTIONS}")
    if methods := sorted({record.method for record in records.values() if not record.has_predictions}):
        logger.warning("%s", Caveat(Kind.TOTALS_LEFT_OUT, names=tuple(methods)).text)
    return kept


def _is_made_on(release: Release, record: RunRecord, wants_cwdg: bool) -> bool:
    config = release.manifest.configs.get(record.data.config)
    if config is None or record.data.rows_digest != release.dataset(record.data.config).rows_digest:
        return False
    if wants_cwdg:
        return record.is_cwdg and record.data.assignment == config.assignment_name
    return not record.is_cwdg


def _named_apart(release: Release, run: Run) -> Run:
    model = release.manifest.model
    if run.row != ZERO_SHOT or model is None:
        return run
    record = run.record
    differences = []
    if record.model.weights_digest != model.weights_digest:
        differences.append(f"backbone={record.settings.backbone}")
    if record.settings.prompt != release.manifest.prompt:
        differences.append(f"prompt={record.settings.prompt}")
    if not is_format_1(record) and record.data.wording != release.dataset(run.config).wording:
        differences.append("other wording")
    return replace(run, name=RowName(ZERO_SHOT, tuple(differences)))
