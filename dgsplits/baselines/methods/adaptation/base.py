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


class AdaptationOptions(Options):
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
) -> Tensor:
    """For the images of one domain. `batches` gives the inputs of some digests, so many at a time.

    Rows come sorted by class, so the order follows from the seed and the images alone. A copy is seen only once.
    """
    order = shuffled(set(digests), "adaptation", seed)
    torch.manual_seed(draw("adaptation", seed))
    with torch.enable_grad():
        adaptation = kind.on_copy(options, model)
        outputs = [adaptation.predict(inputs).detach() for inputs in batches(order, options.batch_size)]
    places = {digest: place for place, digest in enumerate(order)}
    return torch.cat(outputs).cpu()[[places[digest] for digest in digests]]


def entropies(logits: Tensor) -> Tensor:
    return -(logits.softmax(1) * logits.log_softmax(1)).sum(1)
