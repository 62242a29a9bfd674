"""IP/OOP accuracy. The one implementation behind the function, the command and the `evaluate` module.

It is published as a single file beside the module, so it imports nothing but NumPy.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

PARTS = ("ip", "oop", "all")
SMALL_CELL = 30
RESAMPLES = 2000
Z_95 = 1.959964
_SUBSETS = ("ip", "oop", "mislabeled", "ocr", "dropped")
# The two gaps disagree if they differ by more than the matched gap's margin of error, held within these bounds.
_GAP_TOLERANCE = (0.02, 0.05)


class InputError(ValueError):
    """Columns that cannot be scored."""


@dataclass(frozen=True)
class Counts:
    """Some rows, counted in matrices of domains by classes."""

    rows: np.ndarray
    hits: np.ndarray

    @property
    def domain_rows(self) -> np.ndarray:
        return self.rows.sum(1)

    @property
    def domain_accuracy(self) -> np.ndarray:
        return _ratio(self.hits.sum(1), self.domain_rows)

    @property
    def cell_accuracy(self) -> np.ndarray:
        return _ratio(self.hits, self.rows)


def accuracy(
    predictions: Sequence[Any],
    references: Sequence[Any],
    domains: Sequence[Any],
    subsets: Sequence[str] | None = None,
    *,
    cwdg: bool = False,
    seed: int = 0,
) -> dict[str, Any]:
    """See `dgsplits.accuracy`."""
    predictions = as_list(predictions)
    references = as_list(references)
    domains = [str(domain) for domain in as_list(domains)]
    subsets = None if subsets is None else as_list(subsets)
    check_lengths([column for column in (predictions, references, domains, subsets) if column is not None])
    check_classes(predictions, references)
    _check_spelling(set(predictions), set(references))

    classes, class_of = factorize(references)
    domain_names, domain_of = factorize(domains)
    answer_of = _places(predictions, classes)
    shape = (len(domain_names), len(classes))
    counts = {}
    answers = {}  # how often each class was predicted
    for part, mask in part_masks(subsets, len(references)).items():
        rows = _tally(domain_of, class_of, mask, shape)
        hits = _tally(domain_of, class_of, mask & (answer_of == class_of), shape)
        counts[part] = Counts(rows, hits)
        answers[part] = _tally(domain_of, answer_of, mask & (answer_of >= 0), shape)
    commonest_class = int(counts["all"].rows.sum(0).argmax())
    generator = np.random.default_rng(seed)
    resampled = {part: _resample(counts[part], generator) for part in PARTS}

    result: dict[str, Any] = {}
    intervals = {}
    for part in PARTS:
        summary = _summarize(counts[part], answers[part], commonest_class)
        result |= {f"{part}_{key}": value for key, value in summary.items()}
        intervals[f"{part}_accuracy"] = interval(resampled[part][:, counts[part].domain_rows > 0])

    gaps = counts["ip"].domain_accuracy - counts["oop"].domain_accuracy
    has_both = ~np.isnan(gaps)
    result["gap"] = _mean(gaps[has_both])
    intervals["gap"] = interval((resampled["ip"] - resampled["oop"])[:, has_both])
    result["matched_gap"], intervals["matched_gap"] = matched_gap(counts["ip"], counts["oop"])
    result["matched_oop_rows"] = int(counts["oop"].rows[counts["ip"].rows > 0].sum())
    result["gaps_disagree"] = _gaps_disagree(result["gap"], result["matched_gap"], intervals["matched_gap"])

    if cwdg:
        sizes = counts["all"].domain_rows
        intervals["cwdg_accuracy"] = interval((resampled["all"] @ sizes / sizes.sum())[:, None])
        result |= _pooled(counts, classes)
    by_domain = _by_domain(counts, domain_names)
    return result | {
        "intervals": intervals,
        "domains": by_domain,
        "worst_groups": {part: _worst_group(counts[part], domain_names, classes) for part in PARTS},
        "small_cells": [[name, part] for name in domain_names for part in PARTS if by_domain[name][part]["small"]],
    }


def matched_gap(ip: Counts, oop: Counts) -> tuple[float | None, list[float] | None]:
    """IP minus OOP accuracy within cells of one domain and class, and its 95% interval.

    A domain's gap is a mean over its OOP rows: the IP accuracy of the row's cell, minus 1 if the row is right. The
    variance is taken over those rows, across cells, since a cell of one or two rows shows no spread by itself.
    """
    has_both = (ip.rows > 0) & (oop.rows > 0)
    present = has_both.any(1)
    if not present.any():
        return None, None
    rows = (oop.rows * has_both)[present]
    hits = (oop.hits * has_both)[present]
    ip_accuracy = np.nan_to_num(ip.cell_accuracy)[present]
    domain_rows = rows.sum(1, keepdims=True)
    domain_gaps = (rows * ip_accuracy - hits).sum(1, keepdims=True) / domain_rows
    gap = float(domain_gaps.mean())

    centres = np.where(domain_rows > 1, domain_gaps, gap)  # a domain's only row has no spread about itself
    squares = hits * (ip_accuracy - 1 - centres) ** 2 + (rows - hits) * (ip_accuracy - centres) ** 2
    row_weight = 1 / (len(domain_rows) * domain_rows)
    oop_variance = (row_weight**2 * squares * domain_rows / np.maximum(domain_rows - 1, 1)).sum()
    # The squares hold each row's own share of the noise in its cell's IP accuracy. This adds what the rows share.
    ip_noise = ip_accuracy * (1 - ip_accuracy) / np.maximum(ip.rows[present] - 1, 1)
    ip_variance = (row_weight**2 * rows * (rows - 1) * ip_noise).sum()
    # Two imagined rows that lie a whole 1 from the mean keep the interval open where nearly every answer is right.
    imagined_variance = 2 * (row_weight**2 * rows).sum() ** 2
    margin = Z_95 * float(np.sqrt(oop_variance + ip_variance + imagined_variance))
    return gap, [max(gap - margin, -1.0), min(gap + margin, 1.0)]


def _gaps_disagree(gap: float | None, matched: float | None, bounds: list[float] | None) -> bool:
    if gap is None:
        return False
    if matched is None or bounds is None:
        return True
    tolerance = np.clip((bounds[1] - bounds[0]) / 2, *_GAP_TOLERANCE)
    return bool(abs(gap - matched) > tolerance)


def _tally(domain_of: np.ndarray, class_of: np.ndarray, counted: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    cells = (domain_of * shape[1] + class_of)[counted]
    return np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)


def _summarize(counts: Counts, answers: np.ndarray, commonest_class: int) -> dict[str, Any]:
    present = counts.domain_rows > 0
    cell_f1 = np.where(counts.rows > 0, _ratio(2 * counts.hits, counts.rows + answers), np.nan)
    return {
        "accuracy": _mean(counts.domain_accuracy[present]),
        "worst_domain_accuracy": _lowest(counts.domain_accuracy[present]),
        "worst_group_accuracy": _lowest(counts.cell_accuracy[counts.rows > 0]),
        "class_balanced_accuracy": _mean(np.nanmean(counts.cell_accuracy[present], axis=1)),
        "macro_f1": _mean(np.nanmean(cell_f1[present], axis=1)),
        "majority_accuracy": _mean(counts.rows[present, commonest_class] / counts.domain_rows[present]),
        "rows": int(counts.rows.sum()),
    }


def _resample(counts: Counts, generator: np.random.Generator) -> np.ndarray:
    """Each domain's accuracy in each resample. Resampling right-or-wrong answers is a binomial draw."""
    sizes = counts.domain_rows
    hits = generator.binomial(sizes, np.nan_to_num(counts.domain_accuracy), (RESAMPLES, len(sizes)))
    return _ratio(hits, sizes)


