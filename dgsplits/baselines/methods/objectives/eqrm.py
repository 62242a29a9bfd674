"""EQRM: minimise a quantile of the domains' risks."""

from statistics import NormalDist
from typing import Annotated, ClassVar

import torch
from pydantic import Field, NonNegativeInt
from torch import Tensor

from dgsplits.baselines.methods.base import Space, between, log_uniform
from dgsplits.baselines.methods.objectives.second_phase import SecondPhase, SecondPhaseOptions

_BISECTIONS = 32


class EqrmOptions(SecondPhaseOptions):
    quantile: Annotated[float, Field(gt=0, lt=1)] = 0.75
    switch_step: NonNegativeInt = 2500
    search: ClassVar[Space] = {"quantile": between(0.5, 0.99), "switch_step": log_uniform(2.5, 3.5, kind=int)}


class Eqrm(SecondPhase):
    name = "eqrm"
    paper = "Eastwood et al., Probable Domain Generalization via Quantile Risk Minimization"
    options_type = EqrmOptions
    tuning_rate = 1e-6
    tuning_space: ClassVar[Space] = {"eqrm.lr": log_uniform(-7, -5)}

    def risk(self, losses: Tensor) -> Tensor:
        """The quantile of a Gaussian kernel density. As in DomainBed, the gradient flows through its two bounds.

        Equal risks have no spread, so the result is that risk, and each domain has an equal part in its gradient.
        """
        risks = losses.mean(1)
        bandwidth = 1.06 * risks.std() * len(risks) ** -0.2
        shift = bandwidth * NormalDist().inv_cdf(self.options.quantile)
        span = risks.max() - risks.min()
        share = self._share_of_span((risks.min() + shift - risks) / bandwidth, span / bandwidth)
        return risks.min() + shift + share.to(span) * span

    @torch.no_grad()
    def _share_of_span(self, lowest: Tensor, span: Tensor) -> Tensor:
        """`lowest` is the lower bound as a standard score under each kernel, and `span` is in bandwidths."""
        lowest = lowest.double()
        span = span.double()
        share = torch.full_like(span, 0.5)
        for halving in range(_BISECTIONS):
            is_below = torch.special.ndtr(lowest + share * span).mean() < self.options.quantile
            share += (is_below.double() - 0.5) / 2 ** (halving + 1)
        return share
