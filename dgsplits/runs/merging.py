"""Bring the runs of several places together, where two of them may hold the same run or use the same name."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dgsplits.runs.likeness import comparable_settings
from dgsplits.runs.misfits import unseen_facts
from dgsplits.runs.places import Place
from dgsplits.runs.record import RunRecord

_FOLDERS = "folders"


@dataclass(frozen=True)
class _Held:
    run: Path
    place: Place
    owner: str  # its pack. All folders are one person's, who can move a run away

    @property
    def record(self) -> RunRecord:
        return self.place.records[self.run]


def merged_records(places: Sequence[Place]) -> dict[Path, RunRecord]:
    """A run that several packs hold counts once. Where packs differ on a method, each gets a row of its own."""
    owners = _owners(places)
    held = {run: _Held(run, place, owners[place.root]) for place in places for run in place.records}
    records = {run: own.record for run, own in held.items()}
    if len(set(owners.values())) < 2:
        return records
    settings = comparable_settings(records)
    methods = defaultdict(list)
    for own in held.values():
        methods[own.record.method, own.record.labels.variant, own.record.imported is None].append(own)
    for namesakes in methods.values():
        rows = _rows(namesakes, settings)
        copies = [pair for row in rows for pair in _twins(row)]
        if any(map(_may_be_two_methods, rows)) or not all(_is_copy(*pair) for pair in copies):
            records |= {own.run: _marked(own) for own in namesakes}
        else:
            for _, copy in copies:
                del records[copy.run]
    return records


def _owners(places: Sequence[Place]) -> dict[Path, str]:
    """A pack goes by its file's name, and namesakes by their order too."""
    owners = {}
    uses = Counter([_FOLDERS])
    for place in places:
        stem = place.root.stem
        uses[stem] += place.is_pack
        name = stem if uses[stem] == 1 else f"{stem} #{uses[stem]}"
        owners[place.root] = name if place.is_pack else _FOLDERS
    return owners


def _rows(namesakes: list[_Held], settings: Mapping[Path, dict[str, Any]]) -> list[list[_Held]]:
    """The runs that a table would average."""
    rows = defaultdict(list)
    for own in namesakes:
        likeness = json.dumps(settings[own.run], sort_keys=True)
        rows[own.record.data.config, own.record.labels.inner_run, likeness].append(own)
    return list(rows.values())


def _twins(row: list[_Held]) -> Iterator[tuple[_Held, _Held]]:
    first: dict[tuple[Any, ...], _Held] = {}
    for own in row:
        settings = own.record.settings
        other = first.setdefault((str(settings.target), settings.seed, settings.draw), own)
        if other.owner != own.owner:
            yield other, own


def _is_copy(first: _Held, second: _Held) -> bool:
    a, b = first.record, second.record
    if (a.data.rows_digest, a.data.split_digest) != (b.data.rows_digest, b.data.split_digest):
        return False
    if not a.has_predictions:
        return a.domains == b.domains
    rows_a, rows_b = (own.place.predictions(own.run).select("id", "prediction") for own in (first, second))
    return rows_a.equals(rows_b)


def _may_be_two_methods(row: list[_Held]) -> bool:
    counts = Counter(own.owner for own in row)
    if len(counts) == 1:
        return False
    if row[0].record.imported:  # nothing but a name ties these together, unless one pack holds them all
        return max(counts.values()) < len(row) - len(list(_twins(row)))
    return _has_unequal_searches(row) or any(unseen_facts(own.record) != unseen_facts(row[0].record) for own in row)


def _has_unequal_searches(row: list[_Held]) -> bool:
    """Merged, the smaller search would vanish into the larger, or pass for it."""
    if row[0].record.selection == "leave-one-domain-out":  # its inner runs did the search, and are a row too
        return False
    draws = defaultdict(set)
    for own in row:
        draws[own.owner].add(own.record.settings.draw)
    return len(set(map(frozenset, draws.values()))) > 1


def _marked(own: _Held) -> RunRecord:
    labels = own.record.labels
    variant = ", ".join(filter(None, [labels.variant, f"from {own.owner}"]))
    return own.record.model_copy(update={"labels": labels.model_copy(update={"variant": variant})})
