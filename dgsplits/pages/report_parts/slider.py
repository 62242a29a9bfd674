"""The report's slider. Every number is worked out and rounded here for each stop, so the page only looks them up."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl

from dgsplits._utils.text import percent
from dgsplits.analysis.moving_split import (
    DROPPED,
    IS_KEPT,
    MovingSplit,
    by_method,
    domain_names,
    first_oop_stops,
    share_stops,
)
from dgsplits.analysis.split_view import SplitView
from dgsplits.metrics.caveats import marks, of_mean
from dgsplits.metrics.ipoop.answers import Answers
from dgsplits.metrics.ipoop.means import Mean
from dgsplits.runs.results import Result
from dgsplits.splits.rule import SCORE, Rule

_STOPS = 100
_DECIMALS = 4  # so that the flag which the page shows gives exactly the split that it shows
_MOST_BINS = 48
_MOST_DOMAINS = 400
_MOST_METHOD_DOMAINS = 600  # in the whole page, to which each adds about 8 kB


def slider(
    view: SplitView, rule: Rule, config: str, results: Sequence[Result], page_configs: int
) -> dict[str, Any] | None:
    """None where every tested row is dropped. `page_configs` is how many configs share the page."""
    tested = view.table(config).filter(pl.col("split") != "train")
    values = tested.filter(IS_KEPT)[rule.column].to_numpy()
    if not len(values):
        return None
    stops = share_stops(rule) if rule.is_matched else _threshold_stops(rule, values)
    own = rule.share if rule.is_matched else rule.split
    places = first_oop_stops(view, rule, config, stops)
    rows = tested.select("id", "domain", "label", score=rule.column).join(places, on="id", how="left")
    kept = rows.drop_nulls("first_oop")
    domains = tested["domain"].unique().sort().to_list()
    splits = {name: MovingSplit.of(own, places, len(stops)) for name, own in by_method(results).items()}
    splits = {name: split for name, split in splits.items() if (split.first_oop != DROPPED).any()}
    by_domain = len(domains) <= _MOST_DOMAINS and len(splits) * len(domains) <= _MOST_METHOD_DOMAINS / page_configs
    return {
        "column": rule.column,
        "isMatched": rule.is_matched,
        "stops": [float(str(stop)) for stop in stops],
        "flags": [_flag(rule, stop) for stop in stops],
        "lines": _median_cuts(kept, len(stops)) if rule.is_matched else [float(str(stop)) for stop in stops],
        "start": 0 if own is None else int(np.searchsorted(stops, stops.dtype.type(own))),
        **_histograms(rows),
        "methods": [_method(name, split, domains, by_domain) for name, split in splits.items()],
        "hasMethodsByDomain": by_domain,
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
        return rule.model_copy(update={"share": float(stop)}).matched_flags()
    return "--thresholds=" + ",".join(str(cut).lower() for cut in (rule.low, stop, rule.high))


def _median_cuts(kept: pl.DataFrame, stop_count: int) -> list[float | None]:
    """A matched rule cuts each cell at a score of its own. The histogram's line is the median of those."""
    cuts = (pl.col("score").filter(pl.col("first_oop") <= stop).max().alias(str(stop)) for stop in range(stop_count))
    return list(kept.group_by("domain", "label").agg(cuts).drop("domain", "label").median().row(0))


def _histograms(rows: pl.DataFrame) -> dict[str, Any]:
    """Tallies of [bin, the first stop at which the rows are OOP, rows], for all the rows and for each domain."""
    scores = rows["score"].to_numpy().astype(float)
    edges = np.histogram_bin_edges(scores, int(np.clip(len(rows) // 8, 8, _MOST_BINS)))
    rows = rows.with_columns(pl.col("first_oop").fill_null(DROPPED), bin=np.digitize(scores, edges[1:-1]))

    def tallies(own: pl.DataFrame) -> list[tuple[int, ...]]:
        return own.group_by("bin", "first_oop").len().sort("bin", "first_oop").rows()

    domains = rows.sort("domain").partition_by("domain")
    return {
        "edges": edges.tolist(),
        "tallies": tallies(rows),
        "domains": [{"name": own["domain"][0], "tallies": tallies(own)} for own in domains[:_MOST_DOMAINS]],
        "domainsLeftOut": max(0, len(domains) - _MOST_DOMAINS),
    }


def _method(name: str, split: MovingSplit, domains: list[str], by_domain: bool) -> dict[str, Any]:
    covered = len(split.answers.images.domain_names)
    if not split.answers.is_pooled and covered < len(domains):
        name += f", on {covered} of {len(domains)} domains"
    in_each_domain = zip(*split.means_by_domain(domains), strict=True) if by_domain else ()
    return {
        "name": name,
        **_numbers(split.answers, split.means()),
        "byDomain": [_numbers(split.answers, own) for own in in_each_domain],
    }


def _numbers(answers: Answers, means_by_stop: Iterable[dict[str, Mean]]) -> dict[str, Any]:
    """For each stop and measure."""
    by_stop = [list(means.values()) for means in means_by_stop]
    caveats = [[of_mean(mean, domain_names(answers, mean.empty_places)) for mean in means] for means in by_stop]
    texts = [
        [percent(mean.value) + marks(caveat.kind for caveat in own) for mean, own in zip(*at_stop, strict=True)]
        for at_stop in zip(by_stop, caveats, strict=True)
    ]
    return {
        "texts": texts,
        "values": [[None if mean.value is None else round(100 * mean.value, 1) for mean in means] for means in by_stop],
        "small": [[int(mean.is_small) for mean in means] for means in by_stop],
        "leftOut": [[len(mean.empty_places) if mean.values else 0 for mean in means] for means in by_stop],
    }
