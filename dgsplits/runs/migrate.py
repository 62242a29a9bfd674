"""All that dgsplits knows of older run formats. A record is brought up to date as it is read; its files never change.

Format 1 lacks `files`, `scores_digest`, rows.parquet, the subsets of its predictions and some later settings.
Format 2 lacks `caveats`, `pooled` and the groups of its predictions.
Format 3 lacks `overlap`, which was `keep`, and counts no copy of a test image among the validation rows.
It also lacks `jitter_strength`, `grl.adversary` and `batch_norm`, which followed from other settings.
Formats 1 to 3 lack the caveats of a run that broke down.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import polars as pl

from dgsplits.metrics.caveats import Caveat, Kind, merged
from dgsplits.metrics.collapse import one_class_caveats
from dgsplits.runs.own_caveats import recorded_caveats
from dgsplits.runs.record import EPOCH_STEPS, SCALED, ZERO_SHOT, RunRecord

_SOUND_MACRO_F1 = 0.6  # one answer for two classes or more gives about a half at most
# Settings that came later, with the value that they had in effect.
_OPT_IN_SETTINGS = {"batch_seed": 0, "domains_per_step": None}  # those of them that no default ever changes
# An identity names these only where they have another value, so that those of earlier runs still hold.
_IMPLIED_SETTINGS = {
    "sampling": "domains",
    "resize_scale": 1.0,
    "groupdro.over": "domains",
    "overlap": "keep",
    "jitter_strength": 0.3,
    "grl.adversary": "reversal",
}
# The keys that `batch_norm` replaced, each with the value that made it live.
_LIVE_BATCH_NORM = {"domainbed.freeze_bn": False, "erm++.live_batch_norm": True}
_FORMAT_1_SETTINGS = {"color_jitter": True, "center_crop": False, "selection_metric": "accuracy", **_OPT_IN_SETTINGS}
# Format 1 does not record which of its values were drawn or derived, so these are its rules.
_FORMAT_1_SEARCHED = ("lr", "weight_decay", "batch_size", "dropout")
_FORMAT_1_SCALED = ("eval_every", "irm.switch_step", "vrex.switch_step", "lp-ft.probe_steps", "mpa.burn_in")
# A plugin's options may have been drawn too, so only the built-in parts without ranges are sure not to be.
_FORMAT_1_FIXED_PARTS = ("swad", "mpa", "lp-ft", "miro", "sagm", "grl", "idfm", "l2-sp", "wise-ft")


def upgraded_record(content: dict[str, Any]) -> RunRecord:
    """`format_version` stays as it was written."""
    labels = content.get("labels")
    if isinstance(labels, dict) and "scout" in labels:
        renamed = {"inner_run" if key == "scout" else key: value for key, value in labels.items()}
        content = content | {"labels": renamed}
    record = RunRecord.model_validate(content)
    if record.format_version >= 4:
        return record
    if record.format_version == 3:
        return _with_collapse(record, content)
    caveats = merged([*recorded_caveats(record), *_caveats_before_format_3(record)])
    added: dict[str, Any] = {"caveats": [caveat.as_dict() for caveat in caveats]}
    if record.is_pooled:
        added["pooled"] = _pooled_numbers(content)
    return RunRecord.model_validate(content | added)


def _with_collapse(record: RunRecord, content: dict[str, Any]) -> RunRecord:
    stored = {caveat.code for caveat in record.caveats}
    collapse = [caveat.as_dict() for caveat in recorded_caveats(record) if caveat.kind is Kind.VALIDATION_COLLAPSED]
    if not collapse or Kind.VALIDATION_COLLAPSED.code in stored:
        return record
    return RunRecord.model_validate(content | {"caveats": [*content.get("caveats", []), *collapse]})


def unrecorded_caveats(record: RunRecord, read_predictions: Callable[[], pl.DataFrame]) -> list[Caveat]:
    """Those that only its predictions show. They are read only where its macro F1 leaves room for one answer."""
    if record.format_version >= 4 or not record.has_predictions:
        return []
    has_one_model = record.is_pooled or len(record.domains) == 1
    if has_one_model and (getattr(record, "all_macro_f1", None) or 0) > _SOUND_MACRO_F1:
        return []
    return list(one_class_caveats(read_predictions(), record.is_pooled))


def _caveats_before_format_3(record: RunRecord) -> Iterator[Caveat]:
    if record.method == ZERO_SHOT:
        return
    if record.settings.protocol == "given" and record.data.known in ("camelyon17", "iwildcam", "waterbirds"):
        yield Caveat(Kind.UNLIKE_WILDS)
    if record.data.groups_digest:
        yield Caveat(Kind.GROUPS_UNCHECKED)
    if record.settings.protocol == "given" and "dfr" in record.method.split("+"):
        unused = set(record.data.domains) - set(record.data.sources) - set(record.domains)
        if unused:  # these can only have been the official validation domains
            yield Caveat(Kind.FITTED_ON_VALIDATION)


def _pooled_numbers(content: Mapping[str, Any]) -> dict[str, Any]:
    if "given" in content:
        return {f"all_{metric}": value for metric, value in content["given"].items()}
    names = {"all_accuracy": "cwdg_accuracy", "ip_accuracy": "cwdg_ip_accuracy", "oop_accuracy": "cwdg_oop_accuracy"}
    pooled = {new: content.get(old) for new, old in names.items()}
    return pooled | {"intervals": {"all_accuracy": content.get("intervals", {}).get("cwdg_accuracy")}}


def is_format_1(record: RunRecord) -> bool:
    """Such a run records neither its rows, their subsets and its wording, nor whether its saved form was checked."""
    return record.format_version == 1


def settings_in_effect(record: RunRecord) -> dict[str, Any]:
    owners = {"", *record.method.split("+")}
    implied = {key: value for key, value in _IMPLIED_SETTINGS.items() if key.rpartition(".")[0] in owners}
    overlap = "drop" if record.data.overlap_rows_dropped else "keep"  # with nothing to drop, they are the same run
    settings = _FORMAT_1_SETTINGS | implied | record.settings.model_dump() | {"overlap": overlap}
    return settings if record.imported else _with_batch_norm(settings)


def _implied_batch_norm(settings: Mapping[str, Any]) -> str:
    was_freed = any(settings.get(key) is value for key, value in _LIVE_BATCH_NORM.items())
    is_live = was_freed or settings.get("init") == "random" or settings.get("recipe") == "wilds"
    return "live" if is_live and not settings.get("frozen") else "frozen"


def _with_batch_norm(settings: Mapping[str, Any]) -> dict[str, Any]:
    current = {key: value for key, value in settings.items() if key not in _LIVE_BATCH_NORM}
    return {"batch_norm": _implied_batch_norm(settings)} | current


def without_implied(settings: Mapping[str, Any]) -> dict[str, Any]:
    implied = _IMPLIED_SETTINGS | {"batch_norm": _implied_batch_norm(settings)}
    return {key: value for key, value in settings.items() if (key, value) not in implied.items()}


def identity_in_effect(stored: Mapping[str, Any]) -> dict[str, Any]:
    """The content of a settings.json, with the settings that came later and that a user can only have asked for."""
    return _OPT_IN_SETTINGS | _IMPLIED_SETTINGS | _with_batch_norm(stored)


def unrecorded_differences(stored: Mapping[str, Any], identity: Mapping[str, Any], has_plugins: bool) -> list[str]:
    """How a finished run may differ from the one that `identity` describes, unseen by its settings.json."""
    if stored["format_version"] > 1:
        return []
    differences = [f"it has {key}={old}" for key, old in _FORMAT_1_SETTINGS.items() if identity.get(key, old) != old]
    if has_plugins:
        differences.append("it does not record your method's code, so an edit would go unseen")
    return differences


def nominal_settings(record: RunRecord, undrawn: RunRecord | None) -> dict[str, Any]:
    """What stands for each setting that was drawn or derived. `undrawn` is the first draw of the same search."""
    if record.labels.nominal is not None:
        return record.labels.nominal
    defaulted = [key for key in record.settings.model_dump() if key not in record.labels.requested]
    nominal: dict[str, Any] = {}
    if record.settings.draw:
        defaults = undrawn.settings.model_dump() if undrawn else {}
        for key in defaulted:
            part, dot, _ = key.partition(".")
            if key in _FORMAT_1_SEARCHED or (dot and part not in _FORMAT_1_FIXED_PARTS):
                nominal[key] = defaults.get(key, "drawn")
    if record.settings.recipe == "cwdg" and "steps" in defaulted and "clipood" not in record.method.split("+"):
        nominal["steps"] = EPOCH_STEPS.format(30)
        nominal |= {key: SCALED for key in _FORMAT_1_SCALED if key in defaulted}
    return nominal
