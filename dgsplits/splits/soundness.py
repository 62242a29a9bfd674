"""Whether a split's gap can be read as a fact about images, or may come from its classes or a model that is lost.

The principle: a predictor that never looks at the image should get no gap between IP and OOP.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import bdtrc

CLASS_MIX_LIMIT = 0.1
_RANDOM_SPLITS = 200
_CHANCE_QUANTILE = 0.99
_LUCK = 0.05


@dataclass(frozen=True)
class ZeroShot:
    accuracy: float  # pooled over all rows, like `SplitCheck.majority_share`
    by_class: dict[str, float]
    is_at_chance: bool  # it does not beat the commonest class by more than luck would


@dataclass(frozen=True)
class ClassMix:
    distance: float  # the total variation between IP's and OOP's class shares
    constant_gaps: dict[str, float]  # by class, the gap of always answering it; empty if no domain has both parts
    is_confounded: bool

    @property
    def worst_answer(self) -> str:
        return max(self.constant_gaps, key=lambda label: abs(self.constant_gaps[label]))


@dataclass(frozen=True)
class SplitCheck:
    majority_class: str
    majority_share: float
    zero_shot: ZeroShot | None  # None without scores
    ip_rows: int
    oop_rows: int
    class_mix: ClassMix | None  # None where IP or OOP is empty
    part_sizes: list[tuple[str, str, int]]  # domain, part and rows, empty ones included

    @property
    def oop_share(self) -> float:
        return self.oop_rows / max(self.ip_rows + self.oop_rows, 1)


def check_split(table: pl.DataFrame) -> SplitCheck:
    """`table` is a whole dataset with its `subset` column."""
    domains = table["domain"].unique().sort().to_list()
    classes = table["label"].unique().sort().to_list()
    counts = {part: _cell_counts(table.filter(subset=part), domains, classes) for part in ("ip", "oop")}
    class_sizes = _cell_counts(table, domains, classes).sum(0)
    part_sizes = [
        (domain, part, int(cells[place].sum()))
        for place, domain in enumerate(domains)
        for part, cells in counts.items()
    ]
    has_both = counts["ip"].any() and counts["oop"].any()
    majority_share = float(class_sizes.max() / len(table))
    return SplitCheck(
        majority_class=classes[class_sizes.argmax()],
        majority_share=majority_share,
        zero_shot=_zero_shot(table, majority_share) if "zero_shot_label" in table else None,
        ip_rows=int(counts["ip"].sum()),
        oop_rows=int(counts["oop"].sum()),
        class_mix=_class_mix(counts["ip"], counts["oop"], classes) if has_both else None,
        part_sizes=part_sizes,
    )


def _cell_counts(rows: pl.DataFrame, domains: list[str], classes: list[str]) -> np.ndarray:
    sizes = {(domain, label): size for domain, label, size in rows.group_by("domain", "label").len().rows()}
    return np.array([[sizes.get((domain, label), 0) for label in classes] for domain in domains])


def _zero_shot(table: pl.DataFrame, majority_share: float) -> ZeroShot:
    answers = table.select("label", is_right=pl.col("zero_shot_label") == pl.col("label"))
    by_class = answers.group_by("label").mean().sort("label")
    hits = int(answers["is_right"].sum())
    as_many_by_luck = bdtrc(hits - 1, len(table), majority_share)
    return ZeroShot(hits / len(table), dict(by_class.rows()), is_at_chance=bool(as_many_by_luck > _LUCK))


def _class_mix(ip: np.ndarray, oop: np.ndarray, classes: list[str]) -> ClassMix:
    """`ip` and `oop` count rows by domain and class. Small sets differ by chance, so random splits set a bar too."""
    generator = np.random.default_rng(0)
    kept = ip + oop
    by_domain = [
        generator.multivariate_hypergeometric(cells, size, _RANDOM_SPLITS)
        for cells, size in zip(kept, oop.sum(1), strict=True)
    ]
    by_chance = [_imbalances(kept - drawn, drawn) for drawn in np.stack(by_domain, axis=1)]
    bars = np.maximum(np.quantile(by_chance, _CHANCE_QUANTILE, axis=0), CLASS_MIX_LIMIT)
    is_confounded = bool((np.array(_imbalances(ip, oop)) > bars + 1e-9).any())
    gaps = _constant_gaps(ip, oop)
    by_class = dict(zip(classes, gaps.tolist(), strict=True)) if len(gaps) else {}
    return ClassMix(_class_distance(ip, oop), by_class, is_confounded)


def _imbalances(ip: np.ndarray, oop: np.ndarray) -> tuple[float, float]:
    # With many classes no single one has a large gap, and only the distance shows the imbalance.
    return _class_distance(ip, oop), float(np.abs(_constant_gaps(ip, oop)).max(initial=0))


def _class_distance(ip: np.ndarray, oop: np.ndarray) -> float:
    return float(np.abs(ip.sum(0) / ip.sum() - oop.sum(0) / oop.sum()).sum() / 2)


def _constant_gaps(ip: np.ndarray, oop: np.ndarray) -> np.ndarray:
    """As the metric has it: the mean over the domains that have both parts."""
    has_both = ip.any(1) & oop.any(1)
    if not has_both.any():
        return np.zeros(0)
    ip_shares, oop_shares = (part[has_both] / part[has_both].sum(1, keepdims=True) for part in (ip, oop))
    return (ip_shares - oop_shares).mean(0)
