"""Take a network through its steps, and keep for each run the weights that its selection picks."""

import logging
import math
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import torch

from dgsplits._utils.seeding import draw
from dgsplits.baselines.config.spec import RunSpec
from dgsplits.baselines.hosting.network import HostedClassifier
from dgsplits.baselines.hosting.snapshots import Snapshots
from dgsplits.baselines.methods.base import Context, Objective, Schedule
from dgsplits.baselines.modeling.assembly import Assembly
from dgsplits.baselines.modeling.batches import BatchLoader, StepBatches
from dgsplits.baselines.modeling.classifier import Classifier, copy_weights
from dgsplits.baselines.training.checkpoints import RETRAINING, EvaluateAndSave, resume
from dgsplits.baselines.training.selection import Candidate, Evaluator
from dgsplits.baselines.training.trainer import MethodTrainer, make_optimizer
from dgsplits.encoders.model import Tower
from dgsplits.errors import DgsplitsError
from dgsplits.splits.scores import class_indices

logger = logging.getLogger(__name__)
_BATCH_NORM_BATCHES = 500


@dataclass(frozen=True)
class StepRules:
    objective: Objective
    schedule: Schedule


def make_step_rules(spec: RunSpec, built: Assembly) -> StepRules:
    settings = spec.settings
    method = spec.method
    context = Context(
        model=built.classifier,
        domain_count=len(spec.rows.sources),
        steps=settings.steps,
        lr=settings.lr,
        seed=settings.step_seed,
        example=built.example,
        make_optimizer=partial(make_optimizer, settings=settings),
        class_embeddings=built.class_embeddings,
        logit_scale=built.logit_scale,
        class_shares=_class_shares(spec).to(built.example.device),
    )
    torch.manual_seed(draw("objective", settings.seed))
    objective = method.objective(spec.options[method.objective.name], context).to(built.example.device)
    if method.schedule is None:
        return StepRules(objective, Schedule(None, context))
    return StepRules(objective, method.schedule(spec.options[method.schedule.name], context))


def _class_shares(spec: RunSpec) -> torch.Tensor:
    """Every domain fills an equal part of a batch, whatever its size."""
    classes = spec.release.classes(spec.config)
    cells = spec.rows.train.group_by("domain", "label").len().sort("domain", "label")
    if spec.settings.class_balanced:
        cells = cells.with_columns(len=1)
    within_domain = cells.select(pl.col("len") / pl.col("len").sum().over("domain")).to_series()
    shares = np.bincount(class_indices(cells["label"], classes), within_domain.to_numpy(), len(classes))
    return torch.tensor(shares / shares.sum(), dtype=torch.float32)


def fit(
    specs: list[RunSpec], built: Assembly, evaluator: Evaluator, rules: StepRules, checkpoints: Path
) -> list[Candidate]:
    spec = evaluator.spec
    objective = rules.objective
    if not (spec.method.trains and objective.uses_gradients):
        return [_fit_without_steps(member, evaluator, objective) for member in specs]
    start = copy_weights(evaluator.model) if objective.retrains(objective.options) else None
    candidates = _take_steps(specs, evaluator, rules, checkpoints)
    for candidate in candidates:
        if start:
            evaluator.model.load_state_dict(start)
            _retrain(candidate, built, checkpoints / f"{RETRAINING}{candidate.spec.method.name}")
        with evaluator.using(candidate.weights):
            _refit(candidate, evaluator, objective)
    return candidates


def _fit_without_steps(spec: RunSpec, evaluator: Evaluator, objective: Objective) -> Candidate:
    candidate = Candidate(spec, None)
    if spec.method.trains:
        _refit(candidate, evaluator, objective)
        candidate.record(evaluator, spec.settings.steps)
    else:
        candidate.best = {"step": 0, **evaluator.validation()}
        candidate.weights = copy_weights(evaluator.model)
    return candidate


@torch.no_grad()
def _refit(candidate: Candidate, evaluator: Evaluator, objective: Objective) -> None:
    fitted = objective.refit(evaluator.model, evaluator.source_features)
    if fitted is not None:
        candidate.fitted = (candidate.fitted or {}) | fitted
    candidate.weights = copy_weights(evaluator.model)


def _retrain(candidate: Candidate, built: Assembly, checkpoints: Path) -> None:
    """The history and the selection's score stay those of the first training, which had rows held out."""
    spec = candidate.spec.on_all_source_rows(candidate.best["step"])
    logger.info("Training again on all %d source rows, for %d steps.", len(spec.rows.train), spec.settings.steps)
    evaluator = Evaluator(built.classifier, built.inputs, spec)
    (retrained,) = _take_steps([spec], evaluator, make_step_rules(spec, built), checkpoints)
    candidate.weights = retrained.weights
    candidate.fitted = {"retrained_rows": len(spec.rows.train)}


def _take_steps(specs: list[RunSpec], evaluator: Evaluator, rules: StepRules, checkpoints: Path) -> list[Candidate]:
    candidates = [_make_candidate(spec, evaluator.model, is_alone=len(specs) == 1) for spec in specs]
    settings = evaluator.spec.settings
    rows = evaluator.spec.rows.train
    labels = class_indices(rows["label"], evaluator.classes)
    domains = rows["domain"].rank("dense").to_numpy()
    batches = StepBatches(evaluator.inputs, rows["sha256"].to_list(), labels, domains, settings)
    averagers = [candidate.averager for candidate in candidates if candidate.averager]
    model = evaluator.model
    snapshots = Snapshots(model) if isinstance(model, HostedClassifier) else None
    trainer = MethodTrainer(
        # The Trainer must not step, clear or save what a hosted algorithm owns, so it is given a network that idles.
        Classifier(Tower(torch.nn.Identity()), 1, 1) if snapshots else model,
        rules.objective,
        rules.schedule,
        batches,
        settings,
        checkpoints,
        finish_inputs=evaluator.inputs.finish,
        assess=partial(_assess, candidates, evaluator),
        callbacks=[*averagers, *([snapshots] if snapshots else []), EvaluateAndSave(candidates)],
        workers=evaluator.inputs.workers,
    )
    checkpoint = resume(checkpoints, candidates, snapshots)
    if checkpoint:
        logger.info("Resuming from %s.", checkpoint)
    trainer.train(resume_from_checkpoint=checkpoint)
    for candidate in candidates:
        _finish(candidate, evaluator, batches)
    return candidates


def _make_candidate(spec: RunSpec, model: Classifier, is_alone: bool) -> Candidate:
    kind = spec.method.averager
    if kind is None:
        return Candidate(spec, None)
    averager = kind(model, **dict(spec.options[kind.name]))
    averager.stops_training = is_alone
    averager.evaluation_steps = spec.settings.evaluation_steps().union(kind.extra_evaluations)
    return Candidate(spec, averager)


def _assess(candidates: list[Candidate], evaluator: Evaluator, step: int) -> dict[str, float]:
    """The validation metrics of the live weights or, where nothing needs those, of the first average."""
    live = evaluator.validation() if any(candidate.needs_live_validation for candidate in candidates) else None
    if step in evaluator.spec.settings.evaluation_steps():  # an average may ask for more, which select nothing
        for candidate in candidates:
            candidate.consider(evaluator, step, live)
    if live:
        return live
    latest = candidates[0].history[-1] if candidates[0].history else {}
    return {key: value for key, value in latest.items() if key != "step"}


def _finish(candidate: Candidate, evaluator: Evaluator, batches: StepBatches) -> None:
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
