"""MPA: the plain mean of the weights since a burn-in."""

from typing import Any

from pydantic import PositiveInt

from dgsplits.baselines.methods.averaging.base import Averager
from dgsplits.baselines.methods.base import Options


class MpaOptions(Options):
    burn_in: PositiveInt = 600
    scaled = ("burn_in",)


class Mpa(Averager):
    """The mean of the weights after updates `burn_in - 1` onwards."""

    name = "mpa"
    paper = (
        "Arpit et al., Ensemble of Averages: Improving Model Selection and Boosting Performance in Domain "
        "Generalization"
    )
    options_type = MpaOptions

    @classmethod
    def starts_after(cls, options: Any) -> int:
        return options.burn_in - 1

    def begin(self, total_steps: int) -> None:
        self.update(0)

    def update(self, step: int) -> None:
        count = step - self.options.burn_in + 2
        if count > 0:
            self.blend("average", self.live, 1 / count)
