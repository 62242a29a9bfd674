"""A leaderboard as a table with its notes, and as a figure."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import polars as pl
from matplotlib.figure import Figure

from dgsplits._utils.text import markdown_table
from dgsplits.errors import examples
from dgsplits.metrics.caveats import Caveat
from dgsplits.ranking.standings import REFERENCE, SEEDS, as_statistic
from dgsplits.runs.difference_figure import draw_differences
from dgsplits.runs.grids import as_text
from dgsplits.runs.tables import baseline_note

TITLES = {
    "ip": "IP",
    "oop": "OOP",
    "all": "All",
    "matched_ip": "Matched IP",
    "matched_oop": "Matched OOP",
    "cwdg": "CWDG",
}
_DRAWN_SPLITS = ("all", "oop", "matched_oop", "cwdg")


def ranked_methods(table: pl.DataFrame, split: str = "all") -> list[str]:
    """The best on `split` first. Last come those that lack a seed, perhaps their worst, or that saw the target."""
    accuracy = pl.col("accuracy").filter(split=split).first()
    lacks_seeds = (pl.col("seeds").filter(split=split) < len(SEEDS)).any()
    methods = table.group_by("method").agg(pl.col("saw_target").any(), accuracy, lacks_seeds=lacks_seeds)
    ranked = methods.sort("saw_target", "lacks_seeds", -pl.col("accuracy"), "method", nulls_last=True)
    return ranked["method"].to_list()


def as_markdown(table: pl.DataFrame, methods: Sequence[str]) -> str:
    seeds = _most_seeds(table)
    entries = {(row["method"], row["split"]): as_text(as_statistic(row), seeds) for row in table.iter_rows(named=True)}
    splits = splits_of(table, list(TITLES))
    rows = [[method, *(entries.get((method, split), "-") for split in splits)] for method in methods]
    return markdown_table(["Method", *(TITLES[split] for split in splits)], rows)


def draw(table: pl.DataFrame, caveats: Sequence[Caveat] = (), reference: str = REFERENCE) -> Figure:
    order = {method: place for place, method in enumerate(ranked_methods(table))}
    rows = sorted(table.to_dicts(), key=lambda row: order[row["method"]])
    splits = splits_of(table, _DRAWN_SPLITS)
    columns = {TITLES[split]: [as_statistic(row) for row in rows if row["split"] == split] for split in splits}
    return draw_differences(columns, reference, "Accuracy", caveats)


def _most_seeds(table: pl.DataFrame) -> int:
    return max(table["seeds"])


def splits_of(table: pl.DataFrame, wanted: Sequence[str]) -> list[str]:
    present_splits = set(table["split"])
    return [split for split in wanted if split in present_splits]


def table_notes(table: pl.DataFrame) -> Iterator[str]:
    """How to read the table."""
    splits = splits_of(table, list(TITLES))
    yield (
        "Accuracy in percent, in the order of All: the mean over the held-out domains and "
        f"{_most_seeds(table)} seeds, or n where it is given, and its standard error."
    )
    if "cwdg" in splits:
        yield "CWDG is pooled over the test rows of one assignment. These are other rows, so compare within the column."
    for part in ("ip", "oop"):
        if part not in splits:
            yield f"The release's own split has no {TITLES[part]} row, so that column is left out."
    yield baseline_note(REFERENCE)


def failure_notes(failed: Mapping[str, str]) -> Iterator[str]:
    runs_by_reason = defaultdict(list)
    for run, reason in failed.items():
        runs_by_reason[reason].append(run)
    for reason, runs in runs_by_reason.items():
        yield f"{examples(runs, 1)} failed: {reason}"
