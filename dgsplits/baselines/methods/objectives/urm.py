"""URM: an adversary pushes the features towards a uniform distribution."""

from itertools import pairwise
from typing import Any, ClassVar, Literal

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, softplus

from dgsplits.baselines.methods.base import (
    Batch,
    Case,
    Context,
    Need,
    Objective,
    Options,
    Space,
    between,
    is_mnist,
    log_uniform,
    one_of,
)
from dgsplits.baselines.methods.objectives.draws import sent
from dgsplits.baselines.methods.objectives.gradient_tools import trainable
from dgsplits.baselines.modeling.classifier import Classifier

_ACTIVATIONS = {"tanh": nn.Tanh, "relu": nn.ReLU, "sigmoid": nn.Sigmoid}


class UrmOptions(Options):
    weight: NonNegativeFloat = 0.1
    activation: Literal["tanh", "relu", "sigmoid"] = "tanh"
    hidden_layers: NonNegativeInt = 1  # of the discriminator, after its first
    width: PositiveInt = 100
    lr: PositiveFloat | None = None  # the discriminator's; by default the network's
    search: ClassVar[Space] = {
        "weight": between(0, 0.2),
        "activation": one_of("tanh", "relu"),
        "hidden_layers": one_of(1, 2, 3),
    }


class Urm(Objective):
    name = "urm"
    paper = "Krishnamachari et al., Uniformly Distributed Feature Representations for Fair and Robust Learning"
    options_type = UrmOptions
    needs = (Need.FEATURES,)

    def __init__(self, options: Any, context: Context) -> None:
        super().__init__(options, context)
        widths = [context.model.head.in_features, *[options.width] * (options.hidden_layers + 1)]
        layers: list[nn.Module] = []
        for inputs, outputs in pairwise(widths):
            layers += [nn.Linear(inputs, outputs), nn.LeakyReLU()]
        self.discriminator = nn.Sequential(*layers, nn.Linear(options.width, 1))

    @classmethod
    def defaults(cls, case: Case) -> dict[str, Any]:
        if case.optimizer == "sgd" and not case.frozen:  # at the network's rate, a ResNet-18 loses what it had learnt
            return {"urm.lr": 1e-3}
        rate = 1e-3 if is_mnist(case.dataset) else 5e-5
        return {"urm.lr": rate} if case.tunes_with_adam else {}

    @classmethod
    def search_ranges(cls, case: Case) -> Space:
        rates = log_uniform(-5.5, -3.5) if is_mnist(case.dataset) else log_uniform(-6, -4.5)
        return {"urm.lr": rates} if case.tunes_with_adam else {}

    @classmethod
    def change_network(cls, model: Classifier, options: Any) -> None:
        model.dropout = nn.Sequential(model.dropout, _ACTIVATIONS[options.activation]())

    def parameter_groups(self) -> list[dict[str, Any]]:
        return [{"params": list(self.parameters()), "lr": self.options.lr or self.context.lr}]

    def draw(self, step: int, shape: torch.Size) -> Any:
        return self.context.generator(step).random(shape)

    def backward(self, model: Classifier, batch: Batch) -> Tensor:
        """Neither side's loss reads the other's new weights, so their two steps can be taken at once."""
        weight = self.options.weight
        features = model.features(batch.inputs)
        loss = cross_entropy(model.head(features), batch.labels)
        loss = loss + weight * softplus(-self.discriminator(features)).mean()
        loss.backward(inputs=trainable(model))

        noise = sent(self.draw(batch.step, features.shape), features).to(features)
        if self.options.activation == "tanh":
            noise = 2 * noise - 1
        on_noise = softplus(-self.discriminator(noise)).mean()
        on_features = softplus(self.discriminator(features.detach())).mean()
        (on_noise + weight * on_features).backward()
        return loss.detach()
