"""Compare two methods, each given as a table of predictions, a run, or a folder of runs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from dgsplits.errors import DgsplitsError, check_choice, examples
from dgsplits.evaluation.class_order import ClassOrder
from dgsplits.evaluation.columns import Columns
from dgsplits.evaluation.predictions import Predictions, released_flags, with_subsets
from dgsplits.evaluation.sides import Side, over_sources, read_side
from dgsplits.metrics.caveats import Caveat, Kind, merged, warn
from dgsplits.metrics.ipoop.counts import GAPS, METRIC_CHOICES, PARTS
from dgsplits.metrics.ipoop.means import mean_of_means
from dgsplits.metrics.rows import HELD_OUT, is_pooled, what_it_needs
from dgsplits.release.read import ReleaseLike, as_release
from dgsplits.runs.predictions import caveats_of
from dgsplits.runs.record import Targets
from dgsplits.runs.same_rows import rows_to_compare
from dgsplits.splits.thresholds import Thresholds
from dgsplits.tables.versus import Pair, as_entry, difference_caveats, difference_over_configs, if_calibrated


def compare(
    release: ReleaseLike,
    predictions_a: Predictions,
    predictions_b: Predictions,
    *,
    method_a: str | None = None,
    method_b: str | None = None,
    config: str | None = None,
    class_order: ClassOrder = None,
    columns: Columns = None,
    partial: bool = False,
    thresholds: Thresholds = None,
    metric: str = "accuracy",
) -> dict[str, Any]:
    """A's number minus B's on the same rows, with an interval over test images and, given several, over seeds.

    Args:
        release: A release, its folder, or its name.
        predictions_a: Runs, which are paired with B's by target: a folder, a pack, a Hub id, or a list of these. Or
            anything that `evaluate` takes.
        predictions_b: The same for the other method. It may be the same as A.
        method_a: Which method, where A holds several: a row's name as the error for leaving this out lists
            it, or a method or variant that only one row has.
        method_b: The same for B.
        config: The config, if neither the release nor the runs settle it.
        class_order: For tables whose predictions are indices, as in `evaluate`.
        columns: For tables whose columns have other names, as in `evaluate`.
        partial: Compare on the rows and targets that both sides have, where they differ.
        thresholds: Split the release again first, as `resplit` would.
        metric: The number to compare, as in `baselines.table`. A gap stands under its own name, and under `all`.

    Returns:
        For `ip`, `oop` and `all`, and for each of the `domains`: `a`, `b`, `difference`, `interval` and `rows`. Unless
        `covers_seeds` is true, the intervals leave out the variation between seeds and cannot show a better method.
        `caveats` lists whatever else may mislead. Runs on the official test rows of several `targets`, such as
        NICO++'s pairs, give the mean over those, which are then the `domains`. For several single sources, the
        `domains` are the pairs of a source and a target. Under `ece`, each entry has
        `if_calibrated`: what `a` and `b` would get on those rows if they were calibrated.

    Example:
        >>> dgsplits.compare("releases/pacs", "runs", "runs", method_a="swad", method_b="erm")["oop"]["interval"]
    """
    check_choice("--metric", metric, METRIC_CHOICES)
    opened = as_release(release)
    a = read_side(opened, predictions_a, method_a, "--method-a", config, class_order, partial, columns)
    b = read_side(opened, predictions_b, method_b, "--method-b", a.config, class_order, partial, columns)
    has_groups = any("group" in result.read_rows() for result in (*a.results, *b.results))  # pairs add their own
    a, b = over_sources([a, b], lambda rows, config: with_subsets(rows, opened, config, thresholds))
    sides = {"a": a, "b": b}
    for name, side in sides.items():
        if not all(result.allows(metric) for result in side.results):
            raise DgsplitsError(f"Side {name.upper()} has no {metric}, which needs {what_it_needs(metric)}.")
    given = {name: side.rows() for name, side in sides.items()}
    shared = with_subsets(rows_to_compare(a.results, b.results, partial), opened, a.config, thresholds)
    rows = {name: own.drop("subset", strict=False).join(shared, on="id") for name, own in given.items()}
    protocol = next((result.protocol for result in (*a.results, *b.results) if result.is_pooled), HELD_OUT)
    whole = [_with_a_whole_seed(own) for own in rows.values()]
    pairs = {
        "+".join(targets): Pair.of(_of(whole[0], targets), _of(whole[1], targets), protocol)
        for targets in _several_targets(a, b, set(rows["a"]["domain"]))
    }
    comparison = _Comparison(pairs or {"": Pair.of(whole[0], whole[1], protocol)}, sides, metric)
    entries = comparison.entries()
    if is_pooled(protocol):
        entries[protocol] = entries["all"]
    coverage = min(side.coverage * len(rows[name]) / len(given[name]) for name, side in sides.items())
    results = a.results + b.results
    of_runs = caveats_of(results, metric, [*a.missing, *b.missing])
    warn(of_runs)
    caveats = merged([*of_runs, *comparison.caveats, *([Caveat(Kind.PARTIAL)] if coverage < 1 else [])])
    lone = {name.lower() for caveat in caveats if caveat.kind is Kind.ONE_SEED for name in caveat.names}
    return {
        **entries,
        "metric": metric,
        "pooled": is_pooled(protocol),
        "targets": list(pairs),
        "resampled": next(iter(comparison.pairs.values())).a.images.resampled if has_groups else "rows",
        "methods": {name: side.method for name, side in sides.items()},
        "seeds": comparison.seeds(),
        "seeds_left_out": sorted(lone),
        "covers_seeds": not lone,
        "config": a.config,
        "coverage": coverage,
        **released_flags(caveats),
        "caveats": [caveat.as_dict() for caveat in caveats],
    }


@dataclass
class _Comparison:
    pairs: dict[str, Pair]  # one, or one for each set of targets whose official test rows are pooled
    sides: dict[str, Side]
    metric: str
    caveats: list[Caveat] = field(default_factory=list)  # of the entries so far

    def seeds(self) -> dict[str, int]:
        a = mean_of_means({name: pair.a.mean() for name, pair in self.pairs.items()})
        b = mean_of_means({name: pair.b.mean() for name, pair in self.pairs.items()})
        return {"a": len(a.values), "b": len(b.values)}

    def entries(self) -> dict[str, Any]:
        pairs = list(self.pairs.values())
        entries: dict[str, Any] = dict.fromkeys(PARTS)
        if self.metric in GAPS:
            entries["all"] = entries[self.metric] = self._entry(pairs, "all")
        else:
            entries = {part: self._entry(pairs, part) for part in PARTS}
        if entries["all"] is None:
            raise DgsplitsError(f"These rows have no {self.metric}, which needs {what_it_needs(self.metric)}.")
        each = self.pairs
        if len(pairs) == 1:
            each = {name: pairs[0].within(name) for name in pairs[0].a.images.domain_names}
        targets = {name: self._target(pair) for name, pair in each.items()}
        return entries | {"domains": {name: entry for name, entry in targets.items() if entry}}

    def _target(self, pair: Pair) -> dict[str, Any] | None:
        is_shown = not pair.a.is_pooled or len(self.pairs) > 1
        entry = self._entry([pair], "all", is_shown)
        if entry is None or self.metric in GAPS:
            return entry
        return entry | {"oop": self._entry([pair], "oop", is_shown)}

    def _entry(self, pairs: Sequence[Pair], part: str, is_shown: bool = True) -> dict[str, Any] | None:
        found = difference_over_configs(pairs, self.metric, part)
        if found is None:
            return None
        if is_shown:
            self.caveats += difference_caveats(found, "AB", [side.is_trained for side in self.sides.values()])
        return as_entry(found) | (if_calibrated(pairs, part) if self.metric == "ece" else {})


def _several_targets(a: Side, b: Side, shared_domains: set[str]) -> list[Targets]:
    """A model was trained for each set of targets, so their rows are not pooled across sets. Empty if there is one."""
    of_sides = [{result.targets for result in side.results} for side in (a, b)]
    sets = sorted({targets for own in of_sides if len(own) > 1 for targets in own})
    domains = [domain for targets in sets for domain in targets]
    if () in sets or len(set(domains)) < len(domains):
        names = ["+".join(targets) or "none" for targets in sets]
        raise DgsplitsError(f"The runs' targets overlap, so they have no mean: {examples(names)}. Compare them apart.")
    sets = [targets for targets in sets if shared_domains.intersection(targets)]
    return sets if len(sets) > 1 else []


def _of(rows: pl.DataFrame, targets: Targets) -> pl.DataFrame:
    return rows.filter(pl.col("domain").is_in(targets))


def _with_a_whole_seed(rows: pl.DataFrame) -> pl.DataFrame:
    """Where each target has seeds of its own, so that none would count, the first of each make up one repeat."""
    if rows.group_by("seed").agg(pl.col("domain").n_unique())["domain"].max() == rows["domain"].n_unique():
        return rows
    return rows.with_columns(pl.col("seed").rank("dense").over("domain"))
