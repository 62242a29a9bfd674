"""Which route a run's training passes take, and how `compile=auto` returns to the plain one."""

import logging
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TypeVar, get_args

import torch

from dgsplits.baselines import processes
from dgsplits.baselines.config.spec import RunSpec
from dgsplits.baselines.methods.base import Route
from dgsplits.baselines.modeling.compiling import Compiler, forget_compilations
from dgsplits.baselines.training.checkpoints import FELL_BACK
from dgsplits.baselines.training.route_check import REMEDY, RouteCheckError
from dgsplits.errors import first_line
from dgsplits.runs.record import FallBack

logger = logging.getLogger(__name__)
T = TypeVar("T")
# Compiling takes about 30 s. On an H100, graphs save 12 ms of a step, and compiling alone up to 7.
_STEPS_THAT_REPAY = {"graphs": 2500, "compiled": 5000}
_failed: dict[object, FallBack] = {}  # so that a sweep tries, and warns, only once
_compiled_for: Hashable = None


@dataclass(frozen=True)
class Attempt:
    compiler: Compiler | None = None
    fell_back: FallBack | None = None

    @property
    def is_waiting(self) -> bool:
        """Whether it has a compiler that no pass has gone through yet, as in a probe phase."""
        return self.compiler is not None and not self.compiler.was_used

    @property
    def route(self) -> Route:
        """The one that it has in fact taken."""
        if self.compiler is None or self.is_waiting:
            return "plain"
        return "graphs" if self.compiler.replays_graphs else "compiled"


def planned_route(spec: RunSpec, device_type: str, process_count: int = 1) -> Route:
    """From the plan alone, never from a timing, so the same run on the same kind of machine takes the same route."""
    settings = spec.settings
    method = spec.method
    if not settings.compile or settings.frozen or not (method.trains and method.objective.uses_gradients):
        return "plain"
    route = min((part.safe_route() for part in (method.objective, *method.parts)), key=get_args(Route).index)
    if route == "plain":
        return route
    # One process that fell back alone would leave the others waiting for it.
    is_one_gpu = device_type == "cuda" and process_count == 1
    if settings.compile == "auto":
        return route if is_one_gpu and settings.steps >= _STEPS_THAT_REPAY[route] else "plain"
    return route if is_one_gpu else "compiled"


def train_by_best_route(spec: RunSpec, device: torch.device, checkpoints: Path, train: Callable[[Attempt], T]) -> T:
    """Under `auto`, any failure once the fast route was tried starts `train` again, on the plain route.

    That builds the network anew and resumes from the last checkpoint, so nothing of a half-taken step survives.
    """
    settings = spec.settings
    route = planned_route(spec, device.type, processes.world_size())
    work = (settings.backbone, settings.image_size, settings.batch_size, settings.precision)
    kind = (work, spec.method.objective, spec.method.schedule)
    may_fall_back = settings.compile == "auto" and route != "plain"
    fell_back = (_failed.get(kind) or _marked_fall_back(checkpoints)) if may_fall_back else None
    if route == "plain" or fell_back:
        warn_if_told_to_compile(spec)
        _keep_compiled_for(None)
        return train(Attempt(fell_back=fell_back))
    _keep_compiled_for(work)
    compiler = Compiler(has_graphs=route == "graphs")
    try:
        return train(Attempt(compiler))
    except Exception as error:
        if not (may_fall_back and compiler.was_tried):
            raise
        fell_back = "self-check" if isinstance(error, RouteCheckError) else "error"
        logger.warning("Training goes on without compiling. %s", first_line(error).removesuffix(REMEDY))
    _mark_fall_back(checkpoints, fell_back)
    _keep_compiled_for(None)
    result = train(Attempt(fell_back=fell_back))
    _failed[kind] = fell_back  # only now is it known that the route was at fault
    return result


def warn_if_told_to_compile(spec: RunSpec) -> None:
    """For a run that takes the plain route."""
    if spec.settings.compile is True and spec.method.trains:
        _warn_uncompiled("a frozen run" if spec.settings.frozen else spec.method.name)


@cache  # so that a sweep says it once
def _warn_uncompiled(what: str) -> None:
    logger.warning("compile=true has no effect on %s, which has no pass through the backbone that can compile.", what)


def _mark_fall_back(checkpoints: Path, why: FallBack) -> None:
    """Some CUDA errors end all work in a process. The next one must not meet the same."""
    with suppress(OSError):
        checkpoints.mkdir(parents=True, exist_ok=True)
        (checkpoints / f"{FELL_BACK}{why}").touch()


def _marked_fall_back(checkpoints: Path) -> FallBack | None:
    return next((why for why in get_args(FallBack) if (checkpoints / f"{FELL_BACK}{why}").exists()), None)


def _keep_compiled_for(work: Hashable) -> None:
    """Graphs hold a whole step's memory for as long as they live, so those of other work are dropped."""
    global _compiled_for
    if _compiled_for not in (None, work):
        forget_compilations()
    _compiled_for = work


@contextmanager
def searching_convolutions() -> Iterator[None]:
    """cuDNN times its algorithms for each shape, unless the user has asked for results that repeat."""
    cudnn = torch.backends.cudnn
    before = cudnn.benchmark
    if not (cudnn.deterministic or torch.are_deterministic_algorithms_enabled()):
        cudnn.benchmark = True
    try:
        yield
    finally:
        cudnn.benchmark = before
