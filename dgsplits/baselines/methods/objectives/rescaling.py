"""For penalties whose weights were chosen under Adam, which hardly minds the size of a loss. SGD diverges on them."""

from typing import Any

from torch import Tensor

from dgsplits.baselines.methods.base import Case, Objective, Options


class RescaledOptions(Options):
    rescale: bool = False  # divide the loss by the penalty's weight


class Rescaled(Objective):
    @classmethod
    def defaults(cls, case: Case) -> dict[str, Any]:
        return {f"{cls.name}.rescale": case.optimizer == "sgd"}

    def rescaled(self, loss: Tensor, weight: float) -> Tensor:
        return loss / max(weight, 1) if self.options.rescale else loss
