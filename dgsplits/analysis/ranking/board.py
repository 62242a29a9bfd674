"""A leaderboard as its user gets it: the table, its notes and its figure."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from dgsplits._utils.files import PathLike
from dgsplits._utils.local_paths import text_without_paths
from dgsplits.analysis.finding import Finding
from dgsplits.analysis.ranking.display import as_markdown, draw, table_notes, verdicts
from dgsplits.analysis.ranking.standings import Standings
from dgsplits.baselines.sweeps.execute import failure_lines
from dgsplits.errors import DgsplitsError, examples
from dgsplits.metrics.rows import BENCHMARK_METRICS


@dataclass(frozen=True)
class Leaderboard(Finding):
    failed: dict[str, str] = field(default_factory=dict)
    verdicts: Sequence[str] = ()  # on the methods that were asked for by name
    markdown: str = ""  # the table as it is printed
    whole: str = ""  # with every method, where only some are printed
    folder: Path | None = None  # where the leaderboard wrote it
    _has_latex = False

    def __str__(self) -> str:
        return "\n\n".join(filter(None, [self.ranking(), self.failures()]))

    def ranking(self) -> str:
        return "\n\n".join(filter(None, [self.markdown, "\n".join(self.notes), "\n".join(self.verdicts)]))

    def failures(self) -> str:
        return "\n".join(failure_lines(self.failed))

    def _saved_text(self) -> str:
        return text_without_paths("\n\n".join(filter(None, [self.whole or self.ranking(), self.failures()])))

    def save(self, folder: PathLike) -> list[Path]:
        return [*super().save(folder), self._printed_file(folder)]


@contextmanager
def telling_of(failed: Mapping[str, str]) -> Iterator[None]:
    """The failed runs may be why there is nothing to rank."""
    try:
        yield
    except DgsplitsError as error:
        raise DgsplitsError("\n".join([str(error), *failure_lines(failed)])) from error


def present(
    standings: Standings, failed: Mapping[str, str], remarks: Sequence[str] = (), named: Sequence[str] = ()
) -> Leaderboard:
    """`failed` gives the reason for each run that failed just now."""
    tables = standings.tables
    notes = [" ".join(table_notes(tables, standings.protocol)), *remarks, *shortfalls(standings)]
    notes += tables.footnotes.lines()
    figure = draw(tables, standings.reference, stressed=standings.rows_of(named))
    board = Leaderboard("leaderboard", standings.table, figure, notes, caveats=standings.caveats, failed=dict(failed))
    return replace(board, verdicts=list(verdicts(standings, named)), markdown=as_markdown(tables))


def shortfalls(standings: Standings, where: str = "every domain") -> Iterator[str]:
    """What the table leaves out."""
    results = standings.tables.results
    known = next((result.known for result, _ in results if result.known in BENCHMARK_METRICS), None)
    if known and standings.protocol == "given":
        yield (
            f"The rows are ranked by plain accuracy, not by this benchmark's own {BENCHMARK_METRICS[known][0]}, "
            "which `dgsplits baselines table` shows for the same runs."
        )
    if standings.unranked:
        yield f"These lack a seed with a run on {where}, and are not ranked: {examples(standings.unranked)}."
    if lacking := standings.lacking_assignments:
        yield f"These lack a seed with a run on every assignment, and have no CWDG entry: {examples(lacking)}."
    if standings.other_data:
        names = examples(standings.other_data)
        yield f"Runs on other data, under another protocol or on another CWDG assignment are left out: {names}."
