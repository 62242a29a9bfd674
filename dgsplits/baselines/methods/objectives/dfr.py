"""DFR: train as ERM, then fit the head anew on held-out rows in which every domain and class weighs the same."""

from typing import Any

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt

from dgsplits.baselines.methods.base import Need, Objective, Options, SourceFeatures
from dgsplits.baselines.modeling.classifier import Classifier
from dgsplits.errors import DgsplitsError

_C_CHOICES = (1.0, 0.7, 0.3, 0.1, 0.07, 0.03, 0.01)
_NEVER = -1e4  # the logit of a class that has no row to learn it from


class DfrOptions(Options):
    c: PositiveFloat | None = None  # the inverse of the L1 penalty. Chosen on half the validation rows, unless given
    refits: PositiveInt = 20
    least_rows: PositiveInt = 10  # one tiny cell does not cut the others below this


class Dfr(Objective):
    name = "dfr"
    paper = "Kirichenko et al., Last Layer Re-Training is Sufficient for Robustness to Spurious Correlations"
    options_type = DfrOptions
    needs = (Need.TRAINED_HEAD, Need.VALIDATION)

    def refit(self, model: Classifier, features: SourceFeatures) -> dict[str, Any]:
        from sklearn.preprocessing import StandardScaler

        rows = features("validation")
        class_count = model.head.out_features
        if len(np.unique(rows.labels)) < 2:
            raise DgsplitsError("dfr needs validation rows of two classes or more. Raise validation_fraction.")
        scaler = StandardScaler().fit(features("train").features.astype(float))
        inputs = scaler.transform(rows.features.astype(float))
        heads = _Heads(inputs, rows.labels, class_count, self.options.least_rows, self.context.generator(0))
        cell_of_row = rows.domains * class_count + rows.labels
        cells = [np.flatnonzero(cell_of_row == cell) for cell in np.unique(cell_of_row)]

        c = self.options.c or heads.best_c(cells)
        head = np.mean([heads.fit(cells, c) for _ in range(self.options.refits)], 0)
        weight = head[:, :-1] / scaler.scale_  # the standardisation is folded into the head
        bias = head[:, -1] - weight @ scaler.mean_
        model.head.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})
        return {"c": c}


class _Heads:
    """L1 logistic regressions on balanced samples. A cell is the rows of one domain and class."""

    def __init__(
        self, inputs: np.ndarray, labels: np.ndarray, class_count: int, least_rows: int, generator: np.random.Generator
    ) -> None:
        self.inputs = inputs
        self.labels = labels
        self.class_count = class_count
        self.least_rows = least_rows
        self.generator = generator

    def best_c(self, cells: list[np.ndarray]) -> float:
        """Fit on half of each cell, and judge by the worst cell of the other half. The weaker penalty wins a tie."""
        shuffled = [self.generator.permutation(cell) for cell in cells]
        fitting = self._balanced([cell[::2] for cell in shuffled])
        judging = [cell[1::2] for cell in shuffled if len(cell) > 1]

        def merit(c: float) -> tuple[float, float]:
            head = self._regress(*fitting, c)
            is_right = (self.inputs @ head[:, :-1].T + head[:, -1]).argmax(1) == self.labels
            accuracies = [is_right[cell].mean() for cell in judging]
            return min(accuracies, default=0), sum(accuracies)  # with many small cells, the worst is always 0

        return max(_C_CHOICES, key=merit)

    def fit(self, cells: list[np.ndarray], c: float) -> np.ndarray:
        """A row for each class: its weights, then its bias."""
        return self._regress(*self._balanced(cells), c)

    def _balanced(self, cells: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Equally many rows of each cell, and weights by which a smaller cell makes up its lack."""
        sizes = [len(cell) for cell in cells]
        size = min(max(*sizes), max(min(sizes), self.least_rows))
        samples = [self.generator.permutation(cell)[:size] for cell in cells]
        weights = [np.full(len(sample), size / len(sample)) for sample in samples]
        return np.concatenate(samples), np.concatenate(weights)

    def _regress(self, rows: np.ndarray, weights: np.ndarray, c: float) -> np.ndarray:
        from sklearn.linear_model import LogisticRegression

        head = np.zeros((self.class_count, self.inputs.shape[1] + 1))
        head[:, -1] = _NEVER
        for label in np.unique(self.labels[rows]):
            regression = LogisticRegression(C=c, l1_ratio=1, solver="liblinear", random_state=0)
            regression.fit(self.inputs[rows], self.labels[rows] == label, weights)
            head[label] = np.append(regression.coef_, regression.intercept_)
        return head
