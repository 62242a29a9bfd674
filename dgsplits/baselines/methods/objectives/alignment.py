"""CORAL and MMD: pull the feature distributions of the source domains together."""

from itertools import combinations
from typing import ClassVar

import torch
from pydantic import NonNegativeFloat
from torch import Tensor
from torch.nn.functional import cross_entropy

from dgsplits.baselines.methods.base import Batch, Need, Objective, Options, Space, log_uniform
from dgsplits.baselines.modeling.classifier import Classifier


class AlignmentOptions(Options):
    weight: NonNegativeFloat = 1.0
    search: ClassVar[Space] = {"weight": log_uniform(-1, 1)}


class Alignment(Objective):
    options_type = AlignmentOptions
    min_domains = 2
    needs = (Need.FEATURES,)

    @staticmethod
    def distance(first: Tensor, second: Tensor) -> Tensor:
        raise NotImplementedError

    def loss(self, model: Classifier, batch: Batch) -> Tensor:
        features = model.features(batch.inputs)
        distances = [self.distance(*pair) for pair in combinations(batch.by_domain(features), 2)]
        return cross_entropy(model.head(features), batch.labels) + self.options.weight * torch.stack(distances).mean()


class Coral(Alignment):
    name = "coral"
    paper = "Sun and Saenko, Deep CORAL: Correlation Alignment for Deep Domain Adaptation"
    min_batch = 2

    @staticmethod
    def distance(first: Tensor, second: Tensor) -> Tensor:
        # The covariances' squared difference from products of rows, of which a batch has far fewer than features.
        a, b = ((rows - rows.mean(0)).double() / (len(rows) - 1) ** 0.5 for rows in (first, second))
        spread = (a @ a.T).square().sum() + (b @ b.T).square().sum() - 2 * (a @ b.T).square().sum()
        return (first.mean(0) - second.mean(0)).square().mean() + spread.to(first) / first.shape[1] ** 2


class Mmd(Alignment):
    name = "mmd"
    paper = "Li et al., Domain Generalization with Adversarial Feature Learning"

    @staticmethod
    def distance(first: Tensor, second: Tensor) -> Tensor:
        return _mean_kernel(first, first) + _mean_kernel(second, second) - 2 * _mean_kernel(first, second)


def _mean_kernel(first: Tensor, second: Tensor) -> Tensor:
    # In float64, since the sharpest kernel magnifies the expanded square's rounding a thousandfold.
    a = first.double()
    b = second.double()
    squared = (a.square().sum(1)[:, None] + b.square().sum(1) - 2 * a @ b.T).to(first)
    sharpness = torch.logspace(-3, 3, 7, device=first.device)
    return torch.exp(-squared[..., None] * sharpness).sum(-1).mean()
