"""WiSE-FT: a point between the zero-shot weights and the fine-tuned ones."""

from typing import Annotated

from pydantic import Field

from dgsplits.baselines.methods.averaging.base import Averager
from dgsplits.baselines.methods.base import Need, Options
from dgsplits.baselines.modeling.classifier import Weights


class WiseFtOptions(Options):
    alpha: Annotated[float, Field(ge=0, le=1)] = 0.5


class WiseFt(Averager):
    """`1 - alpha` of the initial weights and `alpha` of the live ones."""

    name = "wise-ft"
    paper = "Wortsman et al., Robust Fine-Tuning of Zero-Shot Models"
    options_type = WiseFtOptions
    needs = (Need.TEXT, Need.PRETRAINED)

    def begin(self, total_steps: int) -> None:
        self.blend("start", self.live, 1)

    def weights(self) -> Weights:
        return {
            name: start.lerp(self.live[name].to(start), self.options.alpha)
            for name, start in self.stored["start"].items()
        }
