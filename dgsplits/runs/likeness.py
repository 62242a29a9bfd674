"""The settings by which two runs are alike but for their seed and target, and so may be averaged."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dgsplits.metrics.caveats import Kind
from dgsplits.runs.fewer_sources import single_source
from dgsplits.runs.migrate import nominal_settings, settings_in_effect
from dgsplits.runs.packs.portable import portable_settings
from dgsplits.runs.record import EXECUTION_KEYS, ZERO_SHOT, RunRecord

_OWN_TO_A_RUN = ("seed", "target", "draw", "select_step", "overlap", "outer_target", *EXECUTION_KEYS)
_OVERLAP_CAVEATS = {Kind.TEST_IMAGES_IN_TRAINING.code, Kind.GROUPS_SHARED.code}
_OF_ZERO_SHOT = ("backbone", "prompt", "protocol", "test_fraction", "selection")


def comparable_settings(records: Mapping[Path, RunRecord]) -> dict[Path, dict[str, Any]]:
    """For each run, all that its result depends on besides its data, seed, target and draw."""
    undrawn = {_search_of(record): record for record in records.values() if record.settings.draw == 0}
    names: dict[str, str] = {}
    comparable = {}
    for folder, record in records.items():
        settings = settings_in_effect(record) | nominal_settings(record, undrawn.get(_search_of(record)))
        settings = portable_settings(record, settings)  # so that a run is like its copy in a pack
        if record.model.weights_digest:  # the same weights in another folder are the same backbone
            settings["backbone"] = names.setdefault(record.model.weights_digest, settings["backbone"])
        if record.method == ZERO_SHOT and not record.imported:
            settings = {key: settings[key] for key in _OF_ZERO_SHOT}
        settings = {key: value for key, value in settings.items() if key not in _OWN_TO_A_RUN}
        if source := single_source(record):
            settings["sources"] = [source]
        comparable[folder] = settings | _beyond_settings(record)
    for folder, overlap in _overlap_settings(records).items():
        comparable[folder]["overlap"] = overlap
    return comparable


def _overlap_settings(records: Mapping[Path, RunRecord]) -> dict[Path, str]:
    """Where a target has no overlap, `drop` and `keep` give the same run, so it joins its method's other runs.

    A method that met no overlap on any target is left out.
    """
    trained = {folder: record for folder, record in records.items() if _could_drop(record)}
    by_rows = defaultdict(list)
    for record in trained.values():
        by_rows[_rows_of(record)].append(record)
    in_effect = defaultdict(set)
    for record in (record for own in by_rows.values() if _have_overlap(own) for record in own):
        in_effect[_family_of(record)].add(record.settings.overlap)
    settings: dict[Path, str] = {}
    for folder, record in trained.items():
        if values := in_effect[_family_of(record)]:
            settings[folder] = record.settings.overlap if record.settings.overlap in values else min(values)
    return settings


def _could_drop(record: RunRecord) -> bool:
    return record.method != ZERO_SHOT and not record.imported and record.settings.protocol != "given"


def _rows_of(record: RunRecord) -> str:
    """The same for runs that choose from the same rows."""
    settings = record.settings.model_dump()
    chosen = [settings.get(key) for key in ("protocol", "target", "sources", "cells", "test_fraction")]
    return str([record.data.config, *chosen])


def _family_of(record: RunRecord) -> tuple[Any, ...]:
    return record.method, record.labels.variant, record.data.config, record.settings.protocol


def _have_overlap(records: list[RunRecord]) -> bool:
    """One run can vouch for the others, as an older format does not record every overlap."""
    codes = [{caveat.code for caveat in record.caveats} for record in records]
    if any(record.data.overlap_rows_dropped for record in records) or any(own & _OVERLAP_CAVEATS for own in codes):
        return True
    return all(Kind.GROUPS_UNCHECKED.code in own for own in codes)


def _beyond_settings(record: RunRecord) -> dict[str, Any]:
    code = [digest[:8] for _, digest in sorted(record.code.plugins.items())]
    target = record.settings.target
    return {
        "held_out": f"{len(target)} domains" if isinstance(target, list) else None,
        "code": "+".join(code) or None,
        "wording": record.data.wording or None,
        "stored_embeddings": record.model.stored_embeddings,
        "imported": record.imported and record.imported.format,
        "totals": not record.has_predictions,
    }


def _search_of(record: RunRecord) -> tuple[Any, ...]:
    requested = sorted((key, str(value)) for key, value in record.labels.requested.items())
    return record.method, record.data.config, record.labels.variant, str(requested)
