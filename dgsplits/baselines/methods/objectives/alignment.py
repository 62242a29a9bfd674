"""CORAL and MMD: pull the feature distributions of the source domains together."""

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
    """Both distances are squared lengths, so their mean over all pairs is twice a variance, and needs no pairs."""

    options_type = AlignmentOptions
    min_domains = 2
    needs = (Need.FEATURES,)

    def penalty(self, domains: Tensor, step: int) -> Tensor:
        """From the features, with a leading domain axis."""
        raise NotImplementedError

    def loss(self, model: Classifier, batch: Batch) -> Tensor:
        features = model.features(batch.inputs)
        penalty = self.penalty(batch.by_domain(features), batch.step)
        return cross_entropy(model.head(features), batch.labels) + self.options.weight * penalty


class Coral(Alignment):
    name = "coral"
    paper = "Sun and Saenko, Deep CORAL: Correlation Alignment for Deep Domain Adaptation"
    min_batch = 2

    @staticmethod
    def distance(first: Tensor, second: Tensor) -> Tensor:
        a = _deviations(first)
        b = _deviations(second)
        spread = _squared_covariance(a) + _squared_covariance(b) - 2 * (a @ b.T).square().sum()
        return (first.mean(0) - second.mean(0)).square().mean() + spread.to(first) / first.shape[1] ** 2

    def penalty(self, domains: Tensor, step: int) -> Tensor:
        count, _, width = domains.shape
        deviations = _deviations(domains)
        spread = (_squared_covariance(deviations) - _squared_covariance(deviations.flatten(0, 1)) / count) / (count - 1)
        return 2 * (domains.mean(1).var(0).mean() + spread.to(domains) / width**2)


class Mmd(Alignment):
    name = "mmd"
    paper = "Li et al., Domain Generalization with Adversarial Feature Learning"

    @staticmethod
    def distance(first: Tensor, second: Tensor, least_power: int = -3) -> Tensor:
        within = _mean_kernel(first, first, least_power) + _mean_kernel(second, second, least_power)
        return within - 2 * _mean_kernel(first, second, least_power)

    def penalty(self, domains: Tensor, step: int) -> Tensor:
        count = len(domains)
        rows = domains.flatten(0, 1)
        return 2 * count / (count - 1) * (_mean_kernel(domains, domains) - _mean_kernel(rows, rows))


def _deviations(rows: Tensor) -> Tensor:
    """Scaled so that their product with themselves is the covariance."""
    return (rows - rows.mean(-2, keepdim=True)).double() / (rows.shape[-2] - 1) ** 0.5


def _squared_covariance(deviations: Tensor) -> Tensor:
    """The sum of its squared entries. Products of rows give the same as products of features, so take the fewer."""
    row_count, width = deviations.shape[-2:]
    products = deviations @ deviations.mT if row_count < width else deviations.mT @ deviations
    return products.square().sum()


def _mean_kernel(first: Tensor, second: Tensor, least_power: int = -3) -> Tensor:
    """Of the sum of Gaussian kernels whose sharpness runs from 10 ** least_power to 1,000."""
    # In float64, since the sharpest kernel magnifies the expanded square's rounding a thousandfold.
    a = first.double()
    b = second.double()
    squared = (a.square().sum(-1)[..., None] + b.square().sum(-1)[..., None, :] - 2 * a @ b.mT).to(first)
    return torch.stack([torch.exp(-(10.0**power) * squared).mean() for power in range(least_power, 4)]).sum()
