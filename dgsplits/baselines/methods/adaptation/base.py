"""What the test-time adaptations share: a copy of the network, and the order in which they see a domain's images."""

from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from typing import Any, ClassVar, Self

import torch
from pydantic import PositiveInt
from torch import Tensor

from dgsplits._utils.seeding import draw, shuffled
from dgsplits.baselines.methods.base import Options, Part
from dgsplits.baselines.modeling.classifier import Classifier
from dgsplits.errors import DgsplitsError


class AdaptationOptions(Options):
    """The settings that every adaptation has. Subclass it to add your own."""

    batch_size: PositiveInt = 32


class Adaptation(Part):
    """One is made for each test domain, with a copy of the trained network in evaluation mode. Override `predict`."""

    options_type: ClassVar[type[AdaptationOptions]] = AdaptationOptions

    def __init__(self, options: Any, model: Classifier) -> None:
        self.options = options
        self.model = model

    def predict(self, inputs: Tensor) -> Tensor:
        """The logits of the domain's next batch. Gradients are on, and it may change `self.model`."""
        return self.model(inputs)

    @classmethod
    def on_copy(cls, options: Any, model: Classifier) -> Self:
        return cls(options, deepcopy(model, {id(model.compiler): None}).eval())


def adapted_logits(
    kind: type[Adaptation],
    options: Any,
    model: Classifier,
    digests: Sequence[str],
    batches: Callable[[list[str], int], Iterable[Tensor]],
    seed: int,
    class_count: int,
) -> Tensor:
    """For the images of one domain. `batches` gives the inputs of some digests, so many at a time.

    Rows come sorted by class, so the order follows from the seed and the images alone. A copy is seen only once.
    """
    order = shuffled(set(digests), "adaptation", seed)
    torch.manual_seed(draw("adaptation", seed))
    with torch.enable_grad():
        adaptation = kind.on_copy(options, model)
        outputs = [checked_logits(adaptation, inputs, class_count) for inputs in batches(order, options.batch_size)]
    logits = torch.cat(outputs).cpu()
    refuse_probabilities(kind, logits)  # of the whole domain, since a lone row of logits may sum to 1 by chance
    places = {digest: place for place, digest in enumerate(order)}
    return logits[[places[digest] for digest in digests]]


def checked_logits(adaptation: Adaptation, inputs: Tensor, class_count: int) -> Tensor:
    logits: object = adaptation.predict(inputs)
    wanted = (len(inputs), class_count)
    if isinstance(logits, Tensor) and logits.shape == wanted and logits.is_floating_point():
        return logits.detach()
    found = f"{logits.dtype} of shape {tuple(logits.shape)}" if isinstance(logits, Tensor) else type(logits).__name__
    raise DgsplitsError(
        f"{type(adaptation).__name__}.predict returned {found}. It must return a tensor of logits of shape {wanted}: "
        "a row for each image, and a column for each class."
    )


def refuse_probabilities(kind: type[Adaptation], outputs: Tensor) -> None:
    """A second softmax would keep the accuracy, and falsify every confidence."""
    rounding = torch.finfo(torch.bfloat16).eps  # they may have passed through it, whatever they are now
    if (outputs >= 0).all() and ((outputs.float().sum(1) - 1).abs() <= rounding).all():
        raise DgsplitsError(
            f"{kind.__name__}.predict returned probabilities: no value is negative, and each row sums to 1. "
            "It must return logits, so add `.log()` to what it returns."
        )


def entropies(logits: Tensor) -> Tensor:
    return -(logits.softmax(1) * logits.log_softmax(1)).sum(1)
