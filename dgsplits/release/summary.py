"""The counts that a card shows and that a build ends with."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import polars as pl

from dgsplits._utils.local_paths import without_path
from dgsplits._utils.text import percent, plain_table
from dgsplits.metrics.caveats import Caveat, Footnotes, codes_of, merged
from dgsplits.metrics.ipoop.answers import Answers
from dgsplits.metrics.ipoop.counts import PARTS
from dgsplits.release.manifest import ConfigInfo, Manifest
from dgsplits.release.split_notes import SplitNotes, small_parts_line, split_notes
from dgsplits.release.zero_shot import mean_caveats, zero_shot_answers
from dgsplits.splits.rule import ADOPTED_SUBSETS, SUBSETS, Rule

CountTable = tuple[list[str], list[list[object]]]
_MATCHED_IS_RELATIVE = (
    "A matched split is relative: OOP images are the least aligned of their kind, and need not be new to the model."
)
_MOST_GRID_CLASSES = 12


def render_summary(manifest: Manifest, tables: Mapping[str, pl.DataFrame]) -> str:
    """The counts, the rule, and the caveats that apply. `tables` are by config."""
    checked = manifest.configs if manifest.kind == "ipoop" else {}
    notes = {name: split_notes(manifest, config.dataset, tables[name]) for name, config in checked.items()}
    caveats = merged(caveat for own in notes.values() for caveat in own.caveats)
    rule = manifest.thresholds
    parts = [_counts(name, config, tables[name], rule, caveats) for name, config in manifest.configs.items()]
    if notes:
        parts.append("\n".join([_rule_line(manifest, tables), *_caveat_lines(rule, notes, caveats)]))
    return "\n\n".join(parts)


def _counts(name: str, config: ConfigInfo, table: pl.DataFrame, rule: Rule | None, caveats: Sequence[Caveat]) -> str:
    title = f"{name}: " + ", ".join(f"{count:,} {split}" for split, count in config.counts.items())
    if not config.assignment:
        legend = " (zero-shot accuracy is in percent; the last row has its mean)" if "zero_shot_label" in table else ""
        return f"{title}{legend}\n{plain_table(*count_rows(table, rule, caveats))}"
    if len(config.assignment) > _MOST_GRID_CLASSES:
        return f"{title} ({config.assignment_name}); the card shows the grid"
    return f"{title} ({config.assignment_name})\n{plain_table(*cwdg_grid(table, config.assignment))}"


def _rule_line(manifest: Manifest, tables: Mapping[str, pl.DataFrame]) -> str:
    if manifest.thresholds is None:
        return "This split was adopted as it was given, so the release has no scores and no rule."
    is_audited = any("verdict" in dataset.columns for dataset in manifest.datasets.values())
    overrides = " An audit's verdicts override the rule." if is_audited else ""
    return f"Rule: {manifest.thresholds.describe(tables.values())}.{overrides}"


def _caveat_lines(rule: Rule | None, notes: Mapping[str, SplitNotes], caveats: Sequence[Caveat]) -> list[str]:
    """The verdict of the check, then the gravest first, and each once, however many configs have it."""
    unsound: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for name, own in notes.items():
        if own.faults:
            unsound[tuple(own.faults)].append(name)
    lines = [notes[names[0]].warning(", ".join(names)) for names in unsound.values()]
    if sound := [name for name, own in notes.items() if not own.faults]:
        lines.append(f"The split of {', '.join(sound)} passes its check." if unsound else "The split passes its check.")
    if rule is None:  # so there is no accuracy for a mark to stand on
        return lines + [small_parts_line(own.small_parts) for own in notes.values() if own.small_parts]
    return [*lines, *Footnotes(caveats).lines(), *rule_limits(rule)]


def rule_limits(rule: Rule) -> list[str]:
    """What a reader should not conclude from a split by this rule."""
    limits = [_MATCHED_IS_RELATIVE] if rule.is_matched else []
    if rule.control:
        limits.append(
            f"This split controls for {without_path(rule.control.name)}: OOP rows are chosen to be as hard as IP rows "
            "for a linear classifier on those features. Difficulty that it cannot see may remain."
        )
    return limits


def count_rows(table: pl.DataFrame, rule: Rule | None, caveats: Sequence[Caveat]) -> CountTable:
    """Subset counts by domain, and zero-shot accuracy where there are scores. The last row sums and averages them."""
    has_scores = "zero_shot_label" in table
    subsets = _possible_subsets(table, rule) if rule and has_scores else ADOPTED_SUBSETS
    counts = {subset: (pl.col("subset") == subset).sum() for subset in subsets}
    by_domain = table.group_by("domain").agg(**counts).sort("domain")
    counted = pl.concat([by_domain, by_domain.select(pl.lit("all domains").alias("domain"), pl.col(subsets).sum())])
    if has_scores:
        answers = zero_shot_answers(table)
        accuracies = {f"zero-shot {part}": _accuracies(answers, part, Footnotes(caveats)) for part in PARTS}
        counted = counted.hstack(pl.DataFrame(accuracies))
    return counted.columns, [list(row) for row in counted.rows()]


def _possible_subsets(table: pl.DataFrame, rule: Rule) -> tuple[str, ...]:
    """A column of zeros would read as "none found" where nothing looked for such rows."""
    found = set(table["subset"].unique())
    is_verified = rule.filter == "verified"
    is_looked_for = {
        "mislabeled": is_verified or rule.low is not None or "verdict" in table,
        "ocr": not rule.text_unread if is_verified else rule.high is not None,
    }
    return tuple(subset for subset in SUBSETS if subset in found or is_looked_for.get(subset, True))


def _accuracies(answers: Answers, part: str, footnotes: Footnotes) -> list[str]:
    """In each domain, and then their mean."""
    (by_domain,) = answers.scores("accuracy", part).values()
    mean = percent(answers.mean("accuracy", part).value) + footnotes.marks(codes_of(mean_caveats(answers, part)))
    return [*(percent(score.value) for score in by_domain.values()), mean]


def cwdg_grid(table: pl.DataFrame, assignment: Mapping[str, str]) -> CountTable:
    counts = {(label, domain): count for label, domain, count in table.group_by("label", "domain").len().rows()}
    domains = sorted({domain for _, domain in counts})

    def cell(label: str, domain: str) -> str:
        count = f"{counts.get((label, domain), 0):,}"
        return f"{count} (test)" if assignment[label] == domain else count

    rows: list[list[object]] = [[label, *(cell(label, domain) for domain in domains)] for label in assignment]
    return ["class", *domains], rows


def dominant_dropped_class(table: pl.DataFrame) -> tuple[str, int, int] | None:
    """The class that makes up most of the rows that the rule dropped, with its count and theirs."""
    if "verdict" in table:
        table = table.filter(pl.col("verdict").ne_missing("wrong"))
    dropped = table.filter(pl.col("subset").is_in(["mislabeled", "ocr"]))["label"]
    if len(dropped) < 3:
        return None
    label, count = dropped.value_counts(sort=True).row(0)
    return (label, count, len(dropped)) if 2 * count > len(dropped) else None