def _by_domain(counts: dict[str, Counts], names: list[str]) -> dict[str, dict[str, Any]]:
    detail: dict[str, dict[str, Any]] = {name: {} for name in names}
    for part, own in counts.items():
        for name, value, rows in zip(names, own.domain_accuracy.tolist(), own.domain_rows.tolist(), strict=True):
            detail[name][part] = {"accuracy": value if rows else None, "rows": rows, "small": 0 < rows < SMALL_CELL}
    return detail


def _worst_group(counts: Counts, domains: list[str], classes: list[Any]) -> dict[str, Any] | None:
    if not counts.rows.any():
        return None
    is_worst = counts.cell_accuracy == np.nanmin(counts.cell_accuracy)
    domain, label = divmod(int((counts.rows * is_worst).argmax()), len(classes))  # the largest of those that tie
    rows = int(counts.rows[domain, label])
    return {"domain": domains[domain], "class": str(classes[label]), "rows": rows, "small": rows < SMALL_CELL}


def _pooled(counts: dict[str, Counts], classes: list[Any]) -> dict[str, Any]:
    def pooled(part: str) -> float | None:
        total = counts[part].rows.sum()
        return float(counts[part].hits.sum() / total) if total else None

    class_hits = counts["all"].hits.sum(0).tolist()
    class_rows = counts["all"].rows.sum(0).tolist()
    return {
        "cwdg_accuracy": pooled("all"),
        "cwdg_ip_accuracy": pooled("ip"),
        "cwdg_oop_accuracy": pooled("oop"),
        "classes": {
            str(name): {"accuracy": hits / rows, "rows": rows}
            for name, hits, rows in zip(classes, class_hits, class_rows, strict=True)
        },
    }


