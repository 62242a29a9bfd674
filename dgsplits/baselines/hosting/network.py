"""A DomainBed algorithm as the network of a run."""

import random
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from dgsplits.baselines.hosting.checkout import Checkout
from dgsplits.baselines.hosting.featurizer import Featurizer, Supply
from dgsplits.baselines.modeling.classifier import Classifier, Weights
from dgsplits.errors import DgsplitsError, examples


class HostedClassifier(Classifier):
    """Its logits are those of the algorithm's `predict`. It has no `features` or `head` of its own."""

    def __init__(self, checkout: Checkout, supply: Supply, kind: type, arguments: tuple[Any, ...], seed: int) -> None:
        nn.Module.__init__(self)
        self.checkout = checkout
        self.supply = supply
        self.name = supply.name
        self.class_count = arguments[1]
        with self.running("__init__", seed):
            self.algorithm = kind(*arguments).cpu()
        if not self.featurizers():
            raise DgsplitsError(
                f"{self.name} keeps no network from networks.Featurizer, so --backbone would not be what it trains."
            )
        self.has_live_batch_norm = supply.template.has_live_batch_norm
        weights = self.state_dict()
        self.averaged_names = [name for name, value in weights.items() if value.is_floating_point() and value.numel()]

    @contextmanager
    def running(self, method: str, seed: int) -> Iterator[None]:
        with self.checkout.running(f"The {method} of {self.name}"), self.supply.in_place(), _seeded(seed):
            yield

    def featurizers(self) -> list[Featurizer]:
        return [module for module in self.modules() if isinstance(module, Featurizer)]

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def bf16(self) -> bool:
        return self.featurizers()[0].body.bf16

    @bf16.setter
    def bf16(self, value: bool) -> None:
        for featurizer in self.featurizers():
            featurizer.body.bf16 = value

    def train(self, mode: bool = True) -> Self:
        """An algorithm's own `train` may take no mode."""
        self.training = mode
        (self.algorithm.train if mode else self.algorithm.eval)()
        return self

    def forward(self, inputs: Tensor, seed: int = 0) -> Tensor:
        """Seeded, so that a `predict` that draws random numbers still gives one result."""
        with self.running("predict", seed):
            logits = self.algorithm.predict(inputs.contiguous())
        expected = (len(inputs), self.class_count)
        if getattr(logits, "shape", None) != expected:
            found = tuple(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
            raise DgsplitsError(f"The predict of {self.name} must give logits of shape {expected}, and gave {found}.")
        return logits.detach().float()

    def state_dict(self) -> Weights:  # type: ignore[override]
        """Each tensor once, though most algorithms hold their layers under two names."""
        named: dict[int, tuple[str, Tensor]] = {}
        for name, value in super().state_dict(keep_vars=True).items():
            named.setdefault(id(value), (name, value.detach()))
        return dict(named.values())

    def load_state_dict(self, weights: Mapping[str, Tensor]) -> None:  # type: ignore[override]
        """An update may resize a buffer, or add layers that only training uses."""
        own = self.state_dict()
        if missing := [name for name in own if name not in weights]:
            raise RuntimeError(f"it lacks {examples(missing)}")
        buffers = dict(self.named_buffers())
        for name, value in own.items():
            if value.shape == weights[name].shape:
                value.copy_(weights[name])
            elif name in buffers:
                buffers[name].data = weights[name].to(value.device, copy=True)
            else:
                raise RuntimeError(f"{name} has the shape {tuple(weights[name].shape)}, not {tuple(value.shape)}")

    def has_trained_backbone(self) -> bool:
        """Whether any featurizer has moved from the weights that it was given."""
        given = dict(self.supply.template.named_parameters())
        own = (item for featurizer in self.featurizers() for item in featurizer.body.named_parameters())
        return any(name not in given or not torch.equal(value.cpu(), given[name]) for name, value in own)

    def averaged_weights(self) -> Weights:
        """To be read anew after each update, which may put other tensors in their place."""
        weights = self.state_dict()
        return {name: weights[name] for name in self.averaged_names}


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """DomainBed's code draws from the global generators of Python, NumPy and torch."""
    states = random.getstate(), np.random.get_state()
    gpus = [torch.cuda.current_device()] if torch.cuda.is_available() else []
    with torch.random.fork_rng(gpus):
        random.seed(seed)
        np.random.seed(seed % 2**32)
        torch.default_generator.manual_seed(seed)
        if gpus:
            torch.cuda.manual_seed(seed)
        try:
            yield
        finally:
            random.setstate(states[0])
            np.random.set_state(states[1])
