"""The results of `evaluate` and `compare` as text."""

from collections.abc import Mapping, Sequence
from typing import Any

from dgsplits._utils.text import percent, percent_span, plain_table
from dgsplits.metrics.caveats import Caveat, Footnotes, codes_of, of_support
from dgsplits.metrics.ipoop.confidence import BINS, IF_CALIBRATED
from dgsplits.metrics.ipoop.counts import GAPS, LOSSES, PARTS, REWEIGHTED
from dgsplits.metrics.ipoop.means import SMALL_CELL
from dgsplits.metrics.score_caveats import headline, with_caveats

METRIC_NAMES = {
    "accuracy": "Accuracy",
    "class_balanced_accuracy": "Class-balanced accuracy",
    "macro_f1": "Macro-F1",
    "worst_group_accuracy": "Worst-group accuracy",
    REWEIGHTED: "Accuracy reweighted to the training cells",
    "gap": "IP minus OOP accuracy",
    "matched_gap": "IP minus OOP accuracy within each domain and class",
    "ece": f"Expected calibration error ({BINS} bins)",
    "nll": "Negative log-likelihood",
    "aurc": "Area under the risk-coverage curve",
}
_SUMMARIES = {
    "reweighted, as WILDS reports": REWEIGHTED,
    "worst domain": "worst_domain_accuracy",
    "worst domain and class": "worst_group_accuracy",
    "class-balanced": "class_balanced_accuracy",
    "macro-F1": "macro_f1",
}


def as_shown(value: float | None, metric: str) -> str:
    """An NLL is in nats, and the rest are in percent. A good model's AURC is well under 1%."""
    if value is None or metric not in ("nll", "aurc"):
        return percent(value)
    return f"{value:z.3f}" if metric == "nll" else f"{100 * value:z.2f}"


def unit_of(metric: str) -> str:
    return "nats" if metric == "nll" else "%"


def _span_as_shown(bounds: Sequence[float] | None, metric: str) -> str:
    if bounds and metric == "nll":
        return " to ".join(f"{bound:.3f}" if round(bound, 3) else f"{bound:.1g}" for bound in bounds)
    return percent_span(bounds)


def format_scores(result: dict[str, Any]) -> str:
    """The results of older runs lack some keys, and print without those lines."""
    result = with_caveats(result)
    lines = [_accuracy_table(result), *_gap_lines(result), *_loss_table(result)]
    if "classes" in result:
        classes = [[name, _with_rows(result, entry)] for name, entry in result["classes"].items()]
        lines += ["", plain_table(["class", "accuracy % (rows)"], classes)]
    return "\n".join(lines + _closing_lines(result))


def _accuracy_table(result: dict[str, Any]) -> str:
    parts = [part for part in PARTS if result[f"{part}_rows"]]
    domains = [
        [domain, *(_with_rows(result, cells[part]) for part in parts)] for domain, cells in result["domains"].items()
    ]
    shown = headline(result)
    summaries = [
        [_headline_title(result), *(_number(result, shown, f"{part}_accuracy") for part in parts)],
        [_interval_title(result), *(_span(shown, f"{part}_accuracy") for part in parts)],
    ]
    for title, key in _SUMMARIES.items():
        source = result if key == "worst_domain_accuracy" else shown
        if f"all_{key}" in source:
            summaries.append([title, *(_summary_cell(result, source, part, key) for part in parts)])
    if commonest := result.get("commonest_classes"):
        summaries.append(["the best constant answer", *(percent(commonest[part]["accuracy"]) for part in parts)])
    lines = plain_table(["accuracy % (rows)", *parts], domains + summaries).splitlines()
    # The header's rule is repeated, so that no domain's name can pass for a summary.
    lines.insert(-len(summaries), lines[1])
    return "\n".join(lines)


def _loss_table(result: dict[str, Any]) -> list[str]:
    parts = [part for part in PARTS if result[f"{part}_rows"]]
    shown = headline(result)
    rows = []
    for metric in (metric for metric in LOSSES if f"all_{metric}" in shown):
        keys = [f"{part}_{metric}" for part in parts]
        rows.append([f"{metric.upper()} ({unit_of(metric)})", *(_number(result, shown, key, metric) for key in keys)])
        rows.append([_interval_title(result), *(_span_as_shown(shown["intervals"][key], metric) for key in keys)])
        if metric == "ece":
            rows.append(["ECE if calibrated", *(percent(shown[f"{part}_{IF_CALIBRATED}"]) for part in parts)])
    return ["", plain_table(["lower is better", *parts], rows)] if rows else []


def _headline_title(result: Mapping[str, Any]) -> str:
    if "pooled" not in result:
        return "mean over domains"
    return "Pooled over the official test rows" if "given" in result else "CWDG accuracy, pooled"


