"""Runs that trained on fewer domains than all those that they did not test."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from dgsplits.metrics.rows import HELD_OUT, SINGLE_SOURCE
from dgsplits.runs.record import ZERO_SHOT, RunRecord


def untested_domains(record: RunRecord) -> list[str]:
    return sorted(set(record.data.domains) - set(record.domains))


def single_source(record: RunRecord) -> str | None:
    """None under any other protocol."""
    return untested_domains(record)[0] if record.settings.protocol == SINGLE_SOURCE else None


def lacks_sources(record: RunRecord) -> bool:
    """Whether it would pass for leave-one-domain-out, though some domain was neither a source nor a target."""
    if record.settings.protocol != HELD_OUT or record.imported or record.method == ZERO_SHOT:
        return False
    is_chosen = getattr(record.settings, "sources", None) or record.settings.cells
    return bool(is_chosen and set(untested_domains(record)) - set(record.data.sources))


def as_single_source(records: Mapping[Path, RunRecord]) -> dict[Path, RunRecord]:
    """To hold out all the domains but one, and to do so for several in turn, is that protocol by another name."""
    candidates = {folder: record for folder, record in records.items() if _holds_out_all_but_one(record)}
    sources = defaultdict(set)
    for record in candidates.values():
        sources[record.data.config].update(untested_domains(record))
    in_turn = {folder: record for folder, record in candidates.items() if len(sources[record.data.config]) > 1}
    return {**records, **{folder: _restated(record) for folder, record in in_turn.items()}}


def _holds_out_all_but_one(record: RunRecord) -> bool:
    if record.settings.protocol != HELD_OUT or record.trained_on_target or record.settings.cells:
        return False
    return record.has_predictions and len(record.domains) > 1 and len(untested_domains(record)) == 1


def _restated(record: RunRecord) -> RunRecord:
    changes = {"protocol": SINGLE_SOURCE, "target": None, "sources": untested_domains(record)}
    return record.model_copy(update={"settings": record.settings.model_copy(update=changes)})
