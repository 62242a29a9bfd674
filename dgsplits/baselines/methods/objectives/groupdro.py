"""GroupDRO: weigh each domain, or each cell of a domain and a class, by how badly it has gone so far."""

from typing import Any, ClassVar, Literal

import torch
from pydantic import NonNegativeFloat
from torch import Tensor
from torch.nn.functional import cross_entropy

from dgsplits.baselines import processes
from dgsplits.baselines.methods.base import Batch, Context, Objective, Options, Space, log_uniform
from dgsplits.baselines.modeling.classifier import Classifier


class GroupDroOptions(Options):
    eta: NonNegativeFloat = 0.01
    over: Literal["domains", "cells"] = "domains"
    search: ClassVar[Space] = {"eta": log_uniform(-3, -1)}


class GroupDro(Objective):
    name = "groupdro"
    paper = "Sagawa et al., Distributionally Robust Neural Networks for Group Shifts"
    options_type = GroupDroOptions
    min_domains = 2
    log_weights: Tensor

    @classmethod
    def needs_equal_domains(cls) -> bool:
        return False

    def __init__(self, options: Any, context: Context) -> None:
        super().__init__(options, context)
        log_weights = torch.zeros(context.domain_count)
        if options.over == "cells":
            assert context.cell_shares is not None
            log_weights = context.cell_shares.flatten().sign().log()  # a cell with no training row has no weight
        self.register_buffer("log_weights", log_weights)

    def loss(self, model: Classifier, batch: Batch) -> Tensor:
        logits = model(batch.inputs)
        if self.options.over == "domains" and batch.row_domains is None:
            losses = batch.domain_losses(logits)
            groups = batch.domain_ids
        else:
            losses = self._group_losses(logits, batch)
            groups = torch.arange(len(self.log_weights), device=logits.device)
            if batch.drawn_domains is not None:
                groups = groups.view(self.context.domain_count, -1)[batch.drawn_domains].flatten()
                losses = losses[groups]
        shared = losses.detach().clone()
        processes.average([shared])
        self.log_weights[groups] += self.options.eta * shared
        self.log_weights.copy_(self.log_weights.log_softmax(0))
        if batch.drawn_domains is None:
            return losses @ self.log_weights.exp()
        return losses @ self.log_weights[groups].softmax(0)

    def _group_losses(self, logits: Tensor, batch: Batch) -> Tensor:
        """0 for a group that the batch lacks, as in WILDS. Their mean over the processes is the whole batch's."""
        groups = batch.domains * logits.shape[1] + batch.labels if self.options.over == "cells" else batch.domains
        losses = cross_entropy(logits, batch.labels, reduction="none")
        sums = torch.zeros_like(self.log_weights).index_add(0, groups, losses)
        counts = torch.zeros_like(sums).index_add(0, groups, torch.ones_like(losses))
        processes.average([counts])
        return sums / counts.where(counts > 0, 1)
