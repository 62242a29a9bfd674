"""A leaderboard as its user gets it: the table, its notes and its figure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dgsplits._utils.files import PathLike
from dgsplits.analysis.finding import Finding
from dgsplits.errors import examples
from dgsplits.ranking.display import as_markdown, draw, failure_notes, ranked_methods, table_notes
from dgsplits.ranking.standings import Standings


@dataclass(frozen=True)
class Leaderboard(Finding):
    failed: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        return "\n".join([as_markdown(self.table, ranked_methods(self.table)), "", *self.notes])

    def save(self, folder: PathLike) -> list[Path]:
        return [*super().save(folder), self._printed_file(folder)]


def present(standings: Standings, failed: Mapping[str, str], remarks: Sequence[str] = ()) -> Leaderboard:
    """`failed` gives the reason for each run that failed just now."""
    table = standings.table
    notes = [*table_notes(table), *remarks, *failure_notes(failed)]
    if standings.unranked:
        notes.append(
            f"These lack a seed with a run on every domain, and are not ranked: {examples(standings.unranked)}."
        )
    notes += [caveat.line for caveat in standings.caveats]
    figure = draw(table, standings.caveats, standings.reference)
    return Leaderboard("leaderboard", table, figure, notes, caveats=standings.caveats, failed=dict(failed))
