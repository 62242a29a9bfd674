"""Results tables: means over seeds, with their standard error."""

import csv
import io
import json
import logging
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from importlib.resources import files
from statistics import mean, stdev

import yaml

from dgsplits._utils.text import markdown_table, markdown_text, percent, plain_table, spreadsheet_text
from dgsplits.errors import DgsplitsError, check_choice
from dgsplits.metrics.display import FROZEN_NOTE
from dgsplits.runs.gather import Run

logger = logging.getLogger(__name__)
FORMATS = ("markdown", "latex", "csv", "json")
AVERAGE = "average"
_TITLES = {
    "ip": "IP",
    "oop": "OOP",
    "all": "All",
    "cwdg": "CWDG",
    "cwdg_ip": "CWDG, IP rows",
    "cwdg_oop": "CWDG, OOP rows",
}
_TITLES |= {
    "lowest": "Lowest test accuracy in the second half of a run",
    "highest": "Highest test accuracy (SELECTED ON TEST)",
}
BySeed = dict[int, float | None]


@dataclass(frozen=True)
class Cell:
    table: str
    method: str
    column: str
    mean: float | None
    standard_error: float | None
    seeds: int
    paper: float | None = None


@dataclass(frozen=True)
class Tables:
    cells: list[Cell]
    missing: list[str]

    def render(self, format: str = "markdown") -> str:
        check_choice("--format", format, FORMATS)
        if format == "json":
            return json.dumps(asdict(self), indent=2)
        if format == "csv":
            buffer = io.StringIO()
            lines = [Cell.__annotations__, *(map(spreadsheet_text, asdict(cell).values()) for cell in self.cells)]
            csv.writer(buffer, lineterminator="\n").writerows(lines)
            return buffer.getvalue().rstrip("\n")
        is_latex = format == "latex"
        blocks = []
        for title, (header, rows) in self.grids().items():
            body = (
                plain_table(header, rows, "latex_booktabs").replace("±", r"$\pm$")
                if is_latex
                else markdown_table(header, rows)
            )
            blocks.append(f"% {title}\n{body}" if is_latex else f"**{title}**\n\n{body}")
        notes = ["Accuracy in percent: the mean over seeds and its standard error."]
        notes += ["A paper's figure, in brackets, is from its own setting."] * any(cell.paper for cell in self.cells)
        if any(cell.mean is None for cell in self.cells):
            notes.append("A dash is a cell with no rows, or a mean for which no seed has a run on every domain.")
        notes += [FROZEN_NOTE] * any("frozen" in cell.method for cell in self.cells)
        notes += [f"Missing run: {folder}" for folder in self.missing]
        return "\n\n".join(
            [*blocks, "\n".join(f"% {note}" if is_latex else f"- {markdown_text(note)}" for note in notes)]
        )

    def __str__(self) -> str:
        return self.render()

    def grids(self) -> dict[str, tuple[list[str], list[list[str]]]]:
        """Each table's header and rows as text, by its title."""
        return {_TITLES[name]: self._grid(name) for name in dict.fromkeys(cell.table for cell in self.cells)}

    def _grid(self, name: str) -> tuple[list[str], list[list[str]]]:
        cells = {(cell.method, cell.column): cell for cell in self.cells if cell.table == name}
        columns, most = list(dict.fromkeys(column for _, column in cells)), max(cell.seeds for cell in cells.values())

        def show(cell: Cell | None) -> str:
            if cell is None:
                return "-"
            text = percent(cell.mean) + ("" if cell.standard_error is None else f" ± {percent(cell.standard_error)}")
            return (
                text
                + f" (n={cell.seeds})" * (0 < cell.seeds < most)
                + (f" ({percent(cell.paper)})" if cell.paper else "")
            )

        rows = dict.fromkeys(method for method, _ in cells)
        return ["method", *columns], [[row, *(show(cells.get((row, column))) for column in columns)] for row in rows]