def _interval_title(result: Mapping[str, Any]) -> str:
    return "95% interval, by groups" if result.get("resampled") == "groups" else "95% interval"


def _summary_cell(result: Mapping[str, Any], source: Mapping[str, Any], part: str, key: str) -> str:
    value = source.get(f"{part}_{key}")
    if key == "worst_group_accuracy" and value is not None:
        return _with_rows(result, {"accuracy": value, "rows": result["worst_groups"][part]["rows"]})
    return _number(result, source, f"{part}_{key}")


def _gap_lines(result: dict[str, Any]) -> list[str]:
    shown = headline(result)
    if shown.get("gap") is None:
        return []
    lines = [f"Gap, IP minus OOP: {_number(result, shown, 'gap')} ({_span(shown, 'gap')})"]
    if shown.get("matched_gap") is not None:
        matched = f"{_number(result, shown, 'matched_gap')} ({_span(shown, 'matched_gap')})"
        if result["matched_oop_rows"] < result["oop_rows"]:
            matched += f", on {result['matched_oop_rows']:,} of the {result['oop_rows']:,} OOP rows"
        lines.append(f"Matched gap, within domain and class: {matched}")
    return lines


def format_comparison(result: dict[str, Any]) -> str:
    metric = result["metric"]
    parts = {part: result[part] for part in ([metric] if metric in GAPS else PARTS) if result[part]}
    lines = [_describe_side(result, side) for side in ("a", "b") if result["methods"][side]]
    basis = "pooled over the test rows" if result["pooled"] and metric != "matched_gap" else "as a mean over domains"
    if result.get("targets"):
        basis = "as a mean over the targets, each on its official test rows"
    lines.append(f"{METRIC_NAMES[metric]}, {basis}{' (lower is better)' if metric in LOSSES else ''}:")
    lines.append(_difference_table("subset", parts, result))
    targets = result["domains"]
    if len(targets) > 1 and (result.get("targets") or not result["pooled"]):
        lines += ["", _difference_table("target" if metric in GAPS else "target, all rows", targets, result)]
        if oop := {name: entry["oop"] for name, entry in targets.items() if entry.get("oop")}:
            lines += ["", _difference_table("target, OOP rows", oop, result)]
    if result["covers_seeds"]:
        lines.append("Where the interval includes 0, these runs do not show that the methods differ.")
    return "\n".join(lines + _closing_lines(result))


def _describe_side(result: dict[str, Any], side: str) -> str:
    seeds = result["seeds"][side]
    return f"{side.upper()}: {result['methods'][side]}, {seeds} {'seed' if seeds == 1 else 'seeds'}"


def _difference_table(title: str, entries: dict[str, Any], result: dict[str, Any]) -> str:
    units = "groups" if result["resampled"] == "groups" else "images"
    if result["covers_seeds"]:
        scope = f"seeds and {units}"
    else:
        scope = f"{units} only" if max(result["seeds"].values()) == 1 else "incomplete"
    metric = result["metric"]
    rows = [
        [
            name,
            f"{entry['rows']:,}{_marks(result, entry)}",
            *(as_shown(entry[key], metric) for key in ("a", "b", "difference")),
            _span_as_shown(entry["interval"], metric),
            *(map(percent, entry["if_calibrated"].values()) if metric == "ece" else ()),
        ]
        for name, entry in entries.items()
    ]
    sides = [f"{side} ({unit_of(metric)})" for side in "AB"]
    if_calibrated = ["A if calibrated", "B if calibrated"] if metric == "ece" else []
    return plain_table([title, "rows", *sides, "A - B", f"95% interval, {scope}", *if_calibrated], rows)


def _closing_lines(result: Mapping[str, Any]) -> list[str]:
    coverage = result.get("coverage", 1)
    lines = [f"Coverage: {min(100 * coverage, 99.9):.1f}% of the test rows."] if coverage < 1 else []
    return lines + _footnotes(result).lines()


def _with_rows(result: Mapping[str, Any], entry: Mapping[str, Any]) -> str:
    marks = _marks(result, {"small": 0 < entry["rows"] < SMALL_CELL})
    return f"{percent(entry['accuracy'])} ({entry['rows']:,}){marks}"


def _number(result: Mapping[str, Any], shown: Mapping[str, Any], key: str, metric: str = "accuracy") -> str:
    return as_shown(shown.get(key), metric) + _marks(result, shown.get("support", {}).get(key, {}))


def _span(shown: Mapping[str, Any], key: str) -> str:
    return percent_span(shown.get("intervals", {}).get(key))


def _marks(result: Mapping[str, Any], support: Mapping[str, Any]) -> str:
    return _footnotes(result).marks(codes_of(of_support(support)))


def _footnotes(result: Mapping[str, Any]) -> Footnotes:
    return Footnotes(map(Caveat.from_dict, result["caveats"]))
