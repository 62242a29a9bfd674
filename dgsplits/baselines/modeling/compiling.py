"""A backbone's training pass through torch.compile. Each form of the pass stays plain until a check has proved it."""

import gc
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from functools import cache

import torch
from torch import Tensor, nn
from torch._dynamo.utils import counters

from dgsplits.baselines.modeling.folding import has_global_hooks, has_hooks
from dgsplits.baselines.modeling.tapping import TAP_KEY, is_tapped, recorded

Forward = Callable[[nn.Module, Tensor], Tensor]
Pass = Callable[[Forward], Tensor]  # one pass of a batch through the backbone, by the given route
Outputs = list[list[Tensor]]  # of each pass of a step: its features, and then what its taps read

_STEPS_TO_REPLAY = 3  # a CUDA graph is warmed up in the first and recorded in the second
_MOST_COMPILATIONS = 64  # in a process. Past its own limit of 8, torch would run the plain layers, unfolded
# The forms for which Inductor declined to record a graph. It says so once, and later runs share that compilation.
_uncaptured: set[Hashable] = set()


def plain_route(backbone: nn.Module, inputs: Tensor) -> Tensor:
    return backbone(inputs)


def _tapped_route(backbone: nn.Module, inputs: Tensor) -> Tensor:
    """A function of its own, since torch would reuse what it compiled before there were hooks."""
    return backbone(inputs)


@cache
def _compiled(route: Forward, has_graphs: bool) -> Forward:
    """One for the process. The weights are its inputs, so every run of the same architecture and batch shares it."""
    options = {"fallback_random": True, "triton.cudagraphs": has_graphs}  # dropout draws as it would
    return torch.compile(route, dynamic=False, options=dict(options))


def forget_compilations() -> None:
    _compiled.cache_clear()
    _uncaptured.clear()
    with suppress(Exception):  # a broken recording must not stop the plain route
        torch.compiler.reset()
    gc.collect()


def _skipped_captures() -> int:
    return counters["inductor"]["cudagraph_skips"]


class Compiler:
    def __init__(self, has_graphs: bool) -> None:
        self.has_graphs = has_graphs
        self.was_tried = False
        self.was_used = False  # in a step that counts
        self.met_unproven = False  # in the latest step
        self._proven: set[Hashable] = set()
        self._on_trial: Counter[Hashable] = Counter()
        self._outputs: Outputs | None = None  # during a step of a check
        self._plain_outputs: Outputs | None = None  # during its fast twin
        self._passes = 0

    @property
    def replays_graphs(self) -> bool:
        return self.has_graphs and self._proven.isdisjoint(_uncaptured)

    def begin_step(self) -> None:
        """The last step's gradients must have been cleared, since they may lie in a graph's memory."""
        self._passes = 0
        self.met_unproven = False
        if self.has_graphs:
            torch.compiler.cudagraph_mark_step_begin()

    def run(self, backbone: nn.Module, inputs: Tensor, one_pass: Pass) -> Tensor:
        layers = list(backbone.modules())
        trained = tuple(weight.requires_grad for weight in backbone.parameters())
        is_hooked = has_global_hooks() or any(has_hooks(layer, but=TAP_KEY) for layer in layers)
        if is_hooked or not (any(trained) and torch.is_grad_enabled()):
            return one_pass(plain_route)
        self._passes += 1
        taps = tuple(map(is_tapped, layers))
        modes = tuple(layer.training for layer in layers)
        form = (self._passes, inputs.shape, inputs.requires_grad, trained, modes, taps)
        if self._chooses_fast(form):
            features = one_pass(_compiled(_tapped_route if any(taps) else plain_route, self.has_graphs))
            features = features.clone()  # a method may keep them, and a graph writes over its outputs
        else:
            features = one_pass(plain_route)
        if self._outputs is not None:
            tapped = recorded(layers)
            features, *tapped[:] = self._noted([features, *tapped], self._outputs)
        return features

    @contextmanager
    def trying(self, plain_outputs: Outputs | None = None) -> Iterator[Outputs]:
        """For one step of a check: a plain one or, given that one's outputs, its fast twin."""
        self._outputs = []
        self._plain_outputs = plain_outputs
        self.begin_step()
        skipped_before = _skipped_captures()
        try:
            with torch._dynamo.config.patch(recompile_limit=_MOST_COMPILATIONS):  # noqa: SLF001
                yield self._outputs
        finally:
            self._outputs = self._plain_outputs = None
        if _skipped_captures() > skipped_before:
            _uncaptured.update(self._on_trial)
        if self.has_graphs and self._passes > 1:  # the method is not of the plain kind after all
            self.has_graphs = False
            self._on_trial.clear()
            self._proven.clear()

    def trust_what_was_tried(self) -> None:
        least = _STEPS_TO_REPLAY if self.has_graphs else 1
        self._proven.update(form for form, steps in self._on_trial.items() if steps >= least)
        self._on_trial.clear()

    def _noted(self, outputs: list[Tensor], notes: Outputs) -> list[Tensor]:
        """The fast twin goes on with the plain values, since a sharp loss would magnify mere rounding in them."""
        notes.append([output.detach().clone() for output in outputs])
        if self._plain_outputs is None:
            return outputs
        pairs = zip(outputs, self._plain_outputs[len(notes) - 1], strict=True)
        return [plain + (output - output.detach()) for output, plain in pairs]

    def _chooses_fast(self, form: Hashable) -> bool:
        if self._plain_outputs is not None:
            self._on_trial[form] += 1
            return True
        if self._outputs is not None:
            return False
        is_proven = form in self._proven
        self.was_used |= is_proven
        self.met_unproven |= not is_proven
        return is_proven
