"""Scores as text."""

from typing import Any

from dgsplits._utils.text import percent, plain_table
from dgsplits.metrics.ipoop.scoring import PARTS, SMALL_CELL

FROZEN_NOTE = "A frozen run trains on cached embeddings, which is not the papers' setting."


def format_scores(result: dict[str, Any]) -> str:
    parts = [part for part in PARTS if result[f"{part}_rows"]]

    def cell(entry: dict[str, Any]) -> str:
        return f"{percent(entry['accuracy'])} ({entry['rows']:,})" + "*" * entry.get("small", False)

    rows = [[domain, *(cell(cells[part]) for part in parts)] for domain, cells in result["domains"].items()]
    rows += [
        ["mean over domains", *(percent(result[f"{part}_accuracy"]) for part in parts)],
        ["95% interval", *(_span(result["intervals"][f"{part}_accuracy"]) for part in parts)],
        ["worst domain", *(percent(result[f"{part}_worst_domain_accuracy"]) for part in parts)],
        ["class-balanced", *(percent(result[f"{part}_class_balanced_accuracy"]) for part in parts)],
    ]
    lines = [plain_table(["accuracy % (rows)", *parts], rows)]
    if result["small_cells"]:
        lines.append(f"* Under {SMALL_CELL} rows: one image moves this cell by over {100 // SMALL_CELL} points.")
    if result["gap"] is not None:
        lines.append(f"Gap, IP minus OOP: {percent(result['gap'])} ({_span(result['intervals']['gap'])})")
    if "cwdg_accuracy" in result:
        lines.append(
            "\n" + plain_table(["class", "accuracy % (rows)"], ([n, cell(e)] for n, e in result["classes"].items()))
        )
        lines.append(
            f"CWDG accuracy, pooled: {percent(result['cwdg_accuracy'])} ({_span(result['intervals']['cwdg_accuracy'])})"
        )
        lines += [f"  on {part}: {percent(result[f'cwdg_{part}_accuracy'])}" for part in parts if part != "all"]
    return "\n".join(lines + _caveats(result))


def format_comparison(result: dict[str, Any]) -> str:
    rows = [
        [part, entry["rows"], *(percent(entry[key]) for key in ("a", "b", "difference")), _span(entry["interval"])]
        for part in (*PARTS, "cwdg")
        if (entry := result.get(part))
    ]
    return "\n".join([plain_table(["subset", "rows", "A", "B", "A - B", "95% interval"], rows), *_caveats(result)])


def _caveats(result: dict[str, Any]) -> list[str]:
    lines = []
    if result.get("coverage", 1) < 1:
        lines.append(f"Coverage: {percent(result['coverage'])}% of the rows that were due a prediction.")
    if result.get("selected_on_test"):
        lines.append("SELECTED ON THE TEST DOMAIN: not comparable with selection on source validation.")
    return lines + [FROZEN_NOTE] * result.get("frozen", False)


def _span(bounds: list[float] | None) -> str:
    return f"{percent(bounds[0])} to {percent(bounds[1])}" if bounds else "-"
