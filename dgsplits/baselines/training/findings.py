"""The caveats that only a run's training, or its selected weights, can show."""

from collections.abc import Iterator

import torch
from torch import Tensor

from dgsplits.baselines.hosting.network import HostedClassifier
from dgsplits.baselines.methods.base import Objective
from dgsplits.baselines.methods.objectives.masks import AndMask
from dgsplits.baselines.training.selection import Evaluator
from dgsplits.metrics.caveats import Caveat, Kind

_ROWS = 8


def found_caveats(evaluator: Evaluator, objective: Objective) -> Iterator[Caveat]:
    """The selected weights must be in use."""
    if isinstance(objective, AndMask) and objective.is_idle:
        yield Caveat(Kind.GRADIENTS_MASKED, names=(objective.name,))
    model = evaluator.model
    if isinstance(model, HostedClassifier):
        digests = evaluator.spec.rows.train["sha256"].sort().head(_ROWS).to_list()
        batch = evaluator.inputs.finish(next(evaluator.inputs.evaluation(digests, _ROWS)).to(model.device))
        yield from map(Caveat, _habits(model, batch))


@torch.no_grad()
def _habits(model: HostedClassifier, batch: Tensor) -> Iterator[Kind]:
    logits = model.eval()(batch.clone())
    if not _is_same(logits, model(batch.clone(), seed=1)):
        yield Kind.RANDOM_PREDICTIONS
    among_copies = batch.clone().copy_(batch[0])
    if not _is_same(logits[0], model(among_copies)[0]):
        yield Kind.PREDICTS_FROM_BATCH
    if not model.has_trained_backbone():
        yield Kind.BACKBONE_UNTRAINED


def _is_same(logits: Tensor, others: Tensor) -> bool:
    return torch.allclose(logits, others, rtol=1e-5, atol=1e-5)
