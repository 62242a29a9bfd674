"""IDFM: hide from the class head the features that a domain head leans on most."""

from typing import Annotated, Any

from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from dgsplits.baselines.methods.base import Batch, Context, Objective, Options
from dgsplits.baselines.modeling.classifier import Classifier


class IdfmOptions(Options):
    share: Annotated[float, Field(gt=0, lt=1)] = 0.33
    signed: bool = False  # the paper's literal Equation 1, which masks about half the share
    detach: bool = False  # keep the domain loss out of the backbone


class Idfm(Objective):
    name = "idfm"
    paper = "Sivaprasad et al., Reappraising Domain Generalization in Neural Networks"
    options_type = IdfmOptions
    min_domains = 2

    def __init__(self, options: Any, context: Context) -> None:
        super().__init__(options, context)
        self.domain_head = nn.Linear(context.model.head.in_features, context.domain_count)

    def masks(self) -> Tensor:
        """One per domain: a linear head's gradient in its input is its own weight row."""
        slopes = self.domain_head.weight.detach()
        threshold = slopes.abs().quantile(1 - self.options.share, dim=1, keepdim=True)
        return (slopes if self.options.signed else slopes.abs()) < threshold

    def loss(self, model: Classifier, batch: Batch) -> Tensor:
        features = model.features(batch.inputs)
        domain_logits = self.domain_head(features.detach() if self.options.detach else features)
        class_logits = model.head(features * self.masks()[batch.domains])
        return cross_entropy(class_logits, batch.labels) + cross_entropy(domain_logits, batch.domains)
