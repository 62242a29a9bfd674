"""Name the rows of a table: runs share a name only if their resolved settings are the same."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dgsplits.metrics.caveats import Kind
from dgsplits.runs.fewer_sources import lacks_sources, single_source
from dgsplits.runs.packs.portable import portable_settings
from dgsplits.runs.record import OWN_NETWORK, ZERO_SHOT, RunRecord

_SELECTION_NOTES = {
    "last": "last step",
    "leave-one-domain-out": "leave-one-domain-out selection",
    "oracle": f"{Kind.SELECTED_ON_TEST.mark}: oracle",
    "test": Kind.SELECTED_ON_TEST.mark,
}
_CHANGED_DEFAULTS = ("batch_norm", "jitter_strength", "grl.adversary")  # older runs had other values, unasked
_WITH_OWN_NOTE = ("selection", "frozen")
_PLACES = {"backbone": -2, "recipe": -1, "eval_every": 1}  # in a name, where other settings have 0


@dataclass(frozen=True)
class RowName:
    method: str
    notes: tuple[str, ...] = ()  # whatever sets the row apart from the others of that method

    def __str__(self) -> str:
        return f"{self.method} ({', '.join(self.notes)})" if self.notes else self.method

    def with_note(self, note: str) -> "RowName":
        return self if note in self.notes else RowName(self.method, (note, *self.notes))

    def without(self, note: str) -> "RowName":
        return RowName(self.method, tuple(other for other in self.notes if other != note))


def setting_note(key: str, value: Any) -> str:
    return f"{key}={_as_text(value)}"


@dataclass
class _Alike:
    """Runs of one method on one config that differ only in seed, target and draw."""

    record: RunRecord
    settings: dict[str, Any]
    folders: list[Path] = field(default_factory=list)
    shown: dict[str, None] = field(default_factory=dict)  # the keys in its name, in order
    lacks_sources: bool = False

    def name(self) -> RowName:
        record = self.record
        notes = [record.labels.variant] if record.labels.variant else []
        has_own_network = record.settings.backbone == OWN_NETWORK
        shown = [key for key in self.shown if not (has_own_network and key == "backbone")]
        keys = sorted(shown, key=lambda key: _PLACES.get(key, 0))
        notes += [setting_note(key, self.settings.get(key)) for key in keys if key not in _WITH_OWN_NOTE]
        if record.frozen:
            notes.append(Kind.FROZEN.mark)
        if record.adaptation:
            notes.append(Kind.ADAPTED_TO_TARGET.mark)
        if has_own_network:
            notes.append("own network")
        if record.imported:
            notes.append(Kind.IMPORTED.mark if record.has_predictions else f"{Kind.IMPORTED.mark} totals")
        if record.selection in _SELECTION_NOTES:
            notes.append(_SELECTION_NOTES[record.selection])
        return RowName(record.method, tuple(notes))


def name_rows(records: Mapping[Path, RunRecord], settings: Mapping[Path, dict[str, Any]]) -> dict[Path, RowName]:
    """A name shows what the user asked for differently, and whatever else it takes to tell the runs apart."""
    requested = {folder: portable_settings(record, record.labels.requested) for folder, record in records.items()}
    requests = defaultdict(list)
    for folder, record in records.items():
        requests[_code_base(record)].append(requested[folder])
    asked_differently = {code_base: _differing(own) for code_base, own in requests.items()}
    if "backbone" not in _differing(list(settings.values())):  # the same weights, asked for by other names
        asked_differently = {code_base: keys - {"backbone"} for code_base, keys in asked_differently.items()}
    groups: dict[tuple[Any, ...], _Alike] = {}
    for folder, record in records.items():
        likeness = json.dumps(settings[folder], sort_keys=True)
        key = (record.method, record.labels.variant, record.data.config, likeness)
        group = groups.setdefault(key, _Alike(record, settings[folder]))
        group.folders.append(folder)
        group.lacks_sources |= lacks_sources(record)
        differing = asked_differently[_code_base(record)]
        group.shown |= dict.fromkeys(key for key in requested[folder] if key in differing & group.settings.keys())
    _show_unasked_differences(list(groups.values()))
    _tell_namesakes_apart(groups.values())
    return {folder: group.name() for group in groups.values() for folder in group.folders}


def _code_base(record: RunRecord) -> str:
    """Settings can be compared only within one."""
    return record.imported.format if record.imported else "dgsplits"


def _show_unasked_differences(groups: list[_Alike]) -> None:
    """These vary with no word from the user, and must show even between methods and between datasets."""
    ours = [group for group in groups if not group.record.imported]
    _show_if_differing([group for group in ours if not group.record.settings.frozen], ["precision"])
    _show_if_differing([group for group in ours if "overlap" in group.settings], ["overlap"])
    _show_default_backbone([group for group in ours if group.record.method != ZERO_SHOT])
    _show_changed_defaults([group for group in ours if not group.record.settings.frozen])
    _show_where_set(groups, "held_out")
    _show_fewer_sources(groups)
    _show_where_set([group for group in groups if group.record.method != ZERO_SHOT], "search")
    by_method = defaultdict(list)
    for group in groups:
        by_method[group.record.method, _code_base(group.record)].append(group)
    for own in by_method.values():
        _show_if_differing(own, ["code", "search"])


def _show_changed_defaults(groups: list[_Alike]) -> None:
    """Among the runs that would have the same default today. One that was asked for is in its row's name already."""
    peers = defaultdict(list)
    for group in groups:
        for key in (key for key in _CHANGED_DEFAULTS if key in group.settings and key not in group.shown):
            is_the_methods_own = (key, group.settings[key]) == ("batch_norm", "live") and "erm++" in group.record.method
            if not is_the_methods_own:
                peers[key, group.settings.get("recipe"), group.settings.get("init")].append(group)
    for (key, _, _), own in peers.items():
        _show_if_differing(own, [key])


