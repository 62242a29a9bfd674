"""A control's learner: logistic regression on frozen features, which answers only for rows that it did not see."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from dgsplits.errors import DgsplitsError
from dgsplits.splits.probe import fit_probe
from dgsplits.splits.witnesses import row_chunks

SETTINGS = {"folds": 5, "probe_c": 0.02}
_LEAST_GAIN = 0.01
_MOST_TRAINING_ROWS = 100_000
_MOST_DOMAIN_FOLDS = 10
_WIDEST_MARGIN = 100  # for a class that the other folds lack, or that is the only one they have


def control_margins(table: pl.DataFrame, features: np.ndarray) -> np.ndarray:
    """Each row's logit for its label minus its highest other logit, from the folds that it is not in."""
    labels = _codes(table["label"])
    margins = np.zeros(len(table), np.float32)
    for rows, logits in _held_out_logits(table, features, row_folds(table)):
        own = np.arange(len(rows)), labels[rows]
        for_label = logits[own]
        logits[own] = -np.inf
        margins[rows] = (for_label - logits.max(1)).clip(-_WIDEST_MARGIN, _WIDEST_MARGIN)
    return margins


def control_predictions(table: pl.DataFrame, features: np.ndarray) -> pl.DataFrame:
    """`id` and `prediction`, with each row's domain held out. A lone domain is cut into folds instead."""
    domains = _codes(table["domain"])
    folds = domains % _MOST_DOMAIN_FOLDS if domains.any() else row_folds(table)
    answers = np.zeros(len(table), int)
    for rows, logits in _held_out_logits(table, features, folds):
        answers[rows] = logits.argmax(1)
    return table.select("id", prediction=table["label"].unique().sort().gather(answers))


def row_folds(table: pl.DataFrame) -> np.ndarray:
    """A group's rows share a fold, as do copies of a file. Each class is dealt evenly, in the order of its digests."""
    units = _tied_rows(table)
    if not units.any():
        raise DgsplitsError("A control is scored on groups that it did not see, but all these rows are one group.")
    in_order = table.select("label", "domain", "sha256", unit=units).sort("label", "domain", "sha256")
    dealt = in_order["unit"].unique(maintain_order=True).to_numpy()
    return np.argsort(dealt)[units] % int(SETTINGS["folds"])


def _tied_rows(table: pl.DataFrame) -> np.ndarray:
    """A number from 0 for each set of rows that groups and copies tie together."""
    files = _codes(table["sha256"])
    if "group" not in table:
        return files
    groups = len(table) + _codes(table["group"])
    links = coo_array((np.ones(len(table)), (files, groups)), shape=(2 * len(table),) * 2)
    _, components = connected_components(links, directed=False)
    return np.unique(components[files], return_inverse=True)[1]


def _held_out_logits(
    table: pl.DataFrame, features: np.ndarray, folds: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Some rows at a time, with a column for every class."""
    labels = _codes(table["label"])
    class_count = labels.max() + 1
    shuffled = table.select(pl.arg_sort_by("sha256", "id")).to_series().to_numpy()
    for fold in np.unique(folds):
        train = shuffled[folds[shuffled] != fold][:_MOST_TRAINING_ROWS]
        seen = features[train]
        mean, spread = seen.mean(0), seen.std(0)
        spread[np.ptp(seen, axis=0) == 0] = 1
        probe = fit_probe((seen - mean) / spread, labels[train], SETTINGS["probe_c"], _LEAST_GAIN)
        for rows in row_chunks(np.flatnonzero(folds == fold)):
            logits = np.full((len(rows), class_count), -np.inf, np.float32)
            logits[:, probe.classes] = (features[rows] - mean) / spread @ probe.weights + probe.biases
            yield rows, logits


def _codes(values: pl.Series) -> np.ndarray:
    return values.rank("dense").to_numpy().astype(int) - 1
