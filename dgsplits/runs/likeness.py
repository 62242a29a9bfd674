"""The settings by which two runs are alike but for their seed and target, and so may be averaged."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dgsplits.runs.migrate import nominal_settings, settings_in_effect
from dgsplits.runs.record import EXECUTION_KEYS, ZERO_SHOT, RunRecord

_OWN_TO_A_RUN = ("seed", "target", "draw", "select_step", *EXECUTION_KEYS)
_OF_ZERO_SHOT = ("backbone", "prompt", "protocol", "test_fraction", "selection")


def comparable_settings(records: Mapping[Path, RunRecord]) -> dict[Path, dict[str, Any]]:
    """For each run, all that its result depends on besides its data, seed, target and draw."""
    undrawn = {_search_of(record): record for record in records.values() if record.settings.draw == 0}
    names: dict[str, str] = {}
    comparable = {}
    for folder, record in records.items():
        settings = settings_in_effect(record) | nominal_settings(record, undrawn.get(_search_of(record)))
        if record.model.weights_digest:  # the same weights in another folder are the same backbone
            settings["backbone"] = names.setdefault(record.model.weights_digest, record.settings.backbone)
        if record.method == ZERO_SHOT and not record.imported:
            settings = {key: settings[key] for key in _OF_ZERO_SHOT}
        settings = {key: value for key, value in settings.items() if key not in _OWN_TO_A_RUN}
        comparable[folder] = settings | _beyond_settings(record)
    return comparable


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
