"""The report's slider. Every number is worked out and rounded here for each stop, so the page only looks them up."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import mean
from typing import Any

import numpy as np
import polars as pl

from dgsplits._utils.text import percent
from dgsplits.analysis.correctness import Predicted
from dgsplits.analysis.gaps import IS_KEPT, counts_at, first_oop_stops, one_sided_domains, share_stops
from dgsplits.analysis.split_view import SplitView
from dgsplits.pages.report_parts.split_numbers import Number, split_numbers
from dgsplits.runs.grids import SMALL_MARK
from dgsplits.splits.rule import SCORE, Rule

ONE_SIDED_MARK = "‡"
_STOPS = 100
_DECIMALS = 4  # so that the flag which the page shows gives exactly the split that it shows
_MOST_BINS = 48
_MOST_DOMAINS = 400
_DROPPED = -1


def slider(view: SplitView, rule: Rule, config: str, predictions: Sequence[Predicted]) -> dict[str, Any] | None:
    """None where every tested row is dropped."""
    tested = view.table(config).filter(pl.col("split") != "train")
    values = tested.filter(IS_KEPT)[rule.column].to_numpy()
    if not len(values):
        return None
    stops = share_stops(rule) if rule.is_matched else _threshold_stops(rule, values)
    own = rule.share if rule.is_matched else rule.split
    places = first_oop_stops(view, rule, config, stops).drop("config")
    rows = tested.select("id", "domain", "label", score=rule.column).join(places, on="id", how="left")
    kept = rows.drop_nulls("first_oop")
    by_method = defaultdict(list)
    for predicted in predictions:
        by_method[predicted.method].append(predicted)
    domain_count = kept["domain"].n_unique()
    return {
        "column": rule.column,
        "isMatched": rule.is_matched,
        "stops": [float(str(stop)) for stop in stops],
        "flags": [_flag(rule, stop) for stop in stops],
        "lines": _median_cuts(kept, len(stops)) if rule.is_matched else [float(str(stop)) for stop in stops],
        "start": 0 if own is None else int(np.searchsorted(stops, stops.dtype.type(own))),
        **_histograms(rows),
        "methods": [entry for own in by_method.values() for entry in _method(own, kept, len(stops), domain_count)],
    }


def _threshold_stops(rule: Rule, values: np.ndarray) -> np.ndarray:
    step = 10**-_DECIMALS
    stops = np.linspace(float(values.min()) - step, float(values.max()) + step, _STOPS).round(_DECIMALS).clip(-1, 1)
    if rule.column == SCORE:  # --thresholds takes its three cuts only in rising order
        stops = stops.clip(-1 if rule.low is None else rule.low, 1 if rule.high is None else rule.high)
    if rule.split is not None:
        stops = np.append(stops, rule.split)
    return np.unique(stops.astype(np.float32))


def _flag(rule: Rule, stop: np.floating) -> str:
    if rule.is_matched:
        return f"--thresholds matched:{stop!s}"
    return "--thresholds=" + ",".join(str(cut).lower() for cut in (rule.low, stop, rule.high))


def _median_cuts(kept: pl.DataFrame, stop_count: int) -> list[float | None]:
    """A matched rule cuts each cell at a score of its own. The histogram's line is the median of those."""
    cuts = (pl.col("score").filter(pl.col("first_oop") <= stop).max().alias(str(stop)) for stop in range(stop_count))
    return list(kept.group_by("domain", "label").agg(cuts).drop("domain", "label").median().row(0))


def _histograms(rows: pl.DataFrame) -> dict[str, Any]:
    """Tallies of [bin, the first stop at which the rows are OOP, rows], for all the rows and for each domain."""
    scores = rows["score"].to_numpy().astype(float)
    edges = np.histogram_bin_edges(scores, int(np.clip(len(rows) // 8, 8, _MOST_BINS)))
    rows = rows.with_columns(pl.col("first_oop").fill_null(_DROPPED), bin=np.digitize(scores, edges[1:-1]))

    def tallies(own: pl.DataFrame) -> list[tuple[int, ...]]:
        return own.group_by("bin", "first_oop").len().sort("bin", "first_oop").rows()

    domains = rows.sort("domain").partition_by("domain")
    return {
        "edges": edges.tolist(),
        "tallies": tallies(rows),
        "domains": [{"name": own["domain"][0], "tallies": tallies(own)} for own in domains[:_MOST_DOMAINS]],
        "domainsLeftOut": max(0, len(domains) - _MOST_DOMAINS),
    }


def _method(
    predictions: list[Predicted], kept: pl.DataFrame, stop_count: int, domain_count: int
) -> Iterator[dict[str, Any]]:
    """Nothing, if the method predicted only dropped rows."""
    seeds = _whole_seeds(predictions, kept)
    if not seeds:
        return
    first = predictions[0]
    is_pooled = first.pooled_by is not None
    texts = []
    for counts in zip(*(counts_at(answers, stop_count) for answers in seeds), strict=True):
        by_seed = [split_numbers(ip, oop, is_pooled) for ip, oop in counts]
        ip_text, oop_text, gap_text, matched_text = (_text(numbers) for numbers in zip(*by_seed, strict=True))
        if not is_pooled and gap_text != "-" and any(one_sided_domains(ip, oop) for ip, oop in counts):
            gap_text += ONE_SIDED_MARK
        texts.append([ip_text, oop_text, gap_text, matched_text])
    name = first.method
    covered = seeds[0]["domain"].n_unique()
    if first.pooled_by == "given":
        name += ", on the official test rows"
    elif covered < domain_count:
        name += f", on {covered} of {domain_count} domains"
    yield {"name": name, "texts": texts}


def _whole_seeds(predictions: list[Predicted], kept: pl.DataFrame) -> list[pl.DataFrame]:
    """Each seed's answers. As in a table's mean, a seed that lacks some of the method's domains is left out."""
    by_seed = defaultdict(list)
    for predicted in predictions:
        by_seed[predicted.seed].append(predicted.rows)
    is_right = (pl.col("prediction") == pl.col("label")).cast(pl.Float64)
    seeds = [pl.concat(parts).join(kept, on="id").with_columns(correct=is_right) for parts in by_seed.values()]
    covered = [set(answers["domain"].unique()) for answers in seeds]
    widest = max(covered, key=len)
    return [answers for answers, domains in zip(seeds, covered, strict=True) if domains and domains == widest]


def _text(by_seed: Sequence[Number]) -> str:
    values = [number.value for number in by_seed if number.value is not None]
    mark = SMALL_MARK if any(number.small for number in by_seed) else ""
    return percent(mean(values) if values else None) + mark