def _show_fewer_sources(groups: list[_Alike]) -> None:
    """Even where every row has as few, since none may pass for leave-one-domain-out."""
    for group in groups:
        if group.lacks_sources or single_source(group.record):
            group.shown |= dict.fromkeys(key for key in ("sources", "cells") if group.settings.get(key))
        if group.settings["held_out"] and not group.record.is_pooled and group.record.method != ZERO_SHOT:
            group.shown["held_out"] = None


def _show_default_backbone(groups: list[_Alike]) -> None:
    """Beside rows that name another. One that varies by dataset would split a row, so it is left to the notes."""
    unnamed = [group for group in groups if "backbone" not in group.shown]
    if "backbone" not in _differing([group.settings for group in unnamed]):
        _show_if_differing(groups, ["backbone"])


def _show_where_set(groups: list[_Alike], key: str) -> None:
    if key in _differing([group.settings for group in groups]):
        for group in (group for group in groups if group.settings[key]):
            group.shown[key] = None


def _tell_namesakes_apart(groups: Iterable[_Alike]) -> None:
    namesakes = defaultdict(list)
    for group in groups:
        namesakes[group.name(), group.record.data.config, group.record.settings.protocol].append(group)
    for own in namesakes.values():
        _show_if_differing(own, dict.fromkeys(key for group in own for key in group.settings))


def _show_if_differing(groups: list[_Alike], keys: Iterable[str]) -> None:
    differing = _differing([group.settings for group in groups])
    shown = dict.fromkeys(key for key in keys if key in differing)
    for group in groups:
        group.shown |= shown


def _differing(mappings: list[dict[str, Any]]) -> set[str]:
    keys = {key for mapping in mappings for key in mapping}
    return {key for key in keys if len({_as_text(mapping.get(key)) for mapping in mappings}) > 1}


def _as_text(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(str, value))
    return "none" if value is None else str(value)
