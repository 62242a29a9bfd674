"""SagNet: the class head sees random styles, and the features hide the class from a head that sees only style."""

from collections.abc import Callable
from typing import Any, ClassVar

from pydantic import NonNegativeFloat
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from dgsplits.baselines.methods.base import Batch, Context, Need, Objective, Options, Space, log_uniform
from dgsplits.baselines.methods.objectives.draws import sent
from dgsplits.baselines.methods.objectives.gradient_tools import trainable
from dgsplits.baselines.modeling.classifier import Classifier
from dgsplits.errors import DgsplitsError

_EPSILON = 1e-5


class SagNetOptions(Options):
    weight: NonNegativeFloat = 0.1  # of the adversarial loss
    search: ClassVar[Space] = {"weight": log_uniform(-2, 1)}


class SagNet(Objective):
    """A row's style is the mean and the variance of its features, and its content is what is left without them."""

    name = "sagnet"
    paper = "Nam et al., Reducing Domain Gap by Reducing Style Bias"
    options_type = SagNetOptions
    needs = (Need.FEATURES,)

    def __init__(self, options: Any, context: Context) -> None:
        super().__init__(options, context)
        head = context.model.head
        if head.in_features < 2:
            raise DgsplitsError("sagnet takes the variance of a row's features, so it needs a bottleneck of 2 or more.")
        self.style_head = nn.Linear(head.in_features, head.out_features)

    def draw(self, batch: Batch) -> tuple[list[float], list[list[int]]]:
        """Each row's share of its own style, and its partner in each of the three passes."""
        generator = self.context.generator(batch.step)
        count = len(batch.labels)
        return generator.random(count).tolist(), [generator.permutation(count).tolist() for _ in range(3)]

    def take_steps(self, model: Classifier, batch: Batch, step_optimizer: Callable[[], None]) -> Tensor:
        shares, partners = (sent(values, batch.labels) for values in self.draw(batch))
        for_content, for_style, for_adversary = partners
        loss = cross_entropy(model.head(_restyled(model.features(batch.inputs), shares, for_content)), batch.labels)
        loss.backward()
        step_optimizer()

        features = model.features(batch.inputs)  # the style head's step leaves them as they are, so they serve twice
        cross_entropy(self.style_head(_refilled(features.detach(), for_style)), batch.labels).backward()
        step_optimizer()

        if features.requires_grad:  # not while a schedule trains the head alone
            confusion = -self.style_head(_refilled(features, for_adversary)).log_softmax(1).mean()
            (self.options.weight * confusion).backward(inputs=trainable(model))
        return loss.detach()


def _split(features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    mean = features.mean(1, keepdim=True)
    variance = features.var(1, keepdim=True) + _EPSILON
    return (features - mean) / variance.sqrt(), mean, variance


def _restyled(features: Tensor, shares: Tensor, partners: Tensor) -> Tensor:
    content, mean, variance = _split(features)
    own = shares.to(features)[:, None]
    return content * variance[partners].lerp(variance, own).sqrt() + mean[partners].lerp(mean, own)


def _refilled(features: Tensor, partners: Tensor) -> Tensor:
    """Each row's own style, with its partner's content."""
    content, mean, variance = _split(features)
    return content[partners].detach() * variance.sqrt() + mean
