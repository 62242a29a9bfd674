"""IP/OOP accuracy. The one implementation behind the function, the command and the `evaluate` module."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

PARTS = ("ip", "oop", "all")
SMALL_CELL = 30
RESAMPLES = 2000
_SUBSETS = ("ip", "oop", "mislabeled", "ocr", "dropped")


def accuracy(
    predictions: Sequence[Any],
    references: Sequence[Any],
    domains: Sequence[Any],
    subsets: Sequence[str] | None = None,
    *,
    cwdg: bool = False,
    seed: int = 0,
) -> dict[str, Any]:
    """Accuracy on IP, OOP and all rows, each the mean over domains of the accuracy within a domain.

    Classes are all names or all indices. With `cwdg`, the accuracy pooled over the rows is added.
    Intervals are 95% bootstrap intervals over the images of each domain.
    """
    columns = [
        as_list(column) for column in (predictions, references, domains, *([] if subsets is None else [subsets]))
    ]
    if len({len(column) for column in columns}) > 1 or not columns[0]:
        raise ValueError(f"The inputs must have the same length, above 0; they have {[len(c) for c in columns]}.")
    check_classes(columns[0], columns[1])
    _check_spelling(set(columns[0]), set(columns[1]))
    correct = np.fromiter(map(lambda guess, truth: guess == truth, columns[0], columns[1]), bool)
    classes, class_of = factorize(columns[1])
    domain_names, domain_of = factorize([str(domain) for domain in columns[2]])
    generator = np.random.default_rng(seed)
    result: dict[str, Any] = {}
    detail: dict[str, Any] = {name: {} for name in domain_names}
    intervals: dict[str, list[float] | None] = {}
    by_domain, resampled = {}, {}
    for part, mask in part_masks(columns[3] if subsets is not None else None, len(correct)).items():
        cell = domain_of[mask] * len(classes) + class_of[mask]
        shape = (len(domain_names), len(classes))
        rows = np.bincount(cell, minlength=shape[0] * shape[1]).reshape(shape)
        hits = np.bincount(cell, correct[mask], rows.size).reshape(shape)
        counts = rows.sum(1)
        by_domain[part] = _ratio(hits.sum(1), counts)
        # Resampling n right-or-wrong answers with replacement is a binomial draw.
        draws = generator.binomial(counts, np.nan_to_num(by_domain[part]), (RESAMPLES, len(counts)))
        resampled[part] = _ratio(draws, counts)
        present = counts > 0
        result[f"{part}_accuracy"] = _mean(by_domain[part][present])
        result[f"{part}_worst_domain_accuracy"] = float(by_domain[part][present].min()) if present.any() else None
        result[f"{part}_class_balanced_accuracy"] = _mean(np.nanmean(_ratio(hits, rows)[present], axis=1))
        result[f"{part}_rows"] = int(counts.sum())
        intervals[f"{part}_accuracy"] = interval(resampled[part][:, present])
        for name, value, count in zip(domain_names, by_domain[part].tolist(), counts.tolist(), strict=True):
            detail[name][part] = {"accuracy": value if count else None, "rows": count, "small": 0 < count < SMALL_CELL}
    both = ~np.isnan(by_domain["ip"] - by_domain["oop"])
    result["gap"] = _mean((by_domain["ip"] - by_domain["oop"])[both])
    intervals["gap"] = interval((resampled["ip"] - resampled["oop"])[:, both])
    if cwdg:
        sizes = np.bincount(domain_of)
        intervals["cwdg_accuracy"] = interval((resampled["all"] @ sizes / sizes.sum())[:, None])
        result |= _pooled(correct, classes, class_of, columns[3] if subsets is not None else None)
    small = [[name, part] for name, cells in detail.items() for part, cell in cells.items() if cell["small"]]
    return result | {"intervals": intervals, "domains": detail, "small_cells": small}


def _pooled(correct: np.ndarray, classes: list[Any], class_of: np.ndarray, subsets: list[str] | None) -> dict[str, Any]:
    masks = part_masks(subsets, len(correct))
    rows, hits = np.bincount(class_of).tolist(), np.bincount(class_of, correct).tolist()
    return {
        "cwdg_accuracy": _mean(correct),
        "cwdg_ip_accuracy": _mean(correct[masks["ip"]]),
        "cwdg_oop_accuracy": _mean(correct[masks["oop"]]),
        "classes": {
            str(name): {"accuracy": hit / n, "rows": n} for name, hit, n in zip(classes, hits, rows, strict=True)
        },
    }


def as_list(column: Any) -> list[Any]:
    for method in ("tolist", "to_list", "to_pylist"):
        if hasattr(column, method):
            return getattr(column, method)()
    return list(column)


def check_classes(predictions: list[Any], references: list[Any]) -> None:
    """A name never equals an index and 2.7 is no class, so either would score a silent zero."""
    try:
        values = set(predictions) | set(references)
    except TypeError:
        raise ValueError("Give one class per row, not a row of scores: take the argmax first.") from None
    if all(isinstance(value, str) for value in values):
        return
    if any(isinstance(value, str) for value in values):
        raise ValueError("Predictions and references must be all class names or all indices, with none missing.")
    if odd := [value for value in values if not (isinstance(value, Real) and float(value).is_integer())]:
        raise ValueError(f"A class is a name or a whole number, not {odd[0]!r}.")


def _check_spelling(predictions: set[Any], references: set[Any]) -> None:
    def plain(name: Any) -> str:
        return str(name).strip().casefold().replace("_", " ")

    spellings = {plain(name): name for name in references}
    for name in predictions - references:
        if plain(name) in spellings:
            raise ValueError(
                f"The prediction {name!r} and the reference {spellings[plain(name)]!r} must be spelt alike."
            )


def factorize(values: list[Any]) -> tuple[list[Any], np.ndarray]:
    names = sorted(set(values))
    index = {name: place for place, name in enumerate(names)}
    return names, np.fromiter(map(index.__getitem__, values), np.int64, len(values))


def part_masks(subsets: list[str] | None, length: int) -> dict[str, np.ndarray]:
    masks = {"ip": np.zeros(length, bool), "oop": np.zeros(length, bool), "all": np.ones(length, bool)}
    if subsets is not None:
        if odd := set(subsets) - set(_SUBSETS):
            raise ValueError(f"A subset is one of {', '.join(_SUBSETS)}, not {odd.pop()!r}.")
        names, codes = factorize(subsets)
        masks |= {part: codes == names.index(part) for part in ("ip", "oop") if part in names}
    return masks


def interval(resampled_by_domain: np.ndarray) -> list[float] | None:
    if not resampled_by_domain.size:
        return None
    return np.quantile(resampled_by_domain.mean(1), [0.025, 0.975]).tolist()


def _ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return numerator / np.where(denominator > 0, denominator, np.nan)


def _mean(values: np.ndarray) -> float | None:
    return float(values.mean()) if values.size else None
