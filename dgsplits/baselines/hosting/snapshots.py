"""An algorithm in a checkpoint. Its `state_dict` lacks optimizers and counters, so the whole object is saved."""

import io
import pickle
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from transformers import TrainerCallback

from dgsplits.baselines.hosting.network import HostedClassifier
from dgsplits.errors import first_line

_FILE = "algorithm.pt"
_BASES = (torch.nn.Module, torch.optim.Optimizer, torch.optim.lr_scheduler.LRScheduler, torch.Tensor)
_CONTAINERS = (dict, list, set, tuple, int, float, slice, range, Counter, OrderedDict, defaultdict, deque)
_OF_TENSORS = (torch.device, torch.Size, np.ndarray, np.dtype, np.empty(0).__reduce__()[0], np.int8().__reduce__()[0])


class Snapshots(TrainerCallback):
    def __init__(self, model: HostedClassifier) -> None:
        self.model = model
        self.first_globals = _globals_of(model.algorithm)

    def on_save(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        """Where the algorithm cannot be saved whole, the checkpoint goes without it."""
        algorithm = self.model.algorithm
        if _globals_of(algorithm) != self.first_globals:
            return
        path = Path(args.output_dir, f"checkpoint-{state.global_step}", _FILE)
        gradients = [parameter.grad for parameter in algorithm.parameters()]
        try:
            torch.save((algorithm, gradients, sorted(self.model.reads)), path, pickle_protocol=4)
        except (pickle.PicklingError, AttributeError, TypeError):  # as for a lambda, or an open file
            path.unlink(missing_ok=True)

    def restore(self, checkpoint: Path) -> str | None:
        """Put the checkpoint's algorithm in the place of the fresh one, or say why that cannot be."""
        name = self.model.name
        if not (checkpoint / _FILE).is_file():
            return f"{name} keeps state that {checkpoint} could not hold, such as a lambda or a global counter"
        try:
            saved = torch.load(checkpoint / _FILE, pickle_module=self._reader(), weights_only=False)
            algorithm, gradients, reads = saved
        except Exception as error:  # any class of the user's may fail to be rebuilt
            return f"{name} cannot be restored from {checkpoint} ({first_line(error)})"
        for parameter, gradient in zip(algorithm.parameters(), gradients, strict=True):
            parameter.grad = gradient
        self.model.algorithm = algorithm
        self.model.reads.update(reads)
        return None

    def _reader(self) -> SimpleNamespace:
        """It imports nothing, and builds only data, modules, optimizers and what a fresh algorithm is made of."""
        allowed = _named_in(self.model.algorithm) | {*_CONTAINERS, *_OF_TENSORS}
        checkout = self.model.checkout

        def is_allowed(found: Any) -> bool:
            if isinstance(found, type) and (issubclass(found, _BASES) or checkout.defines(found)):
                return True
            rebuilds_tensor = getattr(found, "__module__", "") == "torch._utils" and "_rebuild_" in found.__name__
            return rebuilds_tensor or isinstance(found, torch.dtype) or found in allowed

        class Unpickler(pickle.Unpickler):
            def find_class(self, module: str, name: str) -> Any:
                if module in sys.modules and is_allowed(found := super().find_class(module, name)):
                    return found
                raise pickle.UnpicklingError(f"it would call {module}.{name}")

        return SimpleNamespace(Unpickler=Unpickler, __name__="pickle")


def _named_in(algorithm: torch.nn.Module) -> set[Any]:
    """The classes and functions that its pickle names, but for Python's own, such as `getattr`."""
    named = set()

    class Recorder(pickle.Pickler):
        def persistent_id(self, value: Any) -> str | None:
            if callable(value) and hasattr(value, "__qualname__") and value.__module__ != "builtins":
                named.add(value)
            return "tensor" if isinstance(value, torch.Tensor) else None

    Recorder(io.BytesIO(), protocol=4).dump(algorithm)
    return named


def _globals_of(algorithm: torch.nn.Module) -> list[dict[str, Any]]:
    """The numbers, and the sizes of the lists, that its classes and their module hold. No pickle covers those."""
    kind = type(algorithm)
    owners = [sys.modules[kind.__module__], *kind.__mro__]
    return [
        {
            name: len(value) if isinstance(value, list | dict) else repr(value)
            for name, value in vars(owner).items()
            if isinstance(value, int | float | list | dict) and not name.startswith("__")
        }
        for owner in owners
    ]