def tabulate_runs(runs: list[Run], missing: list[str], by: str | None = None, paper: bool = False) -> Tables:
    by = by or ("dataset" if len({run.config for run in runs if not run.record.is_cwdg}) > 1 else "domain")
    check_choice("--by", by, ("domain", "dataset"))
    values: dict[str, dict[str, dict[str, dict[str, BySeed]]]] = defaultdict(
        lambda: defaultdict(lambda: defaultdict(dict))
    )
    for run in runs:
        for name, domain, value in _measurements(run):
            seeds = values[name][run.row][run.config].setdefault(domain, {})
            if run.seed in seeds:
                raise DgsplitsError(f"{run.folder} tests {domain}, as another run of {run.row} with that seed does.")
            seeds[run.seed] = value
    figures = yaml.safe_load(files(__package__).joinpath("paper_figures.yaml").read_text()) if paper else {}
    cells = [cell for name in _TITLES for cell in _cells(name, values[name], runs, by, figures.get(name, {}))]
    if paper and not any(cell.paper for cell in cells):
        logger.warning("No paper's figure applies: they are means over all domains of a known dataset.")
    return Tables(cells, missing)


def _measurements(run: Run) -> Iterator[tuple[str, str, float | None]]:
    """Table, domain and value. A CWDG run has one pooled value, under no domain."""
    result = run.record.as_dict()
    if run.record.is_cwdg:
        yield from ((name, "", result[f"{name}_accuracy"]) for name in ("cwdg", "cwdg_ip", "cwdg_oop"))
    else:
        yield from (
            (part, domain, cell["accuracy"])
            for domain, parts in result["domains"].items()
            for part, cell in parts.items()
        )
    if result["settings"]["track_test"] and result["history"] and (run.record.is_cwdg or len(result["domains"]) == 1):
        domain, half = "" if run.record.is_cwdg else next(iter(result["domains"])), result["history"][-1]["step"] / 2
        yield "lowest", domain, min(entry["test_accuracy"] for entry in result["history"] if entry["step"] >= half)
        yield "highest", domain, max(entry["test_accuracy"] for entry in result["history"])


def _cells(
    name: str, rows: dict[str, dict[str, dict[str, BySeed]]], runs: list[Run], by: str, figures: dict
) -> Iterator[Cell]:
    if all(
        value is None
        for row in rows.values()
        for domains in row.values()
        for seeds in domains.values()
        for value in seeds.values()
    ):
        return
    data = {run.config: run.record.data.model_dump() for run in runs}
    configs = list(dict.fromkeys(config for row in rows.values() for config in row))
    tested = {config: sorted({domain for row in rows.values() for domain in row.get(config, {})}) for config in configs}
    for row, measured in rows.items():
        published = figures.get(row.partition(" ")[0], {})
        totals = []
        for config in configs:
            domains = measured.get(config, {})
            for domain in tested[config]:
                if domain and (by == "domain" or "" in tested[config]):
                    yield _summarise(
                        name, row, domain if len(configs) == 1 else f"{config}/{domain}", domains.get(domain, {})
                    )
            expected = [""] if "" in tested[config] else data[config]["domains"]
            totals.append(_mean_by_seed([domains.get(domain, {}) for domain in expected]))
            if by == "dataset" or set(expected) <= set(tested[config]):
                is_papers = (
                    data[config]["assignment"] in (None, "paper-1") or data[config]["known"] != "pacs" or name != "cwdg"
                )
                figure = published.get(data[config]["known"]) if is_papers else None
                yield _summarise(name, row, config, totals[-1], figure and figure / 100)
        if len(configs) > 1:
            yield _summarise(name, row, AVERAGE, _mean_by_seed(totals))


def _mean_by_seed(parts: list[BySeed]) -> BySeed:
    """For the seeds that every part has. A part with no rows (None) is left out, as in the metric."""
    seeds = set.intersection(*(set(part) for part in parts))
    present = {seed: [value for part in parts if (value := part[seed]) is not None] for seed in seeds}
    return {seed: mean(values) if values else None for seed, values in present.items()}


def _summarise(name: str, row: str, column: str, by_seed: BySeed, figure: float | None = None) -> Cell:
    values = [value for _, value in sorted(by_seed.items()) if value is not None]
    error = stdev(values) / len(values) ** 0.5 if len(values) > 1 else None
    return Cell(name, row, column, mean(values) if values else None, error, len(values), figure)
