"""Measure what a run costs: its device, its time and its memory."""

import platform
import sys
import time
from functools import cache
from pathlib import Path
from typing import Any

import torch
from transformers import TrainerCallback

from dgsplits._utils.files import read_json, write_json
from dgsplits.baselines.training.routes import Attempt
from dgsplits.runs.record import Cost

_FILE = "cost.json"  # in a checkpoint


class Meter(TrainerCallback):
    """It runs from the start of training, and a resumed run adds the time up to its checkpoint."""

    def __init__(self, device: torch.device, attempt: Attempt, runs: int) -> None:
        self.device = device
        self.attempt = attempt
        self.runs = runs
        self.earlier_seconds = 0.0
        if device.type == "cuda":
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats(device)
        self.start = time.monotonic()

    def on_save(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if args.should_save:
            write_json(Path(args.output_dir, f"checkpoint-{state.global_step}", _FILE), {"seconds": self._seconds()})

    def resume(self, checkpoint: Path) -> None:
        if (checkpoint / _FILE).exists():
            self.earlier_seconds = read_json(checkpoint / _FILE)["seconds"]

    def read(self) -> Cost:
        on_cuda = self.device.type == "cuda"
        return Cost(
            device=torch.cuda.get_device_name(self.device) if on_cuda else processor_name(),
            seconds=round(self._seconds(), 3),
            # A graph's activations are reserved, but not counted as allocated.
            peak_memory=torch.cuda.max_memory_reserved(self.device) if on_cuda else _peak_resident_bytes(),
            shared_by=self.runs,
            route=self.attempt.route,
            fell_back=self.attempt.fell_back,
        )

    def _seconds(self) -> float:
        return self.earlier_seconds + time.monotonic() - self.start


@cache
def processor_name() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(": ")[2] for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or "CPU")


def _peak_resident_bytes() -> int | None:
    if sys.platform == "win32":
        return None
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
