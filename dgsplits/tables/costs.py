"""What each method's training took. It is shown only on request, since no two trainings take the same time."""

import csv
import io
import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, astuple, dataclass, field, fields
from statistics import median

from dgsplits._utils.text import spreadsheet_text
from dgsplits.errors import DgsplitsError
from dgsplits.runs.gather import Run
from dgsplits.runs.predictions import Result
from dgsplits.runs.record import Cost
from dgsplits.tables.grids import Entry, Grid
from dgsplits.tables.rendering import Tables

COST = "cost"
_HEADER = ["method", "config", "device", "route", "runs", "seconds", "compiling", "peak GB"]


@dataclass(frozen=True)
class MethodCost:
    """Times from different devices or routes are never averaged."""

    method: str
    config: str
    device: str
    route: str
    runs: int
    seconds: float  # the median
    peak_memory: int | None  # the most bytes
    is_shared: bool
    compile_seconds: float  # the most, since only the first run of a process compiles
    search: str | None  # the draws among which each run was chosen
    search_seconds: float | None  # the median of all those draws together, where that is known

    def entries(self, with_search: bool) -> list[Entry]:
        seconds = f"{self.seconds:,.1f}{' (shared)' if self.is_shared else ''}"
        memory = f"{self.peak_memory / 1e9:.1f}" if self.peak_memory else "-"
        texts = [*astuple(self)[:5], seconds, _shown(self.compile_seconds), memory]
        if with_search:
            texts += [self.search or "-", _shown(self.search_seconds)]
        return [Entry(str(text)) for text in texts]


def _shown(seconds: float | None) -> str:
    return f"{seconds:,.1f}" if seconds else "-"


@dataclass(frozen=True)
class CostTable(Tables):
    costs: list[MethodCost] = field(default_factory=list)
    unrecorded: int = 0
    has_inner_runs: bool = False

    @property
    def has_search(self) -> bool:
        return any(cost.search for cost in self.costs)

    def laid_out(self) -> list[Grid]:
        header = [*_HEADER, "search", "search seconds"] if self.has_search else _HEADER
        return [Grid(COST, "The cost of training", header, [cost.entries(self.has_search) for cost in self.costs])]

    def only(self, name: str) -> Tables:
        return self if name == COST else super().only(name)

    def notes(self, grids: list[Grid]) -> list[str]:
        notes = [
            "The median time of a run's steps, evaluations and checkpoints, and the largest peak of memory. "
            "Jobs that share a device slow each other down."
        ]
        if any(cost.compile_seconds for cost in self.costs):
            notes.append(
                "Compiling and its self-check are counted apart, and the longest is shown. Runs in one process share a "
                "compilation, so it falls on the first of them, whatever its method."
            )
        if self.has_search:
            notes.append("A search's row is of its winning draws. Its search seconds are those of all draws together.")
        if self.has_inner_runs:
            notes.append("The inner runs of leave-one-domain-out selection are not counted.")
        if any(cost.is_shared for cost in self.costs):
            notes.append("A shared time is the whole of a training that served several runs, such as erm and swad.")
        if self.unrecorded:
            notes.append(f"Left out: {self.unrecorded:,} run(s) with no recorded cost.")
        return notes

    def _json(self) -> str:
        content = {"costs": list(map(asdict, self.costs)), "unrecorded": self.unrecorded, "missing": self.missing}
        return json.dumps(content, indent=2)

    def _csv(self) -> str:
        buffer = io.StringIO()
        writer = csv.writer(buffer, lineterminator="\n")
        writer.writerow(column.name for column in fields(MethodCost))
        writer.writerows(map(spreadsheet_text, astuple(cost)) for cost in self.costs)
        return buffer.getvalue().rstrip("\n")


def cost_table(results: Sequence[Result], missing: list[str]) -> CostTable:
    rows: dict[tuple[str, str, str, str, str | None], list[tuple[Run, Cost]]] = defaultdict(list)
    for result in results:
        if (run := result.run) and (cost := run.record.cost):
            rows[result.method, result.config, cost.device, cost.route, run.search].append((run, cost))
    if not rows:
        raise DgsplitsError(
            "No run records its cost. Imported and combined runs have none, nor have those that an older version began."
        )
    costs = [_method_cost(method, config, own) for (method, config, *_), own in rows.items()]
    return CostTable(
        [],
        missing,
        costs=costs,
        unrecorded=len(results) - sum(cost.runs for cost in costs),
        has_inner_runs=any(_has_inner_runs(run) for own in rows.values() for run, _ in own),
    )


def _method_cost(method: str, config: str, own: list[tuple[Run, Cost]]) -> MethodCost:
    first_run, first_cost = own[0]
    costs = [cost for _, cost in own]
    searches = [seconds for run, _ in own if (seconds := _search_seconds(run)) is not None]
    return MethodCost(
        method,
        config,
        first_cost.device,
        first_cost.route,
        runs=len(costs),
        seconds=median(cost.seconds for cost in costs),
        peak_memory=max(cost.peak_memory or 0 for cost in costs) or None,
        is_shared=any(cost.shared_by > 1 for cost in costs),
        compile_seconds=max(cost.compile_seconds for cost in costs),
        search=first_run.search,
        search_seconds=median(searches) if searches else None,
    )


def _search_seconds(run: Run) -> float | None:
    """Unknown unless every draw has a cost on the winner's device."""
    costs = [rival.cost for rival in run.rivals if rival.cost]
    is_known = len(costs) == len(run.rivals) and len({cost.device for cost in costs}) == 1
    if not (run.search and is_known) or _has_inner_runs(run):
        return None
    return round(sum(cost.seconds for cost in costs), 3)


def _has_inner_runs(run: Run) -> bool:
    return run.record.selection == "leave-one-domain-out"
