"""How a table knows a combination: by what its members are, as it knows a run by its settings."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from dgsplits.baselines.combining.members import MemberRun
from dgsplits.baselines.config.spec import RunSpec
from dgsplits.runs.likeness import comparable_settings
from dgsplits.runs.record import Combining, ModelRecord


def describe_combination(members: Sequence[MemberRun], how: Combining) -> dict[str, Any]:
    """The keys of result.json in which it differs from its first member."""
    records = [member.record for member in members]
    first = records[0]
    methods = sorted({record.method for record in records})
    variants = {record.labels.variant for record in records}
    selections = {record.selection for record in records}
    overlap = "keep" if any(record.settings.overlap == "keep" for record in records) else "drop"
    return {
        "method": f"{how} of {len(members)} {'/'.join(methods)}",
        "frozen": any(record.frozen for record in records),
        "selection": first.selection if len(selections) == 1 and how != "greedy-soup" else "validation",
        "selected_before_start": sorted({part for record in records for part in record.selected_before_start}),
        "selected_step": max(record.selected_step for record in records),
        "settings": first.settings.model_dump() | {"draw": 0, "track_test": False, "overlap": overlap},
        "labels": {
            "variant": first.labels.variant if len(variants) == 1 else None,
            "requested": _merged([record.labels.requested for record in records]),
            "nominal": _nominal(members),
        },
    }


def joint_spec(members: Sequence[MemberRun]) -> RunSpec:
    """What the members ran on between them: a row counts as trained on if any of them trained on it."""
    train = _union([member.spec.rows.train for member in members])
    validation = _union([member.spec.rows.validation for member in members]).join(train, on="id", how="anti")
    # Only a member whose head began from text records the wording of the classes.
    spec = max(members, key=lambda member: bool(member.record.data.wording)).spec
    return replace(spec, rows=replace(spec.rows, train=train, validation=validation))


def joint_model(members: Sequence[MemberRun]) -> ModelRecord:
    """An ensemble's. It names no one member's backbone as its own, or a table would take it for that one."""
    models = [member.record.model for member in members]
    optional = ("revision", "weights_digest", "preprocessing", "stored_embeddings", "probe_outputs")
    unshared = [key for key in optional if any(getattr(model, key) != getattr(models[0], key) for model in models)]
    joint = {
        "name": " + ".join(sorted({model.name for model in models})),
        "changed_by": sorted({part for model in models for part in model.changed_by}),
    }
    return models[0].model_copy(update=dict.fromkeys(unshared) | joint)


def _union(tables: list[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(tables).unique("id").sort("id")


def _nominal(members: Sequence[MemberRun]) -> dict[str, Any]:
    comparable = comparable_settings({member.folder: member.record for member in members})
    each = [
        comparable[member.folder] | {"methods": member.record.method, "draws": member.record.settings.draw}
        for member in members
    ]
    return {"seeds": len({member.record.settings.seed for member in members})} | _merged(each)


def _merged(each: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """A setting in which the members differ stands as the list of their values."""
    merged = {}
    for key in dict.fromkeys(key for own in each for key in own):
        values = sorted(str(own.get(key)) for own in each)
        merged[key] = each[0].get(key) if len(set(values)) == 1 else "/".join(values)
    return merged
