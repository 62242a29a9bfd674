"""SWAD: the mean of the weights over the valley of the validation loss."""

from typing import Any

from pydantic import NonNegativeFloat, PositiveInt
from torch import nn

from dgsplits.baselines.methods.averaging.base import Averager
from dgsplits.baselines.methods.base import Case, Options
from dgsplits.baselines.modeling.classifier import Weights
from dgsplits.metrics.caveats import Caveat, Kind, warn

_AUTHORS_INTERVALS: dict[str | None, int] = {"vlcs": 50, "domain_net": 500}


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
    reads_validation = True
    extra_evaluations = (1,)

    def __init__(self, module: nn.Module | None = None, stops_training: bool = True, **options: Any) -> None:
        super().__init__(module, **options)
        self.stops_training = stops_training

    @classmethod
    def defaults(cls, case: Case) -> dict[str, Any]:
        values: dict[str, Any] = {}
        if case.dataset == "vlcs":
            values["swad.tolerance"] = 0.2
        # The other recipes reproduce papers that have an interval of their own.
        if case.recipe == "domainbed":
            values["eval_every"] = _AUTHORS_INTERVALS.get(case.dataset, 100)
            if case.dataset == "domain_net" and not case.frozen:
                values["steps"] = 15_000
        return values

    @classmethod
    def evaluations_needed(cls, options: Any) -> int:
        return options.start_patience

    def begin(self, total_steps: int) -> None:
        # `next` is the first segment not yet accepted or discarded.
        self.notes = {"losses": [], "steps": [], "length": 0, "start": None, "next": 0, "stopped_at": None}

    def update(self, step: int) -> None:
        if self.notes["stopped_at"] is None:
            self.notes["length"] += 1
            self.blend("open", self.live, 1 / self.notes["length"])

    def is_finished(self) -> bool:
        return self.notes["stopped_at"] is not None

    def on_train_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self.finish()
        if self.notes["start"] is None:
            warn([Caveat(Kind.NO_VALLEY)])

    def observe(self, loss: float, step: int) -> None:
        """Close the open segment, with the live model's validation loss."""
        if "open" not in self.stored:
            return
        notes = self.notes
        self.stored[str(len(notes["losses"]))] = self.stored.pop("open")
        notes["losses"].append(loss)
        notes["steps"].append(step)
        notes["length"] = 0
        if notes["start"] is None:
            self._look_for_start()
        self._accept(self.options.end_patience)

    def finish(self) -> None:
        self._accept(1)

    def weights(self) -> Weights:
        return self.stored.get("average") or self.stored.get(str(len(self.notes["losses"]) - 1), self.live)

    def _look_for_start(self) -> None:
        notes = self.notes
        window = notes["losses"][notes["next"] :]
        if len(window) < self.options.start_patience:
            return
        if window[0] <= min(window):
            notes["start"] = notes["next"]
            notes["threshold"] = (1 + self.options.tolerance) * sum(window) / len(window)
        else:
            del self.stored[str(notes["next"])]
            notes["next"] += 1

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
