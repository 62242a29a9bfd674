"""The metric for a Hugging Face Trainer of the user's own."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dgsplits.errors import DgsplitsError
from dgsplits.metrics.ipoop.columns import as_list
from dgsplits.metrics.rows import accuracy


def make_compute_metrics(dataset: Any, *, cwdg: bool = False) -> Callable[[Any], dict[str, float]]:
    """Make a `compute_metrics` for a Hugging Face Trainer of your own.

    Args:
        dataset: The rows of a release that the Trainer evaluates, in the same order. They may have a transform.
        cwdg: Add the accuracy pooled over the rows.

    Returns:
        A function from the Trainer's output to the fractions that `accuracy` gives.

    Example:
        >>> trainer = Trainer(model, eval_dataset=rows, compute_metrics=dgsplits.make_compute_metrics(rows))
    """
    rows = dataset.with_format(None)  # a copy without the transform, which would hide the columns and decode each image
    label = next((name for name in ("label", "labels") if name in rows.column_names), None)
    if label is None or "domain" not in rows.column_names:
        raise DgsplitsError("make_compute_metrics needs the columns label and domain. Give it the rows with those.")
    labels = as_list(rows[label][:])
    domains = as_list(rows["domain"][:])
    subsets = as_list(rows["subset"][:]) if "subset" in rows.column_names else None

    def compute_metrics(output: Any) -> dict[str, float]:
        guesses = np.asarray(output.predictions[0] if isinstance(output.predictions, tuple) else output.predictions)
        has_other_labels = output.label_ids is not None and as_list(output.label_ids) != labels
        if len(guesses) != len(labels) or has_other_labels:
            raise DgsplitsError(
                "The Trainer evaluated other rows, or another order, than make_compute_metrics was given."
            )
        if guesses.ndim > 1:
            guesses = guesses.argmax(-1)
        result = accuracy(guesses.tolist(), labels, domains, subsets, cwdg=cwdg)
        return {key: value for key, value in result.items() if isinstance(value, float)}

    return compute_metrics
