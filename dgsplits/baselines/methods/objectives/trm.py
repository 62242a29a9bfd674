"""TRM: the best head for one domain should do well on the others."""

from typing import Any, ClassVar

import torch
from pydantic import NonNegativeFloat, NonNegativeInt
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from dgsplits.baselines import processes
from dgsplits.baselines.methods.base import Batch, Context, Need, Objective, Options, Space, log_uniform
from dgsplits.baselines.modeling.classifier import Classifier

_HEAD_STEPS = 30
_HEAD_RATE = 0.1
_SERIES_TERMS = 10
_SERIES_BOUND = 10


class TrmOptions(Options):
    weight: NonNegativeFloat = 1e-4  # of the term that matches gradients
    switch_step: NonNegativeInt = 200
    eta: NonNegativeFloat = 0.01
    copy_head: bool = False  # start each step's domain heads from the main one
    scaled = ("switch_step",)
    search: ClassVar[Space] = {
        "weight": log_uniform(-5, 0),
        "switch_step": log_uniform(0, 3.69, kind=int),
        "eta": log_uniform(-3, -1),
    }


class Trm(Objective):
    """Every tensor has a leading axis for the domain whose head it concerns."""

    name = "trm"
    paper = "Xu and Jaakkola, Learning Representations that Support Robust Transfer of Predictors"
    options_type = TrmOptions
    min_domains = 2
    needs = (Need.FEATURES,)
    weights: Tensor
    biases: Tensor
    emphasis: Tensor  # of each head, on each other domain

    def __init__(self, options: Any, context: Context) -> None:
        super().__init__(options, context)
        count = context.domain_count
        classes, width = context.model.head.weight.shape
        bound = width**-0.5  # as a Linear starts
        self.register_buffer("weights", torch.empty(count, classes, width).uniform_(-bound, bound))
        self.register_buffer("biases", torch.empty(count, 1, classes).uniform_(-bound, bound))
        self.register_buffer("emphasis", 1 - torch.eye(count))

    @classmethod
    def starts_after(cls, options: Any) -> int:
        return options.switch_step

    def loss(self, model: Classifier, batch: Batch) -> Tensor:
        features = model.features(batch.inputs)
        loss = cross_entropy(model.head(features), batch.labels)
        if batch.step < self.options.switch_step:
            return loss
        if self.options.copy_head:
            self.weights.copy_(model.head.weight.detach())
        return loss + self._transfer_risk(features, batch)

    def _transfer_risk(self, features: Tensor, batch: Batch) -> Tensor:
        own = batch.by_domain(features)
        targets = batch.by_domain(one_hot(batch.labels, self.weights.shape[1]))
        weights, biases = self._fit_heads(own, targets, batch.domain_ids)
        weights.requires_grad_()
        logits = features @ weights.mT + biases
        losses = cross_entropy(logits.mT, batch.labels.expand(len(logits), -1), reduction="none")
        risks = losses.unflatten(1, (batch.domain_count, -1)).mean(2)
        before, after = self._emphasise(risks.detach(), batch.domain_ids)

        (abroad,) = torch.autograd.grad((before * risks).sum(), weights, retain_graph=True)
        chances = (own @ weights.mT + biases).softmax(2)
        at_home = (chances - targets).mT @ own / own.shape[1]
        matching = (_inverse_hessian_product(abroad, own, chances) * at_home).sum()
        # DomainBed updates the emphasis in place, so its gradient sees the new one.
        return ((after * risks).sum() - self.options.weight * matching) / batch.domain_count

    @torch.no_grad()
    def _fit_heads(self, features: Tensor, targets: Tensor, domains: Tensor) -> tuple[Tensor, Tensor]:
        weights = self.weights[domains]
        biases = self.biases[domains]
        for _ in range(_HEAD_STEPS):
            errors = ((features @ weights.mT + biases).softmax(2) - targets) / features.shape[1]
            weights -= _HEAD_RATE * errors.mT @ features
            biases -= _HEAD_RATE * errors.sum(1, keepdim=True)
        processes.average([weights, biases])
        self.weights[domains] = weights
        self.biases[domains] = biases
        return weights, biases

    def _emphasise(self, risks: Tensor, domains: Tensor) -> tuple[Tensor, Tensor]:
        """The emphasis among this step's domains, before and after it grows with their risks."""
        shared = risks.clone()
        processes.average([shared])
        self.emphasis /= self.emphasis.sum(1, keepdim=True)
        drawn = self.emphasis[domains[:, None], domains]
        before = drawn / drawn.sum(1, keepdim=True)
        growth = (self.options.eta * before * shared).exp()
        self.emphasis[domains[:, None], domains] = drawn * growth
        return before, before * growth


@torch.no_grad()
def _inverse_hessian_product(vector: Tensor, features: Tensor, chances: Tensor) -> Tensor:
    """By a Neumann series, which stops for each head once it grows too large."""
    total = torch.zeros_like(vector)
    goes_on = torch.ones_like(vector[:, :1, :1], dtype=torch.bool)
    for term in range(_SERIES_TERMS):
        moved = chances * (features @ vector.mT)
        curvature = moved - chances * moved.sum(2, keepdim=True)
        vector = vector - curvature.mT @ features / features.shape[1]
        # DomainBed's series counts its second term twice, and its first not at all.
        total += (vector if term else 2 * vector).where(goes_on, 0)
        goes_on &= total.abs().amax((1, 2), keepdim=True) <= _SERIES_BOUND
    return total
