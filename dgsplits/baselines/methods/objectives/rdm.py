"""RDM: match the worst domain's distribution of losses to that of all domains."""

from typing import Any, ClassVar

from pydantic import NonNegativeFloat, NonNegativeInt
from torch import Tensor

from dgsplits.baselines.methods.base import Case, Space, between, is_mnist
from dgsplits.baselines.methods.objectives.alignment import Mmd
from dgsplits.baselines.methods.objectives.second_phase import SecondPhase, SecondPhaseOptions

_WITHOUT_VARIANCE = ("terra_incognita", "office_home", "domain_net")
_WITH_SMALL_BATCHES = ("terra_incognita", "domain_net")


class RdmOptions(SecondPhaseOptions):
    weight: NonNegativeFloat = 5.0
    variance_weight: NonNegativeFloat = 0.004
    switch_step: NonNegativeInt = 1500
    search: ClassVar[Space] = {
        "weight": between(0.1, 10),
        "variance_weight": between(0.001, 0.007),
        "switch_step": between(800, 2700, kind=int),
    }


class Rdm(SecondPhase):
    name = "rdm"
    paper = "Nguyen et al., Domain Generalisation via Risk Distribution Matching"
    options_type = RdmOptions
    min_batch = 2
    tuning_rate = 1.5e-5
    tuning_space: ClassVar[Space] = {"rdm.lr": between(8e-6, 2e-5)}

    @classmethod
    def defaults(cls, case: Case) -> dict[str, Any]:
        values = super().defaults(case)
        if case.dataset in _WITHOUT_VARIANCE:
            values["rdm.variance_weight"] = 0.0
        if case.dataset == "domain_net":
            values |= {"rdm.weight": 0.5, "rdm.switch_step": 2400}
        if case.recipe == "domainbed" and not is_mnist(case.dataset):  # the others give all methods one batch size
            values["batch_size"] = 40 if case.dataset in _WITH_SMALL_BATCHES else 88
        return values

    @classmethod
    def search_ranges(cls, case: Case) -> Space:
        if not case.tunes_with_adam:
            return {}
        space = dict(cls.tuning_space)
        if case.dataset in _WITHOUT_VARIANCE:
            space["rdm.variance_weight"] = between(0, 0)
        if case.dataset in ("pacs", "terra_incognita"):
            space["rdm.weight"] = between(1, 10)
        if case.dataset == "domain_net":
            space |= {"rdm.weight": between(0.1, 1), "rdm.switch_step": between(1500, 3000, kind=int)}
        if "batch_size" in cls.defaults(case):
            low, high = (30, 60) if case.dataset in _WITH_SMALL_BATCHES else (70, 100)
            space["batch_size"] = between(low, high, kind=int)
        return space

    def risk(self, losses: Tensor) -> Tensor:
        worst = losses.index_select(0, losses.mean(1).argmax())[0]
        every = losses.flatten()
        distance = Mmd.distance(worst[:, None], every[:, None], least_power=-4)
        spread = every.var() + worst.var()
        return every.mean() + self.options.weight * distance + self.options.variance_weight * spread
