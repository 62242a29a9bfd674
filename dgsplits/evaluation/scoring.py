"""Score anyone's predictions against a release."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dgsplits.errors import DgsplitsError
from dgsplits.evaluation.class_order import ClassOrder
from dgsplits.evaluation.predictions import Predictions, join, released_flags, with_subsets
from dgsplits.metrics.caveats import warn
from dgsplits.metrics.ipoop.columns import as_list
from dgsplits.metrics.rows import accuracy, score_rows
from dgsplits.metrics.score_caveats import with_caveats
from dgsplits.release.read import ReleaseLike, as_release
from dgsplits.splits.thresholds import Thresholds


def evaluate(
    release: ReleaseLike,
    predictions: Predictions,
    *,
    config: str | None = None,
    class_order: ClassOrder = None,
    partial: bool = False,
    thresholds: Thresholds = None,
    seed: int = 0,
) -> dict[str, Any]:
    """Score predictions on a release's IP, OOP and all rows, or on a CWDG release's test rows.

    Args:
        release: A release, its folder, or its name.
        predictions: A run's folder or a pack of one run, or a table with `prediction` and one of `id`, `sha256` and
            `path`. A table may be a file, or a polars or pandas table.
        config: The config, if the release has several.
        class_order: Where predictions are indices, the order of the classes: "release", a list of names, a mapping
            such as `label2id` or `id2label`, or a file of either. Where classes are named by numerals, "names" says
            that the predictions are those names.
        partial: Allow rows without a prediction.
        thresholds: Split the release again first, as `resplit` would: "matched", "quantile" or three cuts.
        seed: It has no effect, since the intervals draw nothing at random.

    Returns:
        The keys of `accuracy`, with `config`, `coverage`, and the `caveats` that apply.

    Example:
        >>> dgsplits.evaluate("releases/pacs", "predictions.csv")["oop_accuracy"]
    """
    opened = as_release(release)
    result = join(opened, predictions, config, class_order, partial)
    rows = with_subsets(result.read_rows(), opened, result.config, thresholds)
    warn(result.caveats)
    scores = with_caveats(score_rows(rows, result.protocol), result.caveats)
    return scores | {"config": result.config, "coverage": result.coverage} | released_flags(result.caveats)


def make_compute_metrics(dataset: Any, *, cwdg: bool = False) -> Callable[[Any], dict[str, float]]:
    """Make a `compute_metrics` for a Hugging Face Trainer of your own.

    Args:
        dataset: The rows of a release that the Trainer evaluates, in the same order.
        cwdg: Add the accuracy pooled over the rows.

    Returns:
        A function from the Trainer's output to the fractions that `accuracy` gives.

    Example:
        >>> trainer = Trainer(model, eval_dataset=rows, compute_metrics=dgsplits.make_compute_metrics(rows))
    """
    labels = as_list(dataset["label"][:])
    domains = as_list(dataset["domain"][:])
    subsets = as_list(dataset["subset"][:]) if "subset" in dataset.column_names else None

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
