"""DANN and CDANN: the network and a domain discriminator take turns."""

from itertools import pairwise
from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, one_hot

from dgsplits.baselines.methods.base import (
    Batch,
    Case,
    Context,
    Need,
    Objective,
    Options,
    Space,
    like_network_rate,
    log_uniform,
    one_of,
)
from dgsplits.baselines.methods.objectives.gradient_tools import trainable
from dgsplits.baselines.modeling.classifier import Classifier


class DannOptions(Options):
    weight: NonNegativeFloat = 1.0
    discriminator_steps: PositiveInt = 1  # for each step of the network
    gradient_penalty: NonNegativeFloat = 0.0
    width: PositiveInt = 256
    depth: Annotated[int, Field(ge=2)] = 3
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0
    lr: PositiveFloat | None = None  # the discriminator's; by default the network's
    search: ClassVar[Space] = {
        "weight": log_uniform(-2, 2),
        "discriminator_steps": log_uniform(0, 3, base=2, kind=int),
        "gradient_penalty": log_uniform(-2, 1),
        "width": log_uniform(6, 10, base=2, kind=int),
        "depth": one_of(3, 4, 5),
        "dropout": one_of(0.0, 0.1, 0.5),
        "lr": like_network_rate,
    }


class Dann(Objective):
    name = "dann"
    paper = "Ganin et al., Domain-Adversarial Training of Neural Networks"
    options_type = DannOptions
    min_domains = 2
    needs = (Need.FEATURES,)

    def __init__(self, options: Any, context: Context) -> None:
        super().__init__(options, context)
        widths = [context.model.head.in_features, *[options.width] * (options.depth - 1)]
        hidden: list[nn.Module] = []
        for inputs, outputs in pairwise(widths):
            hidden += [nn.Linear(inputs, outputs), nn.Dropout(options.dropout), nn.ReLU()]
        self.discriminator = nn.Sequential(*hidden, nn.Linear(options.width, context.domain_count))

    @classmethod
    def defaults(cls, case: Case) -> dict[str, Any]:
        # Under SGD, beta1 is the momentum, which stays the recipe's.
        return {} if case.optimizer == "sgd" else {"beta1": 0.5, "beta2": 0.9}

    @classmethod
    def starts_after(cls, options: Any) -> int:
        return options.discriminator_steps

    def parameter_groups(self) -> list[dict[str, Any]]:
        return [{"params": list(self.parameters()), "lr": self.options.lr or self.context.lr}]

    def condition(self, features: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """The discriminator's input, and each row's weight in its loss."""
        return features, torch.full_like(features[:, 0], 1 / len(labels))

    def backward(self, model: Classifier, batch: Batch) -> Tensor:
        turns = self.options.discriminator_steps
        is_discriminators_turn = (batch.step + 1) % (turns + 1) < turns
        with torch.set_grad_enabled(not is_discriminators_turn):
            features = model.features(batch.inputs)
        if not features.requires_grad:  # the gradient penalty differentiates by them
            features.requires_grad_()
        inputs, weights = self.condition(features, batch.labels)
        losses = cross_entropy(self.discriminator(inputs), batch.domains, reduction="none")
        adversary = losses @ weights
        if self.options.gradient_penalty:
            (slopes,) = torch.autograd.grad(losses.sum(), inputs, create_graph=True)
            adversary = adversary + self.options.gradient_penalty * slopes.square().sum(1).mean()
        # The idle side gets no gradient at all, so the shared optimizer leaves it and its moments alone.
        if is_discriminators_turn:
            adversary.backward(inputs=trainable(self))
            return adversary.detach()
        loss = cross_entropy(model.head(features), batch.labels) - self.options.weight * adversary
        loss.backward(inputs=trainable(model))
        return loss.detach()


class Cdann(Dann):
    name = "cdann"
    paper = "Li et al., Deep Domain Generalization via Conditional Invariant Adversarial Networks"

    def __init__(self, options: Any, context: Context) -> None:
        super().__init__(options, context)
        self.class_embedding = nn.Embedding(context.model.head.out_features, context.model.head.in_features)

    def condition(self, features: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        counts = one_hot(labels, self.class_embedding.num_embeddings).sum(0)  # bincount would wait for the device
        return features + self.class_embedding(labels), 1 / (counts[labels] * counts.count_nonzero())
