"""The settings by which two runs are alike but for their seed and target, and so may be averaged."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dgsplits.runs.record import EXECUTION_KEYS, RunRecord

EPOCH_STEPS = "30 epochs"
SCALED = "scaled with the steps"
_OWN_TO_A_RUN = ("seed", "target", "draw", "select_step", *EXECUTION_KEYS)
_OF_ZERO_SHOT = ("backbone", "prompt", "protocol", "test_fraction", "selection")

# Format 1 does not record which of its values were drawn or derived, so these are its rules.
_FORMAT_1_SEARCHED = ("lr", "weight_decay", "batch_size", "dropout")
_FORMAT_1_SCALED = ("eval_every", "irm.switch_step", "vrex.switch_step", "lp-ft.probe_steps", "mpa.burn_in")
# Settings that came later, with the value that they had in effect.
OPT_IN_SETTINGS = {"batch_seed": 0, "domains_per_step": None}  # those of them that no default ever changes
FORMAT_1_SETTINGS = {"color_jitter": True, "center_crop": False, "selection_metric": "accuracy", **OPT_IN_SETTINGS}


def comparable_settings(records: Mapping[Path, RunRecord]) -> dict[Path, dict[str, Any]]:
    """For each run, all that its result depends on besides its data, seed, target and draw."""
    undrawn = {_search_of(record): record for record in records.values() if record.settings.draw == 0}
    names: dict[str, str] = {}
    comparable = {}
    for folder, record in records.items():
        settings = FORMAT_1_SETTINGS | record.settings.model_dump()
        if record.labels.nominal is None:
            settings |= _nominal_of_format_1(record, undrawn.get(_search_of(record)))
        else:
            settings |= record.labels.nominal
        if record.model.weights_digest:  # the same weights in another folder are the same backbone
            settings["backbone"] = names.setdefault(record.model.weights_digest, record.settings.backbone)
        if record.method == "zero-shot":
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
    }


def _search_of(record: RunRecord) -> tuple[Any, ...]:
    requested = sorted((key, str(value)) for key, value in record.labels.requested.items())
    return record.method, record.data.config, record.labels.variant, str(requested)


def _nominal_of_format_1(record: RunRecord, undrawn: RunRecord | None) -> dict[str, Any]:
    settings = record.settings.model_dump()
    defaulted = [key for key in settings if key not in record.labels.requested]
    nominal: dict[str, Any] = {}
    if record.settings.draw:
        defaults = undrawn.settings.model_dump() if undrawn else {}
        for key in defaulted:
            part, dot, _ = key.partition(".")
            # A plugin's options may have been drawn too, so only the built-in parts without ranges are sure not to be.
            is_fixed_part = part in ("swad", "mpa", "lp-ft", "miro", "sagm", "grl", "idfm", "l2-sp", "wise-ft")
            if key in _FORMAT_1_SEARCHED or (dot and not is_fixed_part):
                nominal[key] = defaults.get(key, "drawn")
    if record.settings.recipe == "cwdg" and "steps" in defaulted and "clipood" not in record.method.split("+"):
        nominal["steps"] = EPOCH_STEPS
        nominal |= {key: SCALED for key in _FORMAT_1_SCALED if key in defaulted}
    return nominal
