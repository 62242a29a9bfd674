"""Before a fast route is trusted, it takes a few whole steps beside the plain one, each from the same state."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from copy import deepcopy

import torch
from torch import Tensor
from torch.optim import Optimizer

from dgsplits.baselines.modeling.compiling import Compiler, Outputs
from dgsplits.baselines.training.learner import Learner
from dgsplits.errors import DgsplitsError, first_line

Gradients = Callable[[Learner, Optimizer, int], object]  # takes that step, all but the optimizer's last move
REMEDY = " Leave compile out."
_STEPS = 4
_MOST_CHECKS = 16  # of a method whose passes keep changing. What is unproven by then stays plain
# The largest difference that passes, as a share of the plain value's length. Adam's first updates are the gradients'
# signs, which rounding can flip and a wrong scale cannot, so the gradients are the sharper test. docs/scaling.md has
# the measurements that these leave room for.
_TOLERANCES = {
    "fp32": {"features": 0.001, "stages": 0.001, "gradients": 0.05, "statistics": 0.05, "updates": 0.4},
    "bf16": {"features": 0.15, "stages": 0.15, "gradients": 0.75, "statistics": 0.5, "updates": 0.9},
}
# Rounding turns a gradient but hardly changes its length, so this finds a wrong scale that bf16's tolerance lets by.
_MOST_CHANGE_OF_LENGTH = 0.2


class RouteCheckError(DgsplitsError):
    """The fast route's steps are not the plain route's."""


class RouteCheck:
    """It works on the run's own network, whose addresses a CUDA graph records, and on copies of all else."""

    def __init__(
        self,
        compiler: Compiler,
        learner: Learner,
        optimizer: Optimizer,
        gradients: Gradients,
        precision: str,
        around: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self.compiler = compiler
        self.learner = learner
        self.optimizer = optimizer
        self.gradients = gradients
        self.around = around
        self.tolerances = dict(_TOLERANCES[precision])
        if learner.objective.overrides("backward", "take_steps"):  # its gradients may follow from signs or updates
            self.tolerances["gradients"] = self.tolerances["updates"]
        self._trained: list[bool] | None = None
        self._checks = 0

    def before_step(self, step: int) -> None:
        """Check at the start, at a new phase, and after a step that took a pass of a new form."""
        trained = [weight.requires_grad for weight in self.learner.weights]
        is_new_phase = trained != self._trained or self.learner.objective.resets_optimizer(step)
        self._trained = trained
        if (is_new_phase or self.compiler.met_unproven) and self._checks < _MOST_CHECKS:
            self._checks += 1
            with self.around():
                self._check(step if is_new_phase else step - 1)
        self.compiler.begin_step()

    def _check(self, first: int) -> None:
        self.compiler.was_tried = True
        classifier = self.learner.classifier
        last = self.learner.objective.context.steps - 1
        state = [*classifier.parameters(), *classifier.buffers()]
        start = _copies(state)
        learner, optimizer = self.learner, self.optimizer
        with torch.random.fork_rng([classifier.device] if classifier.device.type == "cuda" else []):
            for step in (min(first + later, last) for later in range(_STEPS)):
                before = _copies(state)
                plain, outputs = self._outcome(*_stand_ins(learner, optimizer), step)
                _restore(state, before)
                learner, optimizer = _stand_ins(learner, optimizer)
                fast, _ = self._outcome(learner, optimizer, step, outputs)
                self._compare(fast, plain)
        _restore(state, start)
        self.compiler.trust_what_was_tried()

    def _outcome(
        self, learner: Learner, optimizer: Optimizer, step: int, plain_outputs: Outputs | None = None
    ) -> tuple[dict[str, Tensor], Outputs]:
        backbone = learner.classifier.backbone
        statistics = [buffer for buffer in backbone.buffers() if buffer.is_floating_point()]
        statistics_before, weights_before = _flat(statistics), _flat(learner.weights)
        try:
            with self.compiler.trying(plain_outputs) as outputs:
                self.gradients(learner, optimizer, step)
        except torch._dynamo.exc.TorchDynamoException as error:  # noqa: SLF001
            raise DgsplitsError(f"The backbone does not compile: {first_line(error)}.{REMEDY}") from error
        trained = [weight for weight in backbone.parameters() if weight.requires_grad]
        gradients = _flat(torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in trained)
        optimizer.step()
        learner.zero_grad()
        first_pass = outputs[0] if outputs else []  # a later one may follow an inner step
        measures = {
            "features": _flat(first_pass[:1]),
            "stages": _flat(first_pass[1:]),
            "gradients": gradients,
            "statistics": _flat(statistics).sub_(statistics_before),
            "updates": _flat(learner.weights).sub_(weights_before),
        }
        return measures, outputs

    def _compare(self, fast: dict[str, Tensor], plain: dict[str, Tensor]) -> None:
        for name, most in self.tolerances.items():
            difference = float(fast[name].dist(plain[name]) / plain[name].norm().clamp(min=1e-12))
            if plain[name].isfinite().all() and not difference <= most:  # a diverged run is the loss's to report
                raise RouteCheckError(
                    f"The self-check failed: the compiled backbone's {name} differ from the plain ones by "
                    f"{difference:.2g} of their length, and at most {most} passes.{REMEDY}"
                )
        length, plain_length = float(fast["gradients"].norm()), float(plain["gradients"].norm())
        if abs(length - plain_length) > _MOST_CHANGE_OF_LENGTH * plain_length:
            raise RouteCheckError(
                f"The self-check failed: the compiled backbone's gradients have a length of {length:.2g}, "
                f"and the plain ones of {plain_length:.2g}.{REMEDY}"
            )


def _stand_ins(learner: Learner, optimizer: Optimizer) -> tuple[Learner, Optimizer]:
    """Copies around the same classifier, so that nothing which an objective counts or keeps is touched."""
    classifier = learner.classifier
    shared = [learner.objective.context, *classifier.modules(), *classifier.parameters(), *classifier.buffers()]
    return deepcopy((learner, optimizer), {id(item): item for item in shared})


def _flat(tensors: Iterable[Tensor]) -> Tensor:
    """Always a copy."""
    return torch.cat([tensor.detach().flatten() for tensor in tensors] or [torch.zeros(0)])


def _copies(tensors: list[Tensor]) -> list[Tensor]:
    return [tensor.detach().clone() for tensor in tensors]


@torch.no_grad()
def _restore(tensors: list[Tensor], copies: list[Tensor]) -> None:
    for tensor, copy in zip(tensors, copies, strict=True):
        tensor.copy_(copy)
