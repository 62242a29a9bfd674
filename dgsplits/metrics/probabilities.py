"""The two probabilities that a row of predictions may have: that of its answer, and that of its true class."""

import numpy as np
import polars as pl
from scipy import special

from dgsplits.metrics.ipoop.confidence import PROBABILITIES

ROUNDING = 0.011  # by which two numbers of two decimals may differ


def softmax(logits: np.ndarray) -> np.ndarray:
    return special.softmax(logits.astype(float), 1)


def as_stored(name: str, values: np.ndarray) -> pl.Series:
    """A true class's probability has float32's digits, which pack well, and float64's range, which the NLL needs."""
    if name == "confidence":
        return pl.Series(name, values, pl.Float32)
    digits, exponent = np.frexp(values.astype(float))
    rounded = np.ldexp(digits.astype(np.float32).astype(float), exponent)
    return pl.Series(name, np.where(abs(rounded) < np.finfo(float).tiny, 0, rounded))  # which would lack digits


def has_infinite_nll(rows: pl.DataFrame) -> bool:
    """Whether a true class's probability was too small to store, or was rounded to 0."""
    return "label_probability" in rows and (rows["label_probability"] == 0).any()


def probabilities_of(by_class: np.ndarray, labels: np.ndarray) -> list[pl.Series]:
    """From each class's probability, and the place of each row's true class among them."""
    true = by_class[np.arange(len(labels)), labels]
    return [as_stored("confidence", by_class.max(1)), as_stored("label_probability", true)]


def whole_probabilities(rows: pl.DataFrame) -> list[str]:
    """The names of those that every row has, in a form that gives their metrics."""
    names = ("confidence",) if has_infinite_nll(rows) else PROBABILITIES
    return [name for name in names if name in rows and not rows[name].has_nulls()]


def probability_faults(rows: pl.DataFrame, class_count: int) -> dict[str, str]:
    """By column, why it cannot hold what its name says. The rows have a `label` and a `prediction`."""
    faults = {}
    for name in (name for name in PROBABILITIES if name in rows):
        if not rows[name].is_between(0, 1).fill_null(False).all():
            faults[name] = "is not a number from 0 to 1 on every row"
        elif name == "confidence" and (rows[name] < 1 / class_count - ROUNDING).any():
            faults[name] = f"is under 1/{class_count} on some row, as the likeliest class's probability never is"
    if faults or not set(PROBABILITIES) <= set(rows.columns):
        return faults
    answer, truth = map(pl.col, PROBABILITIES)
    if_wrong = pl.max_horizontal(truth - answer, truth + answer - 1)
    excess = pl.when(pl.col("prediction") == pl.col("label")).then((truth - answer).abs()).otherwise(if_wrong)
    if len(rows.filter(excess > ROUNDING)):
        return {"label_probability": "contradicts the confidence on some row"}
    return {}
