"""How a table knows a combination: by what its members are, as it knows a run by its settings."""

from collections.abc import Sequence
from typing import Any

from dgsplits.baselines.combining.members import MemberRun
from dgsplits.runs.likeness import comparable_settings
from dgsplits.runs.record import Combining


def describe_combination(members: Sequence[MemberRun], how: Combining) -> dict[str, Any]:
    """The keys of result.json in which it differs from its first member."""
    records = [member.record for member in members]
    first = records[0]
    methods = sorted({record.method for record in records})
    variants = {record.labels.variant for record in records}
    selections = {record.selection for record in records}
    return {
        "method": f"{how} of {len(members)} {'/'.join(methods)}",
        "frozen": any(record.frozen for record in records),
        "selection": first.selection if len(selections) == 1 and how != "greedy-soup" else "validation",
        "selected_before_start": sorted({part for record in records for part in record.selected_before_start}),
        "selected_step": max(record.selected_step for record in records),
        "settings": first.settings.model_dump() | {"draw": 0, "track_test": False},
        "labels": {
            "variant": first.labels.variant if len(variants) == 1 else None,
            "requested": first.labels.requested,
            "nominal": _nominal(members),
        },
    }


def _nominal(members: Sequence[MemberRun]) -> dict[str, Any]:
    """A setting in which the members differ stands as the list of their values."""
    comparable = comparable_settings({member.folder: member.record for member in members})
    each = [
        comparable[member.folder] | {"methods": member.record.method, "draws": member.record.settings.draw}
        for member in members
    ]
    nominal: dict[str, Any] = {"seeds": len({member.record.settings.seed for member in members})}
    for key in dict.fromkeys(key for own in each for key in own):
        values = sorted(str(own.get(key)) for own in each)
        nominal[key] = each[0].get(key) if len(set(values)) == 1 else "/".join(values)
    return nominal
