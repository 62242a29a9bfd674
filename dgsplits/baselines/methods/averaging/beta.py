"""CLIPood's average, which favours both the pretrained weights and the last ones."""

from pydantic import PositiveFloat

from dgsplits.baselines.methods.averaging.base import Averager
from dgsplits.baselines.methods.base import Options


class BetaOptions(Options):
    beta: PositiveFloat = 0.5


class BetaAverage(Averager):
    """The mean of all weights, the initial ones included, under a Beta(beta, beta) density over time."""

    name = "bma"
    paper = "Shu et al., CLIPood: Generalizing CLIP to Out-of-Distributions"
    options_type = BetaOptions
    picks_own_step = True

    def begin(self, total_steps: int) -> None:
        self.notes = {"steps": total_steps, "mass": 0.0}
        self.update(0)

    def update(self, step: int) -> None:
        time = (step + 0.5) / (self.notes["steps"] + 1)
        density = (time * (1 - time)) ** (self.options.beta - 1)
        self.notes["mass"] += density
        self.blend("average", self.live, density / self.notes["mass"])
