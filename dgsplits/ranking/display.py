"""A leaderboard as a table with its notes."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any

import polars as pl

from dgsplits._utils.text import markdown_table, percent
from dgsplits.metrics.display import FROZEN_NOTE
from dgsplits.ranking.standings import REFERENCE, SEEDS
from dgsplits.runs.grids import SMALL_MARK, SMALL_NOTE

TITLES = {
    "ip": "IP",
    "oop": "OOP",
    "all": "All",
    "matched_ip": "Matched IP",
    "matched_oop": "Matched OOP",
    "cwdg": "CWDG",
}
ABOVE = "▲"
BELOW = "▼"
EARLY = "§"


def ranked_methods(table: pl.DataFrame, split: str = "all") -> list[str]:
    """The best on `split` first. Last come those that lack a seed, perhaps their worst, or that saw the target."""
    accuracy = pl.col("accuracy").filter(split=split).first()
    lacks_seeds = (pl.col("seeds").filter(split=split) < len(SEEDS)).any()
    methods = table.group_by("method").agg(pl.col("saw_target").any(), accuracy, lacks_seeds=lacks_seeds)
    ranked = methods.sort("saw_target", "lacks_seeds", -pl.col("accuracy"), "method", nulls_last=True)
    return ranked["method"].to_list()


def as_markdown(table: pl.DataFrame, methods: Sequence[str]) -> str:
    entries = {(row["method"], row["split"]): _entry(row) for row in table.iter_rows(named=True)}
    splits = splits_of(table, list(TITLES))
    rows = [[method, *(entries.get((method, split), "-") for split in splits)] for method in methods]
    return markdown_table(["Method", *(TITLES[split] for split in splits)], rows)


def verdict(row: Mapping[str, Any]) -> str:
    """A mark where the interval of the difference from the reference leaves out zero."""
    if row["low"] is not None and row["low"] > 0:
        return ABOVE
    if row["high"] is not None and row["high"] < 0:
        return BELOW
    return ""


def splits_of(table: pl.DataFrame, wanted: Sequence[str]) -> list[str]:
    present_splits = set(table["split"])
    return [split for split in wanted if split in present_splits]


def _entry(row: Mapping[str, Any]) -> str:
    text = percent(row["accuracy"])
    if row["standard_error"] is not None:
        text += f" ± {percent(row['standard_error'])}"
    if row["small"]:
        text += SMALL_MARK
    if row["early_runs"]:
        text += EARLY
    if row["seeds"] < len(SEEDS):
        text += f" ({row['seeds']} of {len(SEEDS)} seeds)"
    return f"{text} {verdict(row)}".rstrip()


def table_notes(table: pl.DataFrame) -> Iterator[str]:
    yield f"Accuracy in percent: the mean over {len(SEEDS)} seeds and its standard error."
    yield "The methods are in the order of All."
    splits = splits_of(table, list(TITLES))
    yield "The IP, OOP and All columns are means over the held-out domains."
    yield from _coverage_notes(table)
    if "cwdg" in splits:
        yield "CWDG is pooled over the test rows of one assignment. These are other rows, so compare within the column."
    for part in ("ip", "oop"):
        if part not in splits:
            yield f"The release's own split has no {TITLES[part]} row, so that column is left out."
    yield (
        f"{ABOVE} and {BELOW} mark a method above or below {REFERENCE} by a 95% interval over seeds and images. "
        "Chance alone marks up to one entry in twenty."
    )
    if table["small"].any():
        yield SMALL_NOTE
    if saw_target := _methods_where(table, pl.col("saw_target")):
        yield f"These saw the target, and so are not compared: {saw_target}."
    if "cwdg" in splits and "oracle" in table["method"]:
        yield "The oracle trains on the held-out domain, so it has no CWDG entry."
    if (table["seeds"] < len(SEEDS)).any():
        yield "An entry with fewer seeds leaves out those that lack a run, or such test rows, on some domain."
        yield f"A comparison with {REFERENCE} is of the entries as they stand, so the two may differ in seeds."
    if table["early_runs"].sum():
        yield f"{EARLY} marks a number for which some run selected a step before the method took full effect."
    yield FROZEN_NOTE


def _coverage_notes(table: pl.DataFrame) -> Iterator[str]:
    partial = table.filter(pl.col("domains_left_out") > 0)
    for (split, count), own in partial.group_by("split", "domains_left_out", maintain_order=True):
        whose = "" if len(own) == len(table.filter(split=split)) else f" for {', '.join(own['method'])}"
        yield (
            f"{TITLES[split]} leaves out {count} domain(s) with no such rows{whose}, so its difference from another "
            "column is not a gap. `dgsplits baselines table` shows each domain."
        )


def missing_notes(missing: Mapping[str, int], failed: Mapping[str, str]) -> Iterator[str]:
    reasons = {PurePosixPath(run).parent.name: reason for run, reason in failed.items()}
    for method, count in missing.items():
        note = f"{method} lacks {count} failed or unfinished run(s), whose seeds are left out."
        yield f"{note} One failed thus: {reasons[method]}" if method in reasons else note


def _methods_where(table: pl.DataFrame, condition: pl.Expr) -> str:
    return ", ".join(table.filter(condition)["method"].unique().sort())
