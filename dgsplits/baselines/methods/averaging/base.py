"""What the weight averages share: reading the live weights, and surviving a restart."""

import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, ClassVar

import torch
from safetensors import safe_open
from torch import Tensor, nn
from transformers import TrainerCallback

from dgsplits.baselines.hosting.network import HostedClassifier
from dgsplits.baselines.methods.base import Part
from dgsplits.baselines.modeling.classifier import Weights, save_weights
from dgsplits.errors import DgsplitsError, check_choice


class Averager(Part, TrainerCallback):
    """A Trainer callback that watches the weights and never changes them. Call `apply(model)` after training.

    Keyword arguments are its options. `module` is the part of the model to average; by default, all of it.
    """

    picks_own_step: ClassVar[bool] = False  # the result is not chosen among the evaluations
    averages_batch_norm: ClassVar[bool] = True
    reads_validation: ClassVar[bool] = False  # `observe` is given the live weights' loss at each evaluation
    extra_evaluations: ClassVar[tuple[int, ...]] = ()  # steps to observe besides the regular ones

    stops_training = True  # once `is_finished`. Averages that share a run let it go on.
    evaluation_steps: Collection[int] | None = None  # those to observe; by default, all that the Trainer makes

    def __init__(self, module: nn.Module | None = None, **options: Any) -> None:
        for key in options:
            check_choice(f"option of {self.name}", key, self.options_type.model_fields)
        self.options: Any = self.options_type(**options)
        self.module = module
        self.live: Weights = {}
        # All that a checkpoint must hold: named sets of weights, and what JSON can carry.
        self.stored: dict[str, Weights] = {}
        self.notes: dict[str, Any] = {}

    @classmethod
    def evaluations_needed(cls, options: Any) -> int:
        """How many evaluations it must observe before it can start."""
        return 0

    def begin(self, total_steps: int) -> None:
        """Called once, before the first update."""

    def update(self, step: int) -> None:
        """Called after update number `step`, counted from 1."""

    def observe(self, loss: float, step: int) -> None:
        """Called with the live weights' validation loss, if `reads_validation` is set."""

    def is_finished(self) -> bool:
        """Whether further training could no longer change the average."""
        return False

    def weights(self) -> Weights:
        """The average so far."""
        return self.stored.get("average", self.live)

    def apply(self, model: nn.Module | None = None) -> None:
        """Load the average into `model`; by default, into the module that was trained."""
        target = model or self.module
        assert target is not None
        target.load_state_dict(target.state_dict() | self.weights())

    def blend(self, key: str, weights: Mapping[str, Tensor], share: float) -> None:
        """Move the set `key` towards `weights`. It is kept in fp32, since a bf16 running mean stops moving."""
        if key not in self.stored:
            self.stored[key] = {name: tensor.to(torch.float32, copy=True) for name, tensor in weights.items()}
            return
        mine = self.stored[key]
        torch._foreach_lerp_(list(mine.values()), [weights[name].to(tensor) for name, tensor in mine.items()], share)

    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if self.starts_after(self.options) >= state.max_steps:
            raise DgsplitsError(f"{self.name} would never start in {state.max_steps} steps, with {self.options}.")
        if self.reads_validation and self.evaluation_steps is None and args.eval_strategy == "no":
            raise DgsplitsError(f'{self.name} follows the validation loss. Give the Trainer eval_strategy="steps".')
        self.module = self.module or kwargs["model"]
        self.live = self._read_live()
        if not state.global_step:
            self.stored, self.notes = {}, {}
            self.begin(state.max_steps)
        elif (path := self._path(args, state)).is_file():
            stored, self.notes = load_state(path)
            self.stored = {key: self._laid_out_as_live(weights) for key, weights in stored.items()}
        else:
            raise DgsplitsError(f"Cannot resume {self.name}: {path} is missing. Resume from an earlier checkpoint.")

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if isinstance(self.module, HostedClassifier):
            self.live = self._read_live()
        self.update(state.global_step)
        if state.global_step in self.extra_evaluations:
            control.should_evaluate = True

    def on_evaluate(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        is_due = self.evaluation_steps is None or state.global_step in self.evaluation_steps
        has_begun = bool(self.live)
        if self.reads_validation and is_due and has_begun:
            if "eval_loss" not in kwargs["metrics"]:
                raise DgsplitsError(f"{self.name} reads eval_loss, so the Trainer needs one eval_dataset, with labels.")
            self.observe(kwargs["metrics"]["eval_loss"], state.global_step)
        if self.stops_training and has_begun and self.is_finished():
            control.should_training_stop = True

    def on_save(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if args.should_save:
            save_state(self._path(args, state), self.stored, self.notes)

    def _read_live(self) -> Weights:
        assert self.module is not None
        if isinstance(self.module, HostedClassifier):
            return self.module.averaged_weights()
        return {name: tensor for name, tensor in self.module.state_dict().items() if tensor.is_floating_point()}

    def _laid_out_as_live(self, weights: Weights) -> Weights:
        """In the live weights' own memory layout, later arithmetic rounds as it would have without a restart."""
        return {
            name: torch.empty_like(self.live[name], dtype=torch.float32).copy_(value) for name, value in weights.items()
        }

    def _path(self, args: Any, state: Any) -> Path:
        stem = "average-model" if self.name.casefold() == "model" else self.name  # the Trainer's own file has that name
        return Path(args.output_dir, f"checkpoint-{state.global_step}", f"{stem}.safetensors")


def save_state(path: Path, stored: Mapping[str, Weights], notes: Mapping[str, Any]) -> None:
    flat = {f"{key}/{name}": tensor for key, weights in stored.items() for name, tensor in weights.items()}
    save_weights(flat, path, {"notes": json.dumps(notes)})


def load_state(path: Path) -> tuple[dict[str, Weights], dict[str, Any]]:
    stored: dict[str, Weights] = {}
    with safe_open(path, "pt") as file:
        for flat_name in file.keys():  # noqa: SIM118 (not a dict)
            key, _, name = flat_name.partition("/")
            stored.setdefault(key, {})[name] = file.get_tensor(flat_name).clone()
        return stored, json.loads(file.metadata()["notes"])
