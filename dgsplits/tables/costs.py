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
from dgsplits.runs.predictions import Result
from dgsplits.runs.record import Cost
from dgsplits.tables.grids import Entry, Grid
from dgsplits.tables.rendering import Tables

COST = "cost"
_HEADER = ["method", "config", "device", "route", "runs", "seconds", "peak GB"]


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

    def entries(self) -> list[Entry]:
        seconds = f"{self.seconds:,.1f}{' (shared)' if self.is_shared else ''}"
        memory = f"{self.peak_memory / 1e9:.1f}" if self.peak_memory else "-"
        return [Entry(str(text)) for text in (*astuple(self)[:5], seconds, memory)]


@dataclass(frozen=True)
class CostTable(Tables):
    costs: list[MethodCost] = field(default_factory=list)
    unrecorded: int = 0

    def laid_out(self) -> list[Grid]:
        return [Grid(COST, "The cost of training", _HEADER, [cost.entries() for cost in self.costs])]

    def only(self, name: str) -> Tables:
        return self if name == COST else super().only(name)

    def notes(self, grids: list[Grid]) -> list[str]:
        notes = [
            "The median time of a run's steps, evaluations and checkpoints, and the largest peak of memory. "
            "Jobs that share a device slow each other down."
        ]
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
    rows: dict[tuple[str, str, str, str], list[Cost]] = defaultdict(list)
    for result in results:
        if cost := result.run and result.run.record.cost:
            rows[result.method, result.config, cost.device, cost.route].append(cost)
    if not rows:
        raise DgsplitsError("No run records its cost. Imported and combined runs have none, nor have older ones.")
    costs = [
        MethodCost(
            *row,
            runs=len(own),
            seconds=median(cost.seconds for cost in own),
            peak_memory=max(cost.peak_memory or 0 for cost in own) or None,
            is_shared=any(cost.shared_by > 1 for cost in own),
        )
        for row, own in rows.items()
    ]
    return CostTable([], missing, costs=costs, unrecorded=len(results) - sum(cost.runs for cost in costs))
