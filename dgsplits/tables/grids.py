"""Lay numbers out as grids of text, with the best of each column marked."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from dgsplits._utils.text import percent
from dgsplits.metrics.caveats import Caveat, Footnotes, Kind, codes_of
from dgsplits.metrics.display import as_shown
from dgsplits.metrics.ipoop.counts import GAPS, LOSSES, REWEIGHTED
from dgsplits.runs.record import Targets
from dgsplits.runs.same_rows import WHOLE

MEAN = "mean"
ABOVE = "▲"
BELOW = "▼"
# The tables that stand beside accuracy's where a benchmark reports another metric, with that metric and its heading.
BENCHMARK_TABLES = {
    "given_worst_group": ("worst_group_accuracy", "Worst group"),
    "given_reweighted": (REWEIGHTED, "Reweighted"),
    "given_macro_f1": ("macro_f1", "Macro-F1"),
}
BENCHMARK_HEADINGS = {name: heading for name, (_, heading) in BENCHMARK_TABLES.items()}
TITLES = {
    "ip": "IP",
    "oop": "OOP",
    "all": "All",
    "gap": "{Gap}",
    "matched_gap": "Matched gap",
    "cwdg_ip": "CWDG, IP rows",
    "cwdg_oop": "CWDG, OOP rows",
    "cwdg": "CWDG",
    "cwdg_gap": "CWDG, {gap}",
    "cwdg_matched_gap": "CWDG, matched gap",
    "given_ip": "Official test rows, IP",
    "given_oop": "Official test rows, OOP",
    "given": "Official test rows",
    "given_gap": "Official test rows, {gap}",
    "given_matched_gap": "Official test rows, matched gap",
    "given_worst_group": "Official test rows, worst-group accuracy",
    "given_reweighted": "Official test rows, accuracy reweighted to the training cells",
    "given_macro_f1": "Official test rows, macro-F1",
    "single-source_ip": "Single source, IP",
    "single-source_oop": "Single source, OOP",
    "single-source": "Single source, all rows",
    "single-source_gap": "Single source, {gap}",
    "single-source_matched_gap": "Single source, matched gap",
    "lowest": "Lowest test accuracy in the second half of a run",
    "highest": "Highest test accuracy (SELECTED ON TEST)",
}
GAP_TITLES = {"gap": "Gap", "matched_gap": "Matched gap"}
_SIDE_BY_SIDE = {
    ("summary", "IP, OOP and all rows"): {"ip": "IP", "oop": "OOP", "all": "All", "matched_gap": "Matched gap"},
    ("cwdg_summary", "CWDG"): {"cwdg_ip": "IP", "cwdg_oop": "OOP", "cwdg": "All", "cwdg_matched_gap": "Matched gap"},
    ("single-source_summary", "Single source"): {
        "single-source_ip": "IP",
        "single-source_oop": "OOP",
        "single-source": "All",
        "single-source_matched_gap": "Matched gap",
    },
    ("benchmark", "Official test rows, as the benchmark reports them"): BENCHMARK_HEADINGS,
    ("given_summary", "Official test rows"): {
        "given_ip": "IP",
        "given_oop": "OOP",
        "given": "All",
        "given_matched_gap": "Matched gap",
    },
}


@dataclass(frozen=True)
class Statistic:
    """One number of a table."""

    table: str
    method: str
    column: str
    mean: float | None
    standard_error: float | None
    seeds: int
    protocol: str | None = None  # None for the extremes of a tracked run, which are neither pooled nor compared
    part: str = "all"  # or ip, oop or gap
    metric: str = "accuracy"
    paper: float | None = None
    scope: str = "domain"  # or one dataset, or the mean over several, or a class
    small: bool = False  # it rests on a cell of few rows
    saw_target: bool = False  # in training or in selection, so it competes with no other
    configs: tuple[str, ...] = ()  # those that it is a mean over
    pools_assignments: bool = False  # whether some of those are CWDG assignments of one dataset
    domain: str | None = None  # None for a mean over domains, and for a pooled number
    targets: tuple[Targets, ...] = ()  # of a number on the official test rows of targets; several for their mean
    domains_left_out: int = 0  # of a mean, since they have no such rows
    test_rows: str = WHOLE  # numbers on like rows have the same name here
    reasons: tuple[Caveat, ...] = field(default=(), hash=False, repr=False)  # its own caveats, and its runs'
    difference: float | None = None  # from the baseline, with its 95% interval
    low: float | None = None
    high: float | None = None
    p_value: float | None = None  # corrected for the comparisons of its column
    differs: bool = False
    label: str | None = None  # the class, where it is of only one
    if_calibrated: float | None = None  # the ECE that a calibrated model would get on the same rows

    @property
    def caveats(self) -> tuple[str, ...]:
        return codes_of(self.reasons)

    @property
    def is_rival(self) -> bool:
        """Whether it is ranked among the others of its column."""
        return self.mean is not None and not self.saw_target and Kind.OTHER_ROWS.code not in self.caveats


CellText = Callable[[Statistic | None], str]


@dataclass(frozen=True)
class WinningDraw:
    method: str
    config: str
    target: str | None
    seed: int
    draw: int
    settings: dict[str, Any]  # those in which it differs from the defaults
    ties: tuple[int, ...] = ()  # the later draws that scored just as well in selection


@dataclass(frozen=True)
class Entry:
    text: str
    is_best: bool = False
    statistic: Statistic | None = None


@dataclass(frozen=True)
class Grid:
    name: str  # by which --only chooses it
    title: str
    header: list[str]
    rows: list[list[Entry]]
    groups: list[str] = field(default_factory=list)  # a heading over each column but the first, if there are any

    def flat_header(self) -> list[str]:
        if not self.groups:
            return self.header
        return [self.header[0], *(f"{group} {name}" for group, name in zip(self.groups, self.header[1:], strict=True))]


def lay_out(cells: list[Statistic], text: CellText) -> Iterator[Grid]:
    """First the parts side by side, then each table whose columns those do not already show."""
    shown: set[Statistic] = set()
    for (name, title), parts in _SIDE_BY_SIDE.items():
        own = [cell for cell in cells if cell.table in parts and cell.label is None]
        if len({cell.column for cell in own}) > 1:
            own = [cell for cell in own if cell.scope != "domain"]
        if len({cell.table for cell in own}) > 1:
            shown.update(own)
            yield _side_by_side(name, title, own, parts, text)
    for name in dict.fromkeys(cell.table for cell in cells):
        own = [cell for cell in cells if cell.table == name]
        if not shown.issuperset(own):
            yield one_table(own, text)


def footnotes_of(cells: Iterable[Statistic], caveats: Iterable[Caveat]) -> Footnotes:
    """Without those that mark only other cells."""
    codes = {code for cell in cells for code in cell.caveats}
    return Footnotes(caveat for caveat in caveats if caveat.code in codes or not caveat.is_marked)


def one_table(cells: list[Statistic], text: CellText) -> Grid:
    name = cells[0].table
    columns = list(dict.fromkeys(cell.column for cell in cells))
    places = [(name, column) for column in columns]
    gap = GAP_TITLES.get(cells[0].metric, "")
    return Grid(name, TITLES[name].format(Gap=gap, gap=gap.lower()), ["method", *columns], _rows(cells, places, text))


def draws_grid(winners: list[WinningDraw]) -> Grid:
    has_ties = any(winner.ties for winner in winners)
    rows = []
    for winner in winners:
        values = (f"{key}={_short(value)}" for key, value in winner.settings.items())
        place = winner.config if winner.target is None else f"{winner.config}/{winner.target}"
        settings = ", ".join(values) or ("in its result.json" if winner.draw else "the defaults")
        ties = [", ".join(map(str, winner.ties)) or "none"] if has_ties else []
        rows.append([Entry(str(text)) for text in (winner.method, place, winner.seed, winner.draw, *ties, settings)])
    title = "The winning draw of each search" + (", or the first of those that tied" if has_ties else "")
    header = ["method", "target", "seed", "draw", *(["tied with"] if has_ties else []), "settings"]
    return Grid("draws", title, header, rows)


def _short(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def _side_by_side(name: str, title: str, cells: list[Statistic], parts: dict[str, str], text: CellText) -> Grid:
    present = {(cell.table, cell.column) for cell in cells}
    columns = list(dict.fromkeys(cell.column for cell in cells))
    places = [(table, column) for column in columns for table in parts if (table, column) in present]
    header = ["method", *(parts[table] for table, _ in places)]
    rows = _rows(cells, places, text)
    if len(columns) > 1:
        return Grid(name, title, header, rows, [column for _, column in places])
    mean = "mean over targets" if cells[0].targets else "mean over domains"
    return Grid(name, f"{title}: {mean if columns == [MEAN] else columns[0]}", header, rows)


def _rows(cells: list[Statistic], places: list[tuple[str, str]], text: CellText) -> list[list[Entry]]:
    by_place: dict[tuple[str, str], dict[str, Statistic]] = {place: {} for place in places}
    for cell in cells:
        by_place[cell.table, cell.column][cell.method] = cell
    best = {place: _best(list(column.values())) for place, column in by_place.items()}
    rows = []
    for method in dict.fromkeys(cell.method for cell in cells):
        own = {place: by_place[place].get(method) for place in places}
        entries = [Entry(text(cell), method in best[place], cell) for place, cell in own.items()]
        rows.append([Entry(method), *entries])
    return rows


def _best(column: list[Statistic]) -> set[str]:
    """Methods that tie as printed are all the best. A gap has no best, and nor has one rival."""
    rivals = (cell for cell in column if cell.is_rival and cell.metric not in GAPS)
    printed = {cell.method: float(as_shown(cell.mean, cell.metric)) for cell in rivals}
    if len(printed) < 2:
        return set()
    top = (min if column[0].metric in LOSSES else max)(printed.values())
    return {method for method, value in printed.items() if value == top}


def as_text(cell: Statistic | None, seeds: int, footnotes: Footnotes) -> str:
    """A cell with fewer than `seeds` shows how many it has."""
    if cell is None:
        return "-"
    text = as_shown(cell.mean, cell.metric)
    if cell.standard_error is not None:
        text += f" ± {as_shown(cell.standard_error, cell.metric)}"
    if cell.if_calibrated is not None:
        text += f" [{percent(cell.if_calibrated)}]"
    text += footnotes.marks(cell.caveats)
    if 0 < cell.seeds < seeds:
        text += f" (n={cell.seeds})"
    if cell.paper:
        text += f" ({percent(cell.paper)})"
    return f"{text} {verdict(cell)}".rstrip()


def verdict(cell: Statistic) -> str:
    """The mark points the way that the number lies, whichever way is better."""
    if not cell.differs or cell.difference is None:
        return ""
    return ABOVE if cell.difference > 0 else BELOW
