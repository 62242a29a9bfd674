"""The metric, on columns or on a table of a release's rows and their predictions."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from dgsplits.errors import DgsplitsError
from dgsplits.metrics.ipoop import scoring


class MetricInputError(DgsplitsError, ValueError):
    """Columns that cannot be scored. The `evaluate` module stands alone, so its own error is only a ValueError."""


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

    Args:
        predictions: Each row's predicted class. Classes are all names or all indices.
        references: Each row's true class.
        domains: Each row's domain.
        subsets: Each row's subset: ip, oop, mislabeled, ocr or dropped. Without it, only `all` is scored.
        cwdg: Add the accuracy pooled over the rows, and that of each class.
        seed: The seed of the bootstrap, which resamples the images of each domain.

    Returns:
        Fractions such as `oop_accuracy`, `gap`, `matched_gap` and `all_macro_f1`, with their 95% `intervals` and the
        detail by domain. docs/metric.md lists every key.

    Raises:
        DgsplitsError: The columns cannot be scored. The error is a ValueError too.

    Example:
        >>> dgsplits.accuracy([0, 1, 1], [0, 1, 0], ["a", "a", "b"], ["ip", "oop", "ip"])["all_accuracy"]
        0.5
    """
    try:
        return scoring.accuracy(predictions, references, domains, subsets, cwdg=cwdg, seed=seed)
    except scoring.InputError as error:
        raise MetricInputError(str(error)) from None


def score_rows(rows: pl.DataFrame, cwdg: bool, seed: int = 0) -> dict[str, Any]:
    columns = [rows[name].to_list() for name in ("prediction", "label", "domain", "subset") if name in rows]
    return accuracy(*columns, cwdg=cwdg, seed=seed)
