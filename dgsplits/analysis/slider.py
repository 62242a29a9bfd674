"""The report's slider. Counts and accuracies are worked out for each stop, so the page holds no row and no logic."""

from typing import Any

import numpy as np
import polars as pl

from dgsplits.analysis.gaps import MEASURES, accuracies_at, first_oop_stops, share_stops
from dgsplits.analysis.split_view import SplitView
from dgsplits.splits.rule import Rule

_STOPS = 100
_MOST_DOMAINS = 150


def slider(view: SplitView, rule: Rule, config: str, answers: pl.DataFrame) -> dict[str, Any]:
    tested = view.table(config).filter(pl.col("split") != "train")
    if rule.is_matched:
        stops = share_stops(rule)
        current: Any = rule.share
        captions = [f"OOP is the lowest {100 * share:g}% of each domain and class by {rule.column}" for share in stops]
    else:
        values = tested[rule.column].to_numpy()
        current = np.float32(values.min() if rule.split is None else rule.split)
        stops = np.unique(np.append(np.linspace(values.min(), values.max(), _STOPS, dtype=np.float32), current))
        captions = [f"OOP if {rule.column} < {cut:.4f}" for cut in stops]
    places = first_oop_stops(view, rule, config, stops).drop("config")
    kept = tested.join(places, on="id").sort("domain")
    measured = accuracies_at(answers.join(places, on="id", maintain_order="left"), len(stops))
    titles = method_titles(answers, tested)
    return {
        "captions": captions,
        "start": int(np.searchsorted(stops, current)),
        "domains": [_domain_counts(own, len(stops)) for own in kept.partition_by("domain")[:_MOST_DOMAINS]],
        "methods": [
            {
                "name": titles[own["method"][0]],
                "values": own.select(pl.col(MEASURES).round(6)).rows(),
                "small": own["small"].to_list(),
            }
            for own in measured.partition_by("method")
        ],
    }


def method_titles(answers: pl.DataFrame, tested: pl.DataFrame) -> dict[str, str]:
    """A mean over fewer domains must not pass for a mean over all."""
    count = tested["domain"].n_unique()
    return {
        method: method if covered == count else f"{method}, on {covered} of {count} domains"
        for method, covered in answers.group_by("method").agg(pl.col("domain").n_unique()).rows()
    }


def _domain_counts(rows: pl.DataFrame, stop_count: int) -> dict[str, Any]:
    oop = np.bincount(rows["first_oop"].to_numpy(), minlength=stop_count).cumsum()[:stop_count]
    return {"name": rows["domain"][0], "kept": len(rows), "oop": oop.tolist()}