def as_list(column: Any) -> list[Any]:
    for method in ("tolist", "to_list", "to_pylist"):
        if hasattr(column, method):
            return getattr(column, method)()
    return list(column)


def check_lengths(columns: list[list[Any]]) -> None:
    lengths = [len(column) for column in columns]
    if len(set(lengths)) > 1 or not lengths[0]:
        raise InputError(f"The inputs must have the same length, above 0; they have {lengths}.")


def check_classes(predictions: list[Any], references: list[Any]) -> None:
    """A name never equals an index and 2.7 is no class, so either would score a silent zero."""
    try:
        values = set(predictions) | set(references)
    except TypeError:
        raise InputError("Give one class per row, not a row of scores: take the argmax first.") from None
    if all(isinstance(value, str) for value in values):
        return
    if any(isinstance(value, str) for value in values):
        raise InputError("Predictions and references must be all class names or all indices, with none missing.")
    if odd := [value for value in values if not (isinstance(value, Real) and float(value).is_integer())]:
        raise InputError(f"A class is a name or a whole number, not {odd[0]!r}.")


def _check_spelling(predictions: set[Any], references: set[Any]) -> None:
    def plain(name: Any) -> str:
        return str(name).strip().casefold().replace("_", " ")

    spellings = {plain(name): name for name in references}
    for name in predictions - references:
        if plain(name) in spellings:
            raise InputError(
                f"The prediction {name!r} and the reference {spellings[plain(name)]!r} must be spelt alike."
            )


def factorize(values: list[Any]) -> tuple[list[Any], np.ndarray]:
    names = sorted(set(values))
    return names, _places(values, names)


def _places(values: list[Any], names: list[Any]) -> np.ndarray:
    """Each value's index among the names, or -1."""
    index = {name: place for place, name in enumerate(names)}
    return np.array([index.get(value, -1) for value in values], np.int64)


def part_masks(subsets: list[str] | None, length: int) -> dict[str, np.ndarray]:
    masks = {"ip": np.zeros(length, bool), "oop": np.zeros(length, bool), "all": np.ones(length, bool)}
    if subsets is not None:
        if odd := set(subsets) - set(_SUBSETS):
            raise InputError(f"A subset is one of {', '.join(_SUBSETS)}, not {odd.pop()!r}.")
        places = _places(subsets, ["ip", "oop"])
        masks |= {"ip": places == 0, "oop": places == 1}
    return masks


def interval(resampled_by_domain: np.ndarray) -> list[float] | None:
    if not resampled_by_domain.size:
        return None
    return np.quantile(resampled_by_domain.mean(1), [0.025, 0.975]).tolist()


def _ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return numerator / np.where(denominator > 0, denominator, np.nan)


def _mean(values: np.ndarray) -> float | None:
    return float(values.mean()) if values.size else None


def _lowest(values: np.ndarray) -> float | None:
    return float(values.min()) if values.size else None
