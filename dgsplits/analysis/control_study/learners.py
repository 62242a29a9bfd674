"""Each learner's gap, and how it differs from the scorer's on the same images."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from dgsplits._utils.seeding import shuffled
from dgsplits.analysis.control_study.probes import Probe
from dgsplits.analysis.moving_split import IS_KEPT
from dgsplits.metrics.caveats import Caveat, of_estimate
from dgsplits.metrics.ipoop.answers import Answers
from dgsplits.metrics.ipoop.estimates import Difference, Estimate, difference, estimate
from dgsplits.metrics.odds import Bounded, error_odds_ratio
from dgsplits.metrics.rows import HELD_OUT, answers_of
from dgsplits.runs.predictions import ROW_COLUMNS, Result, rows_by_seed
from dgsplits.tables.versus import difference_caveats

HAS_BOTH_PARTS = ((pl.col("subset") == "ip").any() & (pl.col("subset") == "oop").any()).over("domain")


@dataclass(frozen=True)
class Learner:
    name: str
    kind: str  # scorer, control, method or chance
    ip: Estimate
    oop: Estimate
    gap: Estimate
    matched_gap: Estimate | None
    is_at_chance: bool  # on IP, where it then has nothing to lose
    versus_scorer: Difference | None = None  # its gap minus the scorer's
    is_trained: bool = False  # whether another seed could give other predictions
    weights_digest: str | None = None

    @property
    def odds_ratio(self) -> Bounded | None:
        return error_odds_ratio(self.ip, self.oop)

    def caveats(self) -> list[Caveat]:
        if self.versus_scorer is None:
            return of_estimate(self.gap)
        return difference_caveats(self.versus_scorer, [self.name, "the scorer"], [self.is_trained, False])


def measure_learners(
    table: pl.DataFrame, probes: Sequence[Probe], results: Sequence[Result]
) -> tuple[list[Learner], list[str]]:
    """The learners, and the names of the methods that have no gap. Some domain of `table` must have both parts."""
    rows = [table.with_columns(prediction=pl.Series(probe.predictions)).select(ROW_COLUMNS) for probe in probes]
    rows = [own.with_columns(seed=0) for own in rows]
    scorer = rows[0] if probes[0].kind == "scorer" else None
    learners = [
        _measure(probe.name, probe.kind, own, None if own is scorer else scorer, weights_digest=probe.weights_digest)
        for probe, own in zip(probes, rows, strict=True)
    ]
    learners.append(_measure("a random split", "chance", _split_at_random(rows[0]), scorer))
    by_method = defaultdict(list)
    for result in results:
        name = result.method + (f" ({'+'.join(result.targets)})" if result.targets else "")
        by_method[name, result.protocol].append(result)
    methods = [(name, _measure_method(name, own, table, scorer)) for (name, _), own in by_method.items()]
    learners += [learner for _, learner in methods]
    return [learner for learner in learners if learner], [name for name, learner in methods if learner is None]


def _measure_method(
    method: str, results: Sequence[Result], table: pl.DataFrame, scorer: pl.DataFrame | None
) -> Learner | None:
    first = results[0]
    rows = rows_by_seed(results)
    tested = rows["id"].n_unique()
    name = method if tested == len(table) else f"{method}, on {tested:,} of {len(table):,} rows"
    return _measure(name, "method", rows, scorer, first.protocol, is_trained=first.is_trained)


def _measure(
    name: str, kind: str, rows: pl.DataFrame, scorer: pl.DataFrame | None, protocol: str = HELD_OUT, **facts: Any
) -> Learner | None:
    if protocol == HELD_OUT:  # so that the two accuracies are over the same domains as their gap
        rows = rows.filter(HAS_BOTH_PARTS)
    answers = answers_of(rows, protocol) if len(rows) else None
    gap = answers and estimate(answers, "gap")
    if not (answers and gap):
        return None
    ip, oop = (estimate(answers, "accuracy", part) for part in ("ip", "oop"))
    assert ip and oop
    learner = Learner(name, kind, ip, oop, gap, estimate(answers, "matched_gap"), _is_at_chance(answers), **facts)
    if scorer is None:
        return learner
    scorers_gap = estimate(answers_of(scorer.join(rows, on="id", how="semi"), protocol), "gap")
    assert scorers_gap
    return replace(learner, versus_scorer=difference(gap, scorers_gap))


def _is_at_chance(answers: Answers) -> bool:
    """By class-balanced accuracy, in which always answering the commonest class gains nothing over guessing."""
    balanced = estimate(answers, "class_balanced_accuracy", "ip")
    assert balanced
    ip = next(iter(answers.counts.values()))["ip"]
    class_counts = ((ip.pooled() if answers.is_pooled else ip).rows > 0).sum(1)
    return bool(balanced.interval()[0] <= (1 / class_counts[class_counts > 0]).mean())


def _split_at_random(rows: pl.DataFrame) -> pl.DataFrame:
    """With as many IP and OOP rows in each domain as before."""
    kept = rows.filter(IS_KEPT)
    drawn = pl.DataFrame({"id": shuffled(kept["id"], "random split")}).join(kept, on="id", maintain_order="left")
    return rows.update(drawn.select("id", pl.col("subset").sort().over("domain")), on="id")
