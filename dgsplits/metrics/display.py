"""Scores as text."""

from typing import Any

from dgsplits._utils.text import percent, plain_table
from dgsplits.metrics.ipoop.scoring import PARTS, SMALL_CELL

FROZEN_NOTE = "A frozen run trains on cached embeddings, which is not the papers' setting."
SMALL_CELL_NOTE = f"* Under {SMALL_CELL} rows: one image moves this number by over {100 // SMALL_CELL} points."
UNEVEN_MEANS_NOTE = "A mean leaves out the domains with no such rows, so the IP mean minus the OOP mean is not a gap."
GIVEN_METRICS = {"accuracy": "accuracy", "macro_f1": "macro-F1", "worst_group_accuracy": "worst domain and class"}
_SUMMARIES = {
    "worst domain": "worst_domain_accuracy",
    "worst domain and class": "worst_group_accuracy",
    "class-balanced": "class_balanced_accuracy",
    "macro-F1": "macro_f1",
    "always the commonest class": "majority_accuracy",
}


def format_scores(result: dict[str, Any]) -> str:
    """The results of format-1 runs lack some keys, and print without those lines."""
    parts = [part for part in PARTS if result[f"{part}_rows"]]
    lines = [_accuracy_table(result, parts)]
    if any(not cells[part]["rows"] for cells in result["domains"].values() for part in parts):
        lines.append(UNEVEN_MEANS_NOTE)
    groups = [*result.get("worst_groups", {}).values(), *result.get("classes", {}).values()]
    if result["small_cells"] or any(group and group["rows"] < SMALL_CELL for group in groups):
        lines.append(SMALL_CELL_NOTE)
    if result["small_cells"]:
        lines.append("An interval marked * rests on such a domain, and can be far too narrow.")
    lines += _gap_lines(result)
    if "cwdg_accuracy" in result:
        lines += _cwdg_lines(result, parts)
    if "given" in result:
        pooled = ", ".join(f"{title} {percent(result['given'][key])}" for key, title in GIVEN_METRICS.items())
        lines.append(f"Pooled over the official test rows: {pooled}")
    return "\n".join(lines + _caveats(result))


def _accuracy_table(result: dict[str, Any], parts: list[str]) -> str:
    domains = [
        [domain, *(_with_rows(cells[part]["accuracy"], cells[part]["rows"]) for part in parts)]
        for domain, cells in result["domains"].items()
    ]
    summaries = [
        ["mean over domains", *(percent(result[f"{part}_accuracy"]) for part in parts)],
        ["95% interval", *(_marked_span(result, f"{part}_accuracy", [part]) for part in parts)],
    ]
    for title, key in _SUMMARIES.items():
        if f"all_{key}" in result:
            summaries.append([title, *(_summary_cell(result, part, key) for part in parts)])
    lines = plain_table(["accuracy % (rows)", *parts], domains + summaries).splitlines()
    # The header's rule is repeated, so that no domain's name can pass for a summary.
    lines.insert(-len(summaries), lines[1])
    return "\n".join(lines)


def _summary_cell(result: dict[str, Any], part: str, key: str) -> str:
    value = result[f"{part}_{key}"]
    if key == "worst_group_accuracy":
        return _with_rows(value, result["worst_groups"][part]["rows"])
    return percent(value)


def _gap_lines(result: dict[str, Any]) -> list[str]:
    if result["gap"] is None:
        return []
    intervals = result["intervals"]
    lines = [f"Gap, IP minus OOP: {percent(result['gap'])} ({_marked_span(result, 'gap', ['ip', 'oop'])})"]
    domains = result["domains"].values()
    with_both = sum(bool(cells["ip"]["rows"] and cells["oop"]["rows"]) for cells in domains)
    if with_both < len(domains):
        lines[0] += f", on the {with_both} of {len(domains)} domains with both"
    if "matched_gap" not in result:
        return lines
    if result["matched_gap"] is None:
        return [*lines, "No class has both IP and OOP rows in a domain, so the gap only compares different classes."]
    matched = (
        f"Matched gap, within domain and class: {percent(result['matched_gap'])} ({_span(intervals['matched_gap'])})"
    )
    if result["matched_oop_rows"] < result["oop_rows"]:
        matched += f", on {result['matched_oop_rows']:,} of the {result['oop_rows']:,} OOP rows"
    lines.append(matched)
    if result["gaps_disagree"]:
        lines.append(
            "The gap and the matched gap disagree, because IP and OOP have different mixes of classes. "
            "Only the matched gap compares like with like."
        )
    return lines


