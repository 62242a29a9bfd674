"""SWAD: the mean of the weights over the valley of the validation loss."""

import logging
from typing import Any

from pydantic import NonNegativeFloat, PositiveInt
from torch import nn

from dgsplits.baselines.methods.averaging.base import Averager
from dgsplits.baselines.methods.base import Options
from dgsplits.baselines.modeling.classifier import Weights
from dgsplits.errors import DgsplitsError

logger = logging.getLogger(__name__)


class SwadOptions(Options):
    start_patience: PositiveInt = 3
    end_patience: PositiveInt = 6
    tolerance: NonNegativeFloat = 0.3


class Swad(Averager):
    """Reads `eval_loss`, so the Trainer must evaluate at intervals. It ends training when the valley does.

    A segment is the mean of the weights between two evaluations; segment 0 is the first update alone.
    """

    name = "swad"
    paper = "Cha et al., SWAD: Domain Generalization by Seeking Flat Minima"
    options_type = SwadOptions
    picks_own_step = True
    averages_batch_norm = False

    def __init__(self, module: nn.Module | None = None, stops_training: bool = True, **options: Any) -> None:
        super().__init__(module, **options)
        self.stops_training = stops_training
        self._is_paced = False  # by a callback that calls for the evaluations

    @classmethod
    def defaults(cls, dataset: str | None, recipe: str) -> dict[str, Any]:
        return {"swad.tolerance": 0.2} if dataset == "vlcs" else {}

    def begin(self, total_steps: int) -> None:
        # `next` is the first segment not yet accepted or discarded.
        self.notes = {"losses": [], "steps": [], "length": 0, "start": None, "next": 0, "stopped_at": None}

    def update(self, step: int) -> None:
        if self.notes["stopped_at"] is None:
            self.notes["length"] += 1
            self.blend("open", self.live, 1 / self.notes["length"])

    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if args.eval_strategy == "no" and not self._is_paced:
            raise DgsplitsError('Swad follows the validation loss. Give the Trainer eval_strategy="steps".')
        super().on_train_begin(args, state, control, **kwargs)

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        super().on_step_end(args, state, control)
        control.should_evaluate |= state.global_step == 1

    def on_evaluate(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if not self.notes:  # an evaluation before training
            return
        if "eval_loss" not in kwargs["metrics"]:
            raise DgsplitsError("Swad reads eval_loss, so the Trainer needs one eval_dataset, with labels.")
        self.observe(kwargs["metrics"]["eval_loss"], state.global_step)
        control.should_training_stop |= self.stops_training and self.notes["stopped_at"] is not None

    def on_train_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self.finish()

    def observe(self, loss: float, step: int) -> None:
        """Close the open segment, with the live model's validation loss."""
        notes, patience = self.notes, self.options.start_patience
        if "open" not in self.stored:
            return
        self.stored[str(len(notes["losses"]))] = {
            name: tensor.cpu() for name, tensor in self.stored.pop("open").items()
        }
        notes["losses"].append(loss)
        notes["steps"].append(step)
        notes["length"] = 0
        if notes["start"] is None and len(window := notes["losses"][notes["next"] :]) == patience:
            if window[0] <= min(window):
                notes["start"], notes["threshold"] = (
                    notes["next"],
                    (1 + self.options.tolerance) * sum(window) / patience,
                )
            else:
                del self.stored[str(notes["next"])]
                notes["next"] += 1
        self._accept(self.options.end_patience)

    def finish(self) -> None:
        self._accept(1)
        if self.notes["start"] is None:
            logger.warning("SWAD found no valley: the validation loss was still falling. It gives the last segment.")

    def weights(self) -> Weights:
        return self.stored.get("average") or self.stored.get(str(len(self.notes["losses"]) - 1), self.live)

    def _accept(self, least_window: int) -> None:
        notes = self.notes
        while notes["start"] is not None and notes["stopped_at"] is None:
            window = notes["losses"][notes["next"] :][: self.options.end_patience]
            if len(window) < least_window and not (window and min(window) <= notes["threshold"]):
                return  # one loss under the threshold settles it early, which frees the segment's memory
            if min(window) > notes["threshold"]:
                notes["stopped_at"] = notes["steps"][-1]
                self.stored = {"average": self.stored["average"]}
            else:
                self.blend("average", self.stored.pop(str(notes["next"])), 1 / (notes["next"] - notes["start"] + 1))
                notes["next"] += 1
