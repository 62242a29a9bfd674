"""For methods that train as ERM first, and then change their loss and their rate."""

from typing import Any, ClassVar

from pydantic import NonNegativeInt, PositiveFloat
from torch import Tensor
from torch.nn.functional import cross_entropy

from dgsplits.baselines.methods.base import Batch, Case, Options, Space
from dgsplits.baselines.methods.objectives.switching import Switched
from dgsplits.baselines.modeling.classifier import Classifier

_TUNING_RATE = 5e-5  # DomainBed's first rate, beside which the second ones were chosen


class SecondPhaseOptions(Options):
    switch_step: NonNegativeInt
    lr: PositiveFloat | None = None  # from the switch on. By default the rate falls by the factor that DomainBed's does
    scaled = ("switch_step",)


class SecondPhase(Switched):
    min_domains = 2
    tuning_rate: ClassVar[float]  # the second rate, when fine-tuning with Adam
    tuning_space: ClassVar[Space]

    @classmethod
    def defaults(cls, case: Case) -> dict[str, Any]:
        return {f"{cls.name}.lr": cls.tuning_rate} if case.tunes_with_adam else {}

    @classmethod
    def search_ranges(cls, case: Case) -> Space:
        return cls.tuning_space if case.tunes_with_adam else {}

    def risk(self, losses: Tensor) -> Tensor:
        """The second phase's loss, from each row's, with a leading domain axis."""
        raise NotImplementedError

    def loss(self, model: Classifier, batch: Batch) -> Tensor:
        losses = cross_entropy(model(batch.inputs), batch.labels, reduction="none")
        return losses.mean() if batch.step < self.options.switch_step else self.risk(batch.by_domain(losses))

    def rate_factor(self, step: int) -> float:
        if step < self.options.switch_step:
            return 1.0
        return self.options.lr / self.context.lr if self.options.lr else self.tuning_rate / _TUNING_RATE
