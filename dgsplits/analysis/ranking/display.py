"""A leaderboard as a table with its notes, and as a figure."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import polars as pl
from matplotlib.figure import Figure

from dgsplits._utils.text import markdown_table, percent, percent_span
from dgsplits.analysis.ranking.standings import REFERENCE, SEEDS, Standings, as_statistic
from dgsplits.metrics.caveats import Caveat, Kind
from dgsplits.tables.difference_figure import draw_differences
from dgsplits.tables.grids import as_text
from dgsplits.tables.rendering import baseline_note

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
    """The best on `split` first. Last come those that lack a seed, are on other rows, or saw the target."""
    accuracy = pl.col("accuracy").filter(split=split).first()
    lacks_seeds = (pl.col("seeds").filter(split=split) < len(SEEDS)).any()
    other_rows = pl.col("caveats").cast(str).filter(split=split).str.contains(Kind.OTHER_ROWS.code).any()
    methods = table.group_by("method").agg(
        pl.col("saw_target").any(), accuracy, other_rows=other_rows, lacks_seeds=lacks_seeds
    )
    ranked = methods.sort("saw_target", "other_rows", "lacks_seeds", -pl.col("accuracy"), "method", nulls_last=True)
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


def table_notes(table: pl.DataFrame, protocol: str) -> Iterator[str]:
    """How to read the table."""
    splits = splits_of(table, list(TITLES))
    seeds = _most_seeds(table)
    fewer = " An entry with fewer seeds gives their number as n." if (table["seeds"] < seeds).any() else ""
    over = "the dataset's official test rows" if protocol == "given" else "the held-out domains"
    yield (
        f"Each entry is an accuracy in percent: the mean over {over} and {seeds} seeds, with its "
        f"standard error. The rows are in the order of All.{fewer}"
    )
    if "matched_oop" in splits:
        yield "Matched scores the same runs on a split that gives IP and OOP the same mix of classes."
    if "cwdg" in splits:
        yield "CWDG holds out a domain for each class, so it tests other images. Compare only within that column."
    for part in ("ip", "oop"):
        if part not in splits:
            yield f"The release's own split has no {TITLES[part]} row, so that column is left out."
    yield baseline_note(REFERENCE)


def verdicts(standings: Standings, methods: Sequence[str]) -> Iterator[str]:
    """How each of these methods did on All, and where else it has a mark. One without a row on All has no line."""
    table = standings.table
    on_all = {row["method"]: row for row in table.filter(split="all").iter_rows(named=True)}
    ranked = [name for name in ranked_methods(table) if name in on_all]
    rivals = [name for name in ranked if as_statistic(on_all[name]).is_rival]
    for name in (name for name in ranked if standings.methods.get(name) in methods):
        if name not in rivals:
            reason = "saw the target" if on_all[name]["saw_target"] else "is tested on other rows"
            yield f"{name} {reason}, so it has no place among the rivals."
            continue
        place = f"{name} ranks {rivals.index(name) + 1} of {len(rivals)} on All."
        if name == standings.reference:
            yield place
            continue
        difference = _difference(on_all[name], standings.reference)
        yield " ".join([place, difference, *_other_marks(table.filter(method=name), standings.reference)])


def _other_marks(rows: pl.DataFrame, reference: str) -> Iterator[str]:
    marked = rows.filter("differs", pl.col("split") != "all")
    for side, is_on_side in (("above", pl.col("difference") > 0), ("below", pl.col("difference") < 0)):
        if splits := splits_of(marked.filter(is_on_side), list(TITLES)):
            yield f"It is significantly {side} {reference} on {', '.join(TITLES[split] for split in splits)}."


def _difference(row: Mapping[str, Any], reference: str) -> str:
    if row["difference"] is None:
        return f"It has too few runs in common with {reference} for a test."
    sign = "+" if row["difference"] > 0 else ""
    interval = percent_span((row["low"], row["high"]))
    return (
        f"Its difference from {reference} is {sign}{percent(row['difference'])} points (95% interval {interval}), "
        f"which is {'significant' if row['differs'] else 'not significant'} after Holm's correction."
    )
