"""The counts that a card shows and that a build ends with."""

from collections.abc import Mapping

import polars as pl

from dgsplits._utils.text import percent, plain_table
from dgsplits.metrics.caveats import marks
from dgsplits.metrics.ipoop.answers import Answers
from dgsplits.metrics.ipoop.counts import PARTS
from dgsplits.release.manifest import Manifest
from dgsplits.release.split_notes import split_notes
from dgsplits.release.zero_shot import mean_caveats, zero_shot_answers
from dgsplits.splits.rule import ADOPTED_SUBSETS, SUBSETS, Rule

CountTable = tuple[list[str], list[list[object]]]
_MATCHED_IS_RELATIVE = (
    "A matched split is relative: OOP is the least aligned share of each domain and class, however well the model "
    "knows them. It does not show that any image is new to the model."
)
_MOST_GRID_CLASSES = 12


def render_summary(manifest: Manifest, tables: Mapping[str, pl.DataFrame]) -> str:
    """`tables` are by config."""
    parts = []
    for name, config in manifest.configs.items():
        title = f"{name}: " + ", ".join(f"{count:,} {split}" for split, count in config.counts.items())
        if not config.assignment:
            parts.append(f"{title}\n{plain_table(*count_rows(tables[name]))}")
            parts.append("\n".join(split_notes(manifest, config.dataset, tables[name]).lines()))
        elif len(config.assignment) <= _MOST_GRID_CLASSES:
            grid = plain_table(*cwdg_grid(tables[name], config.assignment))
            parts.append(f"{title} ({config.assignment_name})\n{grid}")
        else:
            parts.append(f"{title} ({config.assignment_name}); the card shows the grid")
    if manifest.kind == "ipoop":
        parts.append("\n".join(_rule_lines(manifest, tables)))
    return "\n\n".join(parts)


def _rule_lines(manifest: Manifest, tables: Mapping[str, pl.DataFrame]) -> list[str]:
    rule = manifest.thresholds
    if rule is None:
        return ["This split was adopted as it was given, so the release has no scores and no rule."]
    lines = [
        "Accuracies are in percent. A table's last row has their mean over domains.",
        f"Rule: {rule.describe(tables.values())}.",
    ]
    lines += rule_limits(rule)
    if any("verdict" in dataset.columns for dataset in manifest.datasets.values()):
        lines.append("An audit's verdicts override the rule.")
    elif rule.filter == "score" and rule.low is None and rule.high is None:
        lines.append(
            "These thresholds drop nothing, because a low score alone does not show a wrong label. "
            "Adding --filter verified to them drops wrong and written labels."
        )
    return lines


def rule_limits(rule: Rule) -> list[str]:
    """What a reader should not conclude from a split by this rule."""
    limits = [_MATCHED_IS_RELATIVE] if rule.is_matched else []
    if rule.control:
        limits.append(
            f"This split controls for {rule.control.name}: OOP rows are chosen to be as hard as IP rows for a linear "
            "classifier on those features. Difficulty that it cannot see may remain."
        )
    return limits


def count_rows(table: pl.DataFrame) -> CountTable:
    """Subset counts by domain, and zero-shot accuracy where there are scores. The last row sums and averages them."""
    has_scores = "zero_shot_label" in table
    subsets = SUBSETS if has_scores else ADOPTED_SUBSETS
    counts = {subset: (pl.col("subset") == subset).sum() for subset in subsets}
    by_domain = table.group_by("domain").agg(**counts).sort("domain")
    counted = pl.concat([by_domain, by_domain.select(pl.lit("all domains").alias("domain"), pl.col(subsets).sum())])
    if has_scores:
        answers = zero_shot_answers(table)
        counted = counted.with_columns(pl.Series(f"zero-shot {part}", _accuracies(answers, part)) for part in PARTS)
    return counted.columns, [list(row) for row in counted.rows()]


def _accuracies(answers: Answers, part: str) -> list[str]:
    """In each domain, and then their mean."""
    (by_domain,) = answers.scores("accuracy", part).values()
    mean = percent(answers.mean("accuracy", part).value) + marks(caveat.kind for caveat in mean_caveats(answers, part))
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
