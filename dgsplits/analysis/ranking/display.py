"""A leaderboard as text and as a figure."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

import polars as pl
from matplotlib.figure import Figure

from dgsplits._utils.files import PathLike
from dgsplits._utils.text import markdown_table, percent
from dgsplits.analysis.figures import panels, styled
from dgsplits.analysis.finding import Finding
from dgsplits.analysis.ranking.standings import REFERENCE, SEEDS
from dgsplits.errors import examples
from dgsplits.metrics.display import FROZEN_NOTE
from dgsplits.runs.grids import SMALL_MARK, SMALL_NOTE

_TITLES = {
    "ip": "IP",
    "oop": "OOP",
    "all": "All",
    "matched_ip": "Matched IP",
    "matched_oop": "Matched OOP",
    "cwdg": "CWDG",
}
_DRAWN_SPLITS = ("all", "oop", "matched_oop", "cwdg")
_ABOVE = "▲"
_BELOW = "▼"
_EARLY = "§"
_COLOURS = {_ABOVE: "C0", _BELOW: "C3", "": "0.6"}


@dataclass(frozen=True)
class Leaderboard(Finding):
    failed: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        return "\n".join([as_markdown(self.table, ranked_methods(self.table)), "", *self.notes])

    def save(self, folder: PathLike) -> list[Path]:
        """Also writes the printed table, whose notes tell what the CSV and the figure lack."""
        paths = super().save(folder)
        printed = Path(folder, f"{self.name}.txt")
        printed.write_text(f"{self}\n", "utf-8")
        return [*paths, printed]


def present(
    table: pl.DataFrame, failed: Mapping[str, str], missing: Mapping[str, int], is_matched: bool = False
) -> Leaderboard:
    """`failed` gives the reason for each run that failed just now, and `missing` counts all absent runs by method."""
    notes = [*_notes(table), *_missing_notes(missing, failed)]
    if is_matched:
        notes.insert(1, "The release's own split is the matched one.")
    return Leaderboard("leaderboard", table, _figure(table), notes, failed=dict(failed))


def ranked_methods(table: pl.DataFrame, split: str = "all") -> list[str]:
    """The best on `split` first. Last come those that lack a seed, perhaps their worst, or that saw the target."""
    accuracy = pl.col("accuracy").filter(split=split).first()
    lacks_seeds = (pl.col("seeds").filter(split=split) < len(SEEDS)).any()
    methods = table.group_by("method").agg(pl.col("saw_target").any(), accuracy, lacks_seeds=lacks_seeds)
    ranked = methods.sort("saw_target", "lacks_seeds", -pl.col("accuracy"), "method", nulls_last=True)
    return ranked["method"].to_list()


def as_markdown(table: pl.DataFrame, methods: Sequence[str]) -> str:
    entries = {(row["method"], row["split"]): _entry(row) for row in table.iter_rows(named=True)}
    splits = _splits_of(table, list(_TITLES))
    rows = [[method, *(entries.get((method, split), "-") for split in splits)] for method in methods]
    return markdown_table(["Method", *(_TITLES[split] for split in splits)], rows)


def verdict(row: Mapping[str, Any]) -> str:
    """A mark where the interval of the difference from the reference leaves out zero."""
    if row["low"] is not None and row["low"] > 0:
        return _ABOVE
    if row["high"] is not None and row["high"] < 0:
        return _BELOW
    return ""


def _splits_of(table: pl.DataFrame, wanted: Sequence[str]) -> list[str]:
    present_splits = set(table["split"])
    return [split for split in wanted if split in present_splits]


def _entry(row: Mapping[str, Any]) -> str:
    text = percent(row["accuracy"])
    if row["standard_error"] is not None:
        text += f" ± {percent(row['standard_error'])}"
    if row["small"]:
        text += SMALL_MARK
    if row["early_runs"]:
        text += _EARLY
    if row["seeds"] < len(SEEDS):
        text += f" ({row['seeds']} of {len(SEEDS)} seeds)"
    return f"{text} {verdict(row)}".rstrip()


def _notes(table: pl.DataFrame) -> Iterator[str]:
    yield "Accuracy in percent: the mean over seeds and its standard error. The methods are in the order of All."
    splits = _splits_of(table, list(_TITLES))
    yield "The IP, OOP and All columns are means over the held-out domains."
    if "cwdg" in splits:
        yield "CWDG is pooled over the test rows of one assignment. These are other rows, so compare within the column."
    for part in ("ip", "oop"):
        if part not in splits:
            yield f"The release's own split has no {_TITLES[part]} row, so that column is left out."
    yield (
        f"{_ABOVE} and {_BELOW} mark a method above or below {REFERENCE} by a 95% interval over seeds and images. "
        "Chance alone marks up to one entry in twenty."
    )
    if table["small"].any():
        yield SMALL_NOTE
    if saw_target := _methods_where(table, pl.col("saw_target")):
        yield f"These saw the target, and so are not compared: {saw_target}."
    if table["early_runs"].sum():
        yield f"{_EARLY} marks a number for which some run selected a step before the method took full effect."
    yield FROZEN_NOTE


def _missing_notes(missing: Mapping[str, int], failed: Mapping[str, str]) -> Iterator[str]:
    reasons = {PurePosixPath(run).parent.name: reason for run, reason in failed.items()}
    for method, count in missing.items():
        note = f"{method} lacks {count} failed or unfinished run(s), whose seeds are left out."
        yield f"{note} One failed thus: {reasons[method]}" if method in reasons else note


def _methods_where(table: pl.DataFrame, condition: pl.Expr) -> str:
    return ", ".join(table.filter(condition)["method"].unique().sort())


@styled
def _figure(table: pl.DataFrame) -> Figure:
    compared = table.drop_nulls("difference")
    methods = ranked_methods(compared)
    splits = _splits_of(table, _DRAWN_SPLITS)
    small_splits = set(compared.filter("small")["split"])
    figure, axes = panels(len(splits), size=(2.7, 1.8 + 0.14 * len(methods)))
    for panel, split in zip(axes, splits, strict=True):
        panel.axvline(0, color="black", linewidth=0.6)
        for row in compared.filter(split=split).iter_rows(named=True):
            place = methods.index(row["method"])
            colour = _COLOURS[verdict(row)]
            panel.plot([100 * row["low"], 100 * row["high"]], [place, place], color=colour, linewidth=1)
            panel.plot(100 * row["difference"], place, "o", color=colour, markersize=3)
        panel.set_yticks(range(len(methods)), methods, fontsize=7.5)
        panel.tick_params(labelleft=panel is axes[0])
        mark = SMALL_MARK if split in small_splits else ""
        panel.set(title=_TITLES[split] + mark, ylim=(len(methods), -1))
        panel.grid(axis="y", color="0.93")
    figure.supxlabel(_caption(table, has_small=bool(small_splits & set(splits))), fontsize=8)
    return figure


def _caption(table: pl.DataFrame, has_small: bool) -> str:
    lines = [
        f"Accuracy minus {REFERENCE}'s, in points, with its 95% interval.",
        "Grey intervals include zero. Blue ones lie above it, and red ones below.",
    ]
    if has_small:
        lines.append(SMALL_NOTE)
    if short := sorted(set(table.filter(pl.col("seeds") < len(SEEDS))["method"])):
        lines.append(f"These lack seeds, and with only one are not drawn: {examples(short)}.")
    return "\n".join(lines)
