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
from dgsplits.metrics.caveats import Caveat, Footnotes, Kind, codes_of, of_mean
from dgsplits.metrics.ipoop.means import Mean
from dgsplits.runs.predictions import Result
from dgsplits.splits.rule import SCORE, Rule
from dgsplits.tables.measurements import table_name
from dgsplits.tables.rendering import Tables

_STOPS = 100
_DECIMALS = 4  # so that the flag which the page shows gives exactly the split that it shows
_MOST_BINS = 48
_MOST_DOMAINS = 400
_MOST_METHOD_DOMAINS = 600  # in the whole page, to which each adds about 8 kB
# These come and go with the split.
_MOVING = {
    kind.code: Caveat(kind, is_marked=True) for kind in (Kind.DOMAINS_LEFT_OUT, Kind.CLASSES_LEFT_OUT, Kind.FEW_ROWS)
}


def slider(
    view: SplitView, rule: Rule, config: str, results: Sequence[Result], tables: Tables, page_configs: int
) -> dict[str, Any] | None:
    """None where every tested row is dropped. `tables` are the methods', and `page_configs` share the page."""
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
    methods = by_method(results)
    splits = {name: MovingSplit.of(own, places, len(stops)) for name, own in methods.items()}
    splits = {name: split for name, split in splits.items() if (split.first_oop != DROPPED).any()}
    by_domain = len(domains) <= _MOST_DOMAINS and len(splits) * len(domains) <= _MOST_METHOD_DOMAINS / page_configs
    footnotes = _footnotes(tables)
    return {
        "notes": [line for own, line in zip(footnotes.caveats, footnotes.lines(), strict=True) if own.code in _MOVING],
        "fewRowsMark": footnotes.marks([Kind.FEW_ROWS.code]),
        "column": rule.column,
        "isMatched": rule.is_matched,
        "stops": [float(str(stop)) for stop in stops],
        "flags": [_flag(rule, stop) for stop in stops],
        "lines": _median_cuts(kept, len(stops)) if rule.is_matched else [float(str(stop)) for stop in stops],
        "start": 0 if own is None else int(np.searchsorted(stops, stops.dtype.type(own))),
        **_histograms(rows),
        "methods": [_method(name, own, methods[name][0], tables, domains, by_domain) for name, own in splits.items()],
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


def _method(
    name: str, split: MovingSplit, first: Result, tables: Tables, domains: list[str], by_domain: bool
) -> dict[str, Any]:
    """Its numbers keep the marks that its accuracy on all rows has in `tables`, and add those of each stop."""
    covered = len(split.answers.images.domain_names)
    if not split.answers.is_pooled and covered < len(domains):
        name += f", on {covered} of {len(domains)} domains"
    row = (table_name(first.protocol, "all"), first.method, (first.targets,) if first.targets else ())
    own_cells = [cell for cell in tables.cells if (cell.table, cell.method, cell.targets) == row]
    footnotes = _footnotes(tables)
    lacks_classes = list(split.lacks_classes())

    def numbers(means_by_stop: Iterable[dict[str, Mean]], within: Sequence[str]) -> dict[str, Any]:
        """For each stop and measure."""
        behind = [cell for cell in own_cells if first.is_pooled or cell.domain in within]
        of_runs = {code for cell in behind for code in cell.caveats} - set(_MOVING)
        is_aside = not all(cell.is_rival for cell in behind) or (covered < len(within) and not first.is_pooled)
        found: dict[str, Any] = {"texts": [], "values": [], "small": [], "isAside": is_aside}
        for means, lacking in zip(means_by_stop, lacks_classes, strict=True):
            codes = dict.fromkeys(means, of_runs)
            if any(map(lacking.get, within)):
                codes["matched_gap"] = of_runs | {Kind.CLASSES_LEFT_OUT.code}
            found["texts"].append([_text(split, mean, codes[measure], footnotes) for measure, mean in means.items()])
            found["values"].append([None if own.value is None else round(100 * own.value, 1) for own in means.values()])
            found["small"].append([int(mean.is_small) for mean in means.values()])
        return found

    in_each_domain = zip(*split.means_by_domain(domains), strict=True) if by_domain else ()
    return {
        "name": name,
        "sawTarget": first.saw_target,
        **numbers(split.means(), domains),
        "byDomain": [numbers(own, [domain]) for own, domain in zip(in_each_domain, domains, strict=False)],
    }


def _footnotes(tables: Tables) -> Footnotes:
    """Those of the methods' table keep their numbers, and any that only another split has follow them."""
    return Footnotes(({caveat.code: caveat for caveat in tables.footnotes.caveats} | _MOVING).values())


def _text(split: MovingSplit, mean: Mean, codes: set[str], footnotes: Footnotes) -> str:
    if mean.value is None:
        return percent(None)
    own = of_mean(mean, domain_names(split.answers, mean.empty_places))
    return percent(mean.value) + footnotes.marks({*codes, *codes_of(own)})
