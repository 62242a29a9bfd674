"""Settle a run's weights once its last step is taken."""

import math

import torch

from dgsplits._utils.seeding import draw
from dgsplits.baselines.modeling.assembly import check_reads
from dgsplits.baselines.modeling.batches import BatchLoader, StepBatches
from dgsplits.baselines.modeling.classifier import copy_weights
from dgsplits.baselines.training.selection import Candidate, Evaluator
from dgsplits.errors import DgsplitsError

_BATCH_NORM_BATCHES = 500


def finish(candidate: Candidate, evaluator: Evaluator, batches: StepBatches) -> None:
    settings = candidate.spec.settings
    averager = candidate.averager
    if averager and averager.picks_own_step:
        with evaluator.using(averager.weights()):
            if evaluator.model.has_live_batch_norm and not averager.averages_batch_norm:
                _estimate_batch_norm(evaluator, batches)
            candidate.record(evaluator, settings.steps)
    if not candidate.weights:
        raise DgsplitsError(f"{candidate.spec.method.name} had not started by select_step={settings.select_step}.")
    if candidate.spec.method.hosted:
        check_reads(candidate.spec, evaluator.model, is_over=True)
        _check_selected_state(candidate, evaluator)


def _check_selected_state(candidate: Candidate, evaluator: Evaluator) -> None:
    """Selection keeps only parameters and buffers. Any other state that `predict` reads is that of the last step."""
    if "validation_loss" not in candidate.best:
        return
    with evaluator.using(candidate.weights):
        loss = evaluator.validation()["validation_loss"]
    if not math.isclose(loss, candidate.best["validation_loss"], rel_tol=1e-3, abs_tol=1e-6):
        raise DgsplitsError(
            f"The predict of {candidate.spec.method.name} reads state that is neither a parameter nor a buffer, so "
            f"step {candidate.best['step']} cannot be brought back. Register it as a buffer, or use selection=last."
        )


def _estimate_batch_norm(evaluator: Evaluator, batches: StepBatches) -> None:
    """Averaged weights give other activations than those the running statistics saw."""
    torch.manual_seed(draw("batch-norm", batches.settings.seed))
    loader = BatchLoader(batches, range(min(_BATCH_NORM_BATCHES, len(batches))), evaluator.inputs.workers)
    inputs = (evaluator.inputs.finish(item["inputs"].to(evaluator.model.device)) for item in loader)
    layers = [layer for layer in evaluator.model.modules() if getattr(layer, "track_running_stats", False)]
    before = [copy_weights(layer) for layer in layers]
    torch.optim.swa_utils.update_bn(inputs, evaluator.model)
    for layer, weights in zip(layers, before, strict=True):
        if not layer.num_batches_tracked:  # reset, and then never run in training mode
            layer.load_state_dict(weights)
