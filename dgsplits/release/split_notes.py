"""The check of a dataset's split, in words: for the summary, the card and a build's warning."""

from dataclasses import dataclass, replace

import polars as pl

from dgsplits._utils.text import percent
from dgsplits.metrics.caveats import Caveat, Footnotes, merged
from dgsplits.metrics.ipoop.means import SMALL_CELL
from dgsplits.release.manifest import Manifest
from dgsplits.release.zero_shot import mean_caveats, zero_shot_answers
from dgsplits.splits.soundness import ClassMix, SplitCheck, check_split
from dgsplits.splits.thresholds import preset_of

_MOST_SHOWN = 8
# A third of the 15% that a preset is meant to give, and three times it.
_USUAL_OOP_SHARES = (0.05, 0.45)
_AT_CHANCE = "the model is no better than a constant answer, luck aside, so its scores do not show what it knows"


@dataclass(frozen=True)
class SplitNotes:
    facts: list[str]
    faults: list[str]  # why the split is unsound; none for a sound one
    small_parts: list[str]
    caveats: list[Caveat]  # of the zero-shot means
    has_faulty_parts: bool  # another rule can mend these, but not a scorer at chance
    is_scorer_at_chance: bool

    def warning(self, where: str = "this split") -> str:
        return f"The gap on {where} can mislead: {'; '.join(self.faults)}."

    def lines(self) -> list[str]:
        return [self.warning(), *self.facts] if self.faults else self.facts


def split_notes(manifest: Manifest, dataset: str, table: pl.DataFrame) -> SplitNotes:
    check = check_split(table)
    part_faults = _part_faults(check, manifest, dataset)
    is_at_chance = bool(check.zero_shot and check.zero_shot.is_at_chance)
    caveats = _caveats(table, check)
    return SplitNotes(
        [*_facts(check), *Footnotes(caveats).lines()],
        [*part_faults, _AT_CHANCE] if is_at_chance else part_faults,
        small_parts=_small_parts(check),
        caveats=caveats,
        has_faulty_parts=bool(part_faults),
        is_scorer_at_chance=is_at_chance,
    )


def _caveats(table: pl.DataFrame, check: SplitCheck) -> list[Caveat]:
    """Their marks stand on the zero-shot means of the counts, where there are any."""
    answers = zero_shot_answers(table)
    found = merged(caveat for part in ("ip", "oop") for caveat in mean_caveats(answers, part))
    return [replace(caveat, is_marked=check.zero_shot is not None) for caveat in found]


def _facts(check: SplitCheck) -> list[str]:
    majority = f"always answering the commonest class, {check.majority_class!r}, gets {percent(check.majority_share)}"
    if check.zero_shot:
        lowest_first = sorted(check.zero_shot.by_class.items(), key=lambda item: item[1])
        by_class = _first_few([f"{label} {percent(accuracy)}" for label, accuracy in lowest_first])
        facts = [
            f"Pooled over all rows, zero-shot gets {percent(check.zero_shot.accuracy)} and {majority}.",
            f"Zero-shot by class, lowest first: {by_class}.",
        ]
    else:
        facts = [f"Pooled over all rows, {majority}."]
    if check.class_mix:
        facts.append(_class_mix_fact(check.class_mix, check.majority_class))
    if small := _small_parts(check):
        facts.append(small_parts_line(small))
    return facts


def small_parts_line(parts: list[str]) -> str:
    return f"The parts with few rows: {_first_few(parts)}."


def _small_parts(check: SplitCheck) -> list[str]:
    return [f"{domain} {part} ({rows or 'empty'})" for domain, part, rows in check.part_sizes if rows < SMALL_CELL]


def _class_mix_fact(mix: ClassMix, majority_class: str) -> str:
    distance = f"The class distance between IP and OOP is {mix.distance:.2f} (0 is the same mix of classes)."
    if not mix.constant_gaps:
        return distance
    answers = dict.fromkeys([majority_class, mix.worst_answer])
    gaps = " and ".join(f"{100 * mix.constant_gaps[label]:+.1f} for {label!r}" for label in answers)
    return f"{distance} A constant answer's gap is {gaps}, the largest of any class."


def _part_faults(check: SplitCheck, manifest: Manifest, dataset: str) -> list[str]:
    faults = []
    if empty := [part for part, rows in (("ip", check.ip_rows), ("oop", check.oop_rows)) if not rows]:
        faults.append(f"it has no {' or '.join(empty)} row")
    elif check.class_mix and not check.class_mix.constant_gaps:
        faults.append("no domain has both ip and oop rows")
    if check.class_mix and check.class_mix.is_confounded:
        faults.append("IP and OOP hold different classes, so the mix of classes alone can make or hide a gap")
    least, most = _USUAL_OOP_SHARES
    if _is_foreign_preset(manifest, dataset) and not least <= check.oop_share <= most:
        faults.append(f"the preset was fitted on other data, and calls {check.oop_share:.0%} of these rows OOP")
    return faults


def _is_foreign_preset(manifest: Manifest, dataset: str) -> bool:
    if not (manifest.model and manifest.thresholds and manifest.thresholds.origin == "preset"):
        return False
    preset = preset_of(manifest.model.model_dump())
    return preset is not None and manifest.datasets[dataset].known not in preset.fitted_on


def _first_few(items: list[str]) -> str:
    shown = ", ".join(items[:_MOST_SHOWN])
    return shown if len(items) <= _MOST_SHOWN else f"{shown} and {len(items) - _MOST_SHOWN:,} more"