def _cwdg_lines(result: dict[str, Any], parts: list[str]) -> list[str]:
    classes = [[name, _with_rows(entry["accuracy"], entry["rows"])] for name, entry in result["classes"].items()]
    bounds = _span(result["intervals"]["cwdg_accuracy"])
    return [
        "",
        plain_table(["class", "accuracy % (rows)"], classes),
        f"CWDG accuracy, pooled: {percent(result['cwdg_accuracy'])} ({bounds})",
        *(f"  on {part}: {percent(result[f'cwdg_{part}_accuracy'])}" for part in parts if part != "all"),
    ]


def format_comparison(result: dict[str, Any]) -> str:
    parts = {part: result[part] for part in (*PARTS, "cwdg") if result.get(part)}
    lines = [_describe_side(result, side) for side in ("a", "b") if result["methods"][side]]
    scope = "seeds and images" if result["covers_seeds"] else "incomplete"
    if max(result["seeds"].values()) == 1 and not result["covers_seeds"]:
        scope = "images only"
    lines.append(_difference_table("subset", parts, scope))
    if len(result["domains"]) > 1 and "cwdg" not in result:
        lines += ["", _difference_table("target, all rows", result["domains"], scope)]
    if any(entry["small"] for entry in parts.values()):
        lines.append(f"* Rests on a domain with under {SMALL_CELL} such rows, where the interval is too narrow.")
    return "\n".join([*lines, _seed_note(result), *_caveats(result)])


def _describe_side(result: dict[str, Any], side: str) -> str:
    seeds = result["seeds"][side]
    return f"{side.upper()}: {result['methods'][side]}, {seeds} {'seed' if seeds == 1 else 'seeds'}"


def _difference_table(title: str, entries: dict[str, Any], scope: str) -> str:
    rows = [
        [
            name,
            f"{entry['rows']:,}{'*' if entry['small'] else ''}",
            *(percent(entry[key]) for key in ("a", "b", "difference")),
            _span(entry["interval"]),
        ]
        for name, entry in entries.items()
    ]
    return plain_table([title, "rows", "A (%)", "B (%)", "A - B", f"95% interval, {scope}"], rows)


def _seed_note(result: dict[str, Any]) -> str:
    if result["covers_seeds"]:
        return "Where the interval includes 0, these runs do not show that the methods differ."
    sides = " and ".join(side.upper() for side in result["seeds_left_out"])
    return (
        f"With one seed for {sides} on some or all targets, the interval leaves out how much training varies from seed "
        "to seed, which is often the larger part.\nIt cannot show that one method is better, even where it excludes 0. "
        "For that, compare folders of runs with three seeds or more."
    )


def _caveats(result: dict[str, Any]) -> list[str]:
    lines = []
    if result.get("coverage", 1) < 1:
        lines.append(f"Coverage: {percent(result['coverage'])}% of the rows that were due a prediction.")
    if result.get("selected_on_test"):
        lines.append("SELECTED ON THE TEST DOMAIN: not comparable with selection on source validation.")
    if result.get("frozen"):
        lines.append(FROZEN_NOTE)
    return lines


def _with_rows(accuracy: float | None, rows: int) -> str:
    mark = "*" if 0 < rows < SMALL_CELL else ""
    return f"{percent(accuracy)} ({rows:,}){mark}"


def _marked_span(result: dict[str, Any], key: str, parts: list[str]) -> str:
    """Resampling a few images shows too little spread, and none at all if they are all right or all wrong."""
    bounds = result["intervals"][key]
    is_shaky = bounds and any(part in parts for _, part in result["small_cells"])
    return _span(bounds) + ("*" if is_shaky else "")


def _span(bounds: list[float] | None) -> str:
    return f"{percent(bounds[0])} to {percent(bounds[1])}" if bounds else "-"
