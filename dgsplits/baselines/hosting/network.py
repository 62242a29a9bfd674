"""A DomainBed algorithm as the network of a run."""

import random
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from dgsplits._utils.files import bytes_digest, json_digest
from dgsplits.baselines.hosting.checkout import Checkout, replaced
from dgsplits.baselines.hosting.downloads import DownloadStopped
from dgsplits.baselines.hosting.featurizer import Featurizer, Supply
from dgsplits.baselines.hosting.names import BATCH_NORM_KEY
from dgsplits.baselines.hosting.watching import Watched, watched
from dgsplits.baselines.modeling.classifier import Classifier, Weights
from dgsplits.errors import DgsplitsError, examples

_PATTERN_VALUES = 8  # a layer that is filled with so few, such as zeros and ones, was never trained


class HostedClassifier(Classifier):
    """Its logits are those of the algorithm's `predict`. It has no `features` or `head` of its own.

    Without a `supply` of featurizers, the algorithm builds its own network.
    """

    def __init__(
        self,
        name: str,
        checkout: Checkout,
        supply: Supply | None,
        build: Callable[..., Any],
        arguments: tuple[tuple[int, ...], int, int, dict[str, Any]],
        seed: int,
    ) -> None:
        nn.Module.__init__(self)
        self.name = name
        self.checkout = checkout
        self.supply = supply
        input_shape, self.class_count, source_count, hparams = arguments
        self.freezes_batch_norm = hparams[BATCH_NORM_KEY]
        self.hparams = watched(hparams)
        self.reads: set[str] = set()  # of its hparams
        self.algorithm = self._built(build, (input_shape, self.class_count, source_count, self.hparams), seed)
        if supply and not self.featurizers():
            raise supply.refusal("keeps no network from networks.Featurizer")
        layers = {name: layer for name, layer in self.named_modules() if isinstance(layer, _BatchNorm)}
        self.pretrained_batch_norms = [name for name, layer in layers.items() if _has_statistics(layer)]
        self.train()
        is_live = any(layer.training for layer in layers.values())
        self.has_live_batch_norm = supply.template.has_live_batch_norm if supply else is_live
        weights = self.state_dict()
        self.averaged_names = [name for name, value in weights.items() if value.is_floating_point() and value.numel()]

    def _built(self, build: Callable[..., Any], arguments: tuple[Any, ...], seed: int) -> Any:
        """A class that fails before it asks for our featurizer is likely building a network of its own."""
        try:
            with self.running("__init__", seed):
                return nn.Module.cpu(build(*arguments))
        except (DownloadStopped, DgsplitsError) as error:
            is_our_refusal = isinstance(error, DgsplitsError) and not error.__cause__
            if not self.supply or self.supply.count or is_our_refusal:
                raise
            if isinstance(error, DownloadStopped):
                raise self.supply.refusal("fetches a network before it asks for networks.Featurizer") from None
            unasked = self.supply.refusal("had not asked for networks.Featurizer")
            raise DgsplitsError(f"{str(error).rstrip('.')}. {unasked}") from error

    @contextmanager
    def running(self, method: str, seed: int) -> Iterator[None]:
        with (
            self.checkout.running(f"The {method} of {self.name}"),
            self.supply.in_place() if self.supply else nullcontext(),
            replaced(Watched, "reads", self.reads),
            _seeded(seed),
        ):
            yield

    def featurizers(self) -> list[Featurizer]:
        return [module for module in self.modules() if isinstance(module, Featurizer)]

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def bf16(self) -> bool:
        return any(featurizer.body.bf16 for featurizer in self.featurizers())

    @bf16.setter
    def bf16(self, value: bool) -> None:
        for featurizer in self.featurizers():
            featurizer.body.bf16 = value

    def train(self, mode: bool = True) -> Self:
        """An algorithm's own `train` may take no mode."""
        self.training = mode
        with replaced(Watched, "reads", self.reads):
            (self.algorithm.train if mode else self.algorithm.eval)()
        if mode:
            self._set_batch_norm()
        return self

    def _set_batch_norm(self) -> None:
        """Pretrained statistics follow the run's setting, whatever the network's own `train` does with them."""
        layers = dict(self.named_modules())
        for name in (name for name in self.pretrained_batch_norms if name in layers):
            is_trained = all(parameter.requires_grad for parameter in layers[name].parameters())
            if self.freezes_batch_norm:
                layers[name].eval()
            elif is_trained and layers[name.rpartition(".")[0]].training:  # a fixed teacher stays as it is
                layers[name].train()

    def forward(self, inputs: Tensor, seed: int = 0) -> Tensor:
        """Seeded, so that a `predict` that draws random numbers still gives one result."""
        with self.running("predict", seed):
            given = self.algorithm.predict(inputs.contiguous())
        expected = (len(inputs), self.class_count)
        given = list(given.values()) if isinstance(given, Mapping) else given
        outputs = given if isinstance(given, tuple | list) else [given]  # some give their features too
        shapes = [tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__ for output in outputs]
        if shapes.count(expected) != 1:
            raise DgsplitsError(
                f"The predict of {self.name} must give logits of shape {expected}, and gave {examples(shapes)}. "
                "Have it return only the logits, and give its `update` another method for the rest."
            )
        return outputs[shapes.index(expected)].detach().float()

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
        if self.supply is None:  # its own network may be fixed on purpose
            return True
        given = dict(self.supply.template.named_parameters())
        own = (item for featurizer in self.featurizers() for item in featurizer.body.named_parameters())
        return any(name not in given or not torch.equal(value.cpu(), given[name]) for name, value in own)

    def digest_shared_with(self, other: "HostedClassifier") -> str | None:
        """Of the pretrained weights: those that one built from another seed has too, and that are no mere pattern."""
        pairs = zip(self.parameters(), other.parameters(), strict=True)
        same = [own.detach() for own, theirs in pairs if torch.equal(own, theirs)]
        shared = [weights for weights in same if len(weights.ravel()[:1000].unique()) > _PATTERN_VALUES]
        digests = {bytes_digest(weights.float().numpy().tobytes()) for weights in shared}
        return json_digest(sorted(digests)) if digests else None

    def averaged_weights(self) -> Weights:
        """To be read anew after each update, which may put other tensors in their place."""
        weights = self.state_dict()
        return {name: weights[name] for name in self.averaged_names}


def _has_statistics(layer: _BatchNorm) -> bool:
    return layer.running_var is not None and bool((layer.running_var != 1).any())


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
