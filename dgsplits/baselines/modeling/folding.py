"""Fold a frozen BatchNorm into the convolution before it, anew in each forward pass.

Both layers keep their parameters, and get the gradients that they would have had. The convolution's own output is
never made, so it need not be kept for the backward pass, which nearly halves a ResNet's memory.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn.modules import module as every_module
from torch.nn.modules.batchnorm import _BatchNorm

from dgsplits.encoders.internals import still_works

Pair = tuple[Any, Any]  # a convolution and its BatchNorm
_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_WITH_ACTIVATION = ("timm.layers.norm_act", "BatchNormAct2d")  # by name, since timm is slow to import


@dataclass(frozen=True)
class Folds:
    """The pairs of one architecture, by their places in `modules()`, so that they hold for its copies too.

    Each has its convolution, its BatchNorm, and then any container that hands the one's output to the other.
    """

    layout: tuple[Any, ...] = ()
    places: tuple[tuple[int, ...], ...] = ()

    @classmethod
    def of(cls, network: nn.Module, example: Tensor) -> Self:
        """Names and order prove nothing, so this follows `example` through a copy of the network."""
        modules = list(network.modules())
        if not any(map(_is_known_norm, modules)) or any(map(_recomputes, modules)) or not still_works(_trial):
            return cls()
        return cls(_layout(modules), tuple(_sole_readers(deepcopy(network), example)))

    def usable(self, network: nn.Module) -> list[Pair]:
        """Those that can be folded now: BatchNorm is frozen, and no hook could see the difference."""
        if not self.places or has_global_hooks():
            return []
        modules = list(network.modules())
        if _layout(modules) != self.layout:
            return []
        groups = ([modules[place] for place in places] for places in self.places)
        return [(group[0], group[1]) for group in groups if not (group[1].training or any(map(has_hooks, group)))]


def has_hooks(module: nn.Module, but: int | None = None) -> bool:
    """Any but the one with that key. True also where torch keeps them elsewhere, so that they cannot be ruled out."""
    return any(key != but for kind in _HOOKS for key in getattr(module, kind, ["unknown"]))


def has_global_hooks() -> bool:
    return any(getattr(every_module, f"_global{kind}", True) for kind in _HOOKS)


@contextmanager
def folded(pairs: Sequence[Pair]) -> Iterator[None]:
    """For one pass through the whole network. Outside it, each layer is as it was."""
    for (convolution, norm), (scale, shift) in zip(pairs, _scales_and_shifts(pairs), strict=True):
        if not (norm.weight.requires_grad or norm.bias.requires_grad):  # the backward pass may then stop short of it
            scale, shift = scale.detach(), shift.detach()
        convolution.forward = partial(_convolve, convolution, scale, shift)
        norm.forward = partial(_after_norm, norm)
    try:
        yield
    finally:
        for convolution, norm in pairs:
            del convolution.forward, norm.forward


def _trial() -> tuple[Tensor, Tensor]:
    convolution, norm = nn.Conv2d(2, 2, 1), nn.BatchNorm2d(2, eps=1).eval()
    images = torch.randn(1, 2, 2, 2)
    plain = norm(convolution(images))
    with folded([(convolution, norm)]):
        return norm(convolution(images)), plain


def _scales_and_shifts(pairs: Sequence[Pair]) -> list[tuple[Tensor, Tensor]]:
    """Of all layers at once, since a GPU would spend longer starting so many small operations than doing them."""
    if not pairs:
        return []
    norms = [norm for _, norm in pairs]
    widths = [norm.num_features for norm in norms]
    variances = torch._foreach_add([norm.running_var for norm in norms], [norm.eps for norm in norms])  # noqa: SLF001
    scales = torch.cat([norm.weight for norm in norms]) * torch.cat(variances).rsqrt()
    shifts = torch.cat([norm.bias for norm in norms]) - torch.cat([norm.running_mean for norm in norms]) * scales
    return list(zip(scales.split(widths), shifts.split(widths), strict=True))


def _convolve(convolution: nn.Conv2d, scale: Tensor, shift: Tensor, inputs: Tensor) -> Tensor:
    bias = shift if convolution.bias is None else shift + convolution.bias * scale
    return convolution._conv_forward(inputs, convolution.weight * scale.view(-1, 1, 1, 1), bias)  # noqa: SLF001


def _after_norm(norm: Any, inputs: Tensor) -> Tensor:
    return inputs if type(norm) is nn.BatchNorm2d else norm.act(norm.drop(inputs))


def _is_known_norm(module: nn.Module) -> bool:
    return type(module) is nn.BatchNorm2d or (type(module).__module__, type(module).__name__) == _WITH_ACTIVATION


def _layout(modules: list[nn.Module]) -> tuple[Any, ...]:
    """It changes when a method swaps a layer, or gives one another `forward`."""
    return tuple((type(module), "forward" in vars(module), _recomputes(module)) for module in modules)


def _recomputes(module: nn.Module) -> bool:
    """timm's and transformers' checkpointing would run a layer again in the backward pass, unfolded."""
    return bool(vars(module).get("grad_checkpointing") or vars(module).get("gradient_checkpointing"))


def _sole_readers(network: nn.Module, example: Tensor) -> Iterator[tuple[int, ...]]:
    """The places of each convolution whose output goes to one BatchNorm and nowhere else."""
    modules = list(network.modules())
    makers, takers, calls, output = _trace(network, example)
    uses = _uses(output.grad_fn)
    for node, (first, *containers) in makers.items():
        if uses[node] != 1 or len(takers[node]) != 1:
            continue
        (second,) = takers[node]
        if _can_fold(modules[first], modules[second]) and calls[first] == calls[second] == 1:
            yield first, second, *containers


def _can_fold(convolution: nn.Module, norm: Any) -> bool:
    """A subclass may do more, such as standardising its weights."""
    if type(convolution) is not nn.Conv2d or not _is_known_norm(norm):
        return False
    is_patched = "forward" in vars(convolution) or "forward" in vars(norm)
    return norm.affine and norm.track_running_stats and not is_patched


def _trace(network: nn.Module, example: Tensor) -> tuple[dict[Any, list[int]], dict[Any, list[int]], Counter, Tensor]:
    """The modules that return, and those that are given, each node of the graph; each one's calls; and the output."""
    makers: dict[Any, list[int]] = defaultdict(list)
    takers: dict[Any, list[int]] = defaultdict(list)
    calls: Counter[int] = Counter()

    def before(place: int, module: nn.Module, inputs: tuple[Any, ...]) -> None:
        calls[place] += 1
        for tensor in inputs:
            takers[getattr(tensor, "grad_fn", None)].append(place)

    def after(place: int, module: nn.Module, inputs: Any, output: Any) -> None:
        if getattr(output, "grad_fn", None):
            makers[output.grad_fn].append(place)

    network.requires_grad_().train()  # in which dropout shows itself
    for place, module in enumerate(network.modules()):
        if isinstance(module, _BatchNorm):
            module.eval()
        module.register_forward_pre_hook(partial(before, place))
        module.register_forward_hook(partial(after, place))
    with torch.enable_grad(), torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        return makers, takers, calls, network(example)


def _uses(last: Any) -> Counter:
    """How many operations read each node of the graph that ends in `last`."""
    uses = Counter([last])
    waiting = [last]
    while waiting:
        for node, _ in waiting.pop().next_functions:
            uses[node] += 1
            if node is not None and uses[node] == 1:
                waiting.append(node)
    return uses
