"""A hosted algorithm's logits. Its `predict` may look at a whole batch, so the batches are made as DomainBed's are."""

import numpy as np
import polars as pl
import torch
from torch import Tensor

from dgsplits._utils.seeding import draw
from dgsplits.baselines.hosting.network import HostedClassifier
from dgsplits.baselines.modeling.inputs import Inputs

_BATCH = 64


@torch.no_grad()
def hosted_logits(model: HostedClassifier, inputs: Inputs, rows: pl.DataFrame) -> Tensor:
    """One domain at a time, and shuffled: rows are sorted by class, so their order would give their labels away."""
    model.eval()
    logits = torch.empty(len(rows), model.class_count)
    for (domain,), own in rows.select("domain", "sha256").with_row_index().group_by("domain", maintain_order=True):
        mixed = own[np.random.default_rng(draw("evaluation", domain)).permutation(len(own))]
        outputs = [
            model(inputs.finish(batch.to(model.device)), seed=draw("predict", domain, place)).cpu()
            for place, batch in enumerate(inputs.evaluation(mixed["sha256"].to_list(), _BATCH))
        ]
        logits[mixed["index"].to_list()] = torch.cat(outputs)
    return logits
