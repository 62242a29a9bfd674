"""A leaderboard as its user gets it: the table, its notes and its figure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from dgsplits._utils.files import PathLike
from dgsplits.analysis.finding import Finding
from dgsplits.ranking.display import as_markdown, missing_notes, ranked_methods, table_notes
from dgsplits.ranking.figure import draw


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
    table: pl.DataFrame, failed: Mapping[str, str], missing: Mapping[str, int], remarks: Sequence[str] = ()
) -> Leaderboard:
    """`failed` gives the reason for each run that failed just now, and `missing` counts all absent runs by method."""
    notes = [*table_notes(table), *remarks, *missing_notes(missing, failed)]
    return Leaderboard("leaderboard", table, draw(table), notes, failed=dict(failed))
