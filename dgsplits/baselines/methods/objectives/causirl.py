"""CausIRL: match two random mixtures of the domains, where CORAL and MMD match the domains themselves."""

from collections.abc import Callable

import torch
from torch import Tensor

from dgsplits.baselines.methods.objectives.alignment import Alignment, Coral, Mmd


class Causirl(Alignment):
    paper = "Chevalley et al., Invariant Causal Mechanisms through Distribution Matching"
    min_batch = 2
    distance: Callable[[Tensor, Tensor], Tensor]

    def draw(self, step: int, domain_count: int, row_count: int) -> list[int]:
        """How many of each domain's rows go to the first mixture."""
        return self.context.generator(step).integers(row_count, size=domain_count).tolist()

    def penalty(self, domains: Tensor, step: int) -> Tensor:
        domain_count, row_count, _ = domains.shape
        cuts = self.draw(step, domain_count, row_count)
        halves = [rows.tensor_split([cut]) for rows, cut in zip(domains, cuts, strict=True)]
        first, second = map(torch.cat, zip(*halves, strict=True))
        if min(len(first), len(second)) < 2:
            return domains.new_zeros(())
        return self.distance(first, second)


class CausirlCoral(Causirl):
    name = "causirl-coral"
    distance = staticmethod(Coral.distance)


class CausirlMmd(Causirl):
    name = "causirl-mmd"
    distance = staticmethod(Mmd.distance)
