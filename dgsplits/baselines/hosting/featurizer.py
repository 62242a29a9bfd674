"""Our backbone, or the frozen adapter, in the place of DomainBed's `networks.Featurizer`."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from dgsplits.baselines.hosting.checkout import Checkout, replaced
from dgsplits.baselines.modeling.classifier import Classifier
from dgsplits.errors import DgsplitsError

REPLACED = ("Featurizer", "ResNet")  # some algorithms check their featurizer's class


class Featurizer(nn.Module):
    """It has the attributes that algorithms use of DomainBed's `ResNet`."""

    supply: ClassVar["Supply | None"] = None

    def __init__(self, input_shape: Sequence[int], hparams: Any = None, *more: Any, **named: Any) -> None:
        super().__init__()
        assert self.supply
        if more or named:
            raise self.supply.refusal("asks its featurizer for more than an input shape")
        self.body = self.supply.body(tuple(input_shape))
        self.n_outputs = self.supply.width
        self.activation: nn.Module = nn.Identity()

    @property
    def network(self) -> nn.Module:
        return self.body.backbone.network

    def forward(self, inputs: Tensor) -> Tensor:
        return self.activation(self.body.features(inputs))


class Supply:
    """Gives a copy of `template`, without its head, to each featurizer that an algorithm builds."""

    def __init__(
        self, name: str, checkout: Checkout, template: Classifier, input_shape: tuple[int, ...], is_random: bool
    ):
        self.name = name
        # As in DomainBed, whose algorithms flatten images and gradients with `view`.
        self.template = template.to(memory_format=torch.contiguous_format)
        template.channels_last = False
        self.input_shape = input_shape
        self.is_random = is_random
        self.width = template.head.in_features
        del template.head
        self.count = 0
        self.bindings = checkout.bindings_of([getattr(checkout.networks, name, None) for name in REPLACED])

    @contextmanager
    def in_place(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(replaced(Featurizer, "supply", self))
            for module, name in self.bindings:
                stack.enter_context(replaced(module, name, Featurizer))
            yield

    def refusal(self, reason: str) -> DgsplitsError:
        return DgsplitsError(
            f"{self.name} {reason}, so ours cannot take its place. "
            "Leave out --backbone and --frozen, and it trains its own network."
        )

    def body(self, input_shape: tuple[int, ...]) -> Classifier:
        body = deepcopy(self.template)
        if self.is_random and self.count:  # in DomainBed, no two networks start from the same random weights
            for module in body.modules():
                getattr(module, "reset_parameters", lambda: None)()
        if input_shape != self.input_shape:
            self._change_channels(body, input_shape)
        self.count += 1
        return body

    def _change_channels(self, body: Classifier, wanted: tuple[int, ...]) -> None:
        """As in DomainBed, the first layer repeats its filters for red, green and blue."""
        asks = f"{self.name} asks for a featurizer of inputs of shape {wanted}"
        if len(self.input_shape) == 1:
            raise DgsplitsError(f"{asks}, and --frozen gives embeddings of {self.input_shape}. It must be fine-tuned.")
        stem = next((module for module in body.modules() if isinstance(module, nn.Conv2d)), None)
        if wanted[1:] != self.input_shape[1:] or stem is None or stem.in_channels != 3:
            raise DgsplitsError(f"{asks}, and this --backbone takes only {self.input_shape}.")
        stem.weight = nn.Parameter(stem.weight.detach()[:, torch.arange(wanted[0]) % 3].contiguous())
        stem.in_channels = wanted[0]
