"""Measure what a run costs: its device, its time and its memory."""

import platform
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import torch
from transformers import TrainerCallback

from dgsplits._utils.files import read_json, write_json
from dgsplits.baselines.training.routes import Attempt
from dgsplits.runs.record import Cost

_FILE = "cost.json"  # in a checkpoint


@dataclass
class _Spent:
    seconds: float = 0.0
    compile_seconds: float = 0.0
    peak_memory: int = 0
    devices: list[str] = field(default_factory=list)
    routes: list[str] = field(default_factory=list)
    is_whole: bool = True  # false if some steps were taken by a version that kept no count


class Meter(TrainerCallback):
    """It runs from the start of training, and a resumed run goes on from its checkpoint's count."""

    def __init__(self, device: torch.device, attempt: Attempt, runs: int) -> None:
        self.device = device
        self.attempt = attempt
        self.runs = runs
        self._spent = _Spent()
        self._has_stepped = self._has_evaluated = False
        self._forget_peak()
        self._counted_until = time.monotonic()

    @contextmanager
    def compiling(self) -> Iterator[None]:
        """Its time is counted apart, and its memory on a GPU is not counted."""
        self._count()
        yield
        self._forget_peak()
        self._spent.compile_seconds += self._lap()

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if not (self._has_stepped or control.should_training_stop):
            self._forget_peak()  # cuDNN has searched, and later steps take the memory that this one needed
        self._has_stepped = True

    def on_evaluate(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if not (self._has_evaluated or control.should_training_stop):
            self._forget_peak()  # it has searched again, for the shapes of an evaluation
        self._has_evaluated = True

    def on_save(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if args.should_save:
            self._count()
            write_json(Path(args.output_dir, f"checkpoint-{state.global_step}", _FILE), asdict(self._spent))

    def resume(self, checkpoint: Path) -> None:
        """Its count covers all that came before it, even a first training whose end has just been repeated."""
        saved = checkpoint / _FILE
        self._spent = _Spent(**read_json(saved)) if saved.exists() else _Spent(is_whole=False)
        self._lap()

    def read(self) -> Cost | None:
        self._count()
        spent = self._spent
        if not spent.is_whole:
            return None
        return Cost(
            device=" + ".join(spent.devices),
            seconds=round(spent.seconds, 3),
            compile_seconds=round(spent.compile_seconds, 3),
            peak_memory=spent.peak_memory or None,
            shared_by=self.runs,
            route=" + ".join(spent.routes) or "plain",
            fell_back=self.attempt.fell_back,
        )

    def _count(self) -> None:
        spent = self._spent
        spent.seconds += self._lap()
        spent.peak_memory = max(spent.peak_memory, self._peak())
        name = torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else processor_name()
        spent.devices = sorted({*spent.devices, name})
        if not self.attempt.is_waiting:
            spent.routes = sorted({*spent.routes, self.attempt.route})

    def _lap(self) -> float:
        start, self._counted_until = self._counted_until, time.monotonic()
        return self._counted_until - start

    def _peak(self) -> int:
        # A graph's activations are reserved, but not counted as allocated.
        return torch.cuda.max_memory_reserved(self.device) if self.device.type == "cuda" else _peak_resident_bytes()

    def _forget_peak(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats(self.device)


@cache
def processor_name() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(": ")[2] for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or "CPU")


def _peak_resident_bytes() -> int:
    if sys.platform == "win32":
        return 0
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
