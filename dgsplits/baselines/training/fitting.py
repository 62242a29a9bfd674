"""Take a network through its steps, and keep for each run the weights that its selection picks."""

import logging
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch

from dgsplits._utils.seeding import draw
from dgsplits.baselines.config.spec import RunSpec
from dgsplits.baselines.hosting.network import HostedClassifier
from dgsplits.baselines.hosting.snapshots import Snapshots
from dgsplits.baselines.methods.averaging.base import Averager
from dgsplits.baselines.methods.base import Context, Need, Objective, Schedule
from dgsplits.baselines.modeling.assembly import Assembly
from dgsplits.baselines.modeling.batches import StepBatches, cell_shares
from dgsplits.baselines.modeling.classifier import Classifier, copy_weights
from dgsplits.baselines.training.caveats import found_caveats
from dgsplits.baselines.training.checkpoints import RETRAINING, EvaluateAndSave, resume
from dgsplits.baselines.training.cost import Meter
from dgsplits.baselines.training.finishing import finish
from dgsplits.baselines.training.loggers import name_logs
from dgsplits.baselines.training.selection import Candidate, Evaluator
from dgsplits.baselines.training.trainer import MethodTrainer, make_optimizer
from dgsplits.encoders.model import Tower
from dgsplits.encoders.prompts import class_words
from dgsplits.splits.scores import class_indices

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class StepRules:
    objective: Objective
    schedule: Schedule


def make_step_rules(spec: RunSpec, built: Assembly) -> StepRules:
    settings = spec.settings
    method = spec.method
    dataset = spec.release.dataset(spec.config)
    shares = torch.from_numpy(_cell_shares(spec))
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
        class_shares=shares.sum(0).float().to(built.example.device),
        cell_shares=shares.float().to(built.example.device),
        ids=tuple(spec.rows.train["id"].to_list()),
        text_tower=built.text_tower,
        class_words=tuple(class_words(dataset.classes, dataset.wording).values()),
    )
    torch.manual_seed(draw("objective", settings.seed))
    objective = method.objective(spec.options[method.objective.name], context).to(built.example.device)
    if method.schedule is None:
        return StepRules(objective, Schedule(None, context))
    return StepRules(objective, method.schedule(spec.options[method.schedule.name], context))


def _cell_shares(spec: RunSpec) -> np.ndarray:
    rows = spec.rows.train
    classes = spec.release.classes(spec.config)
    counts = np.zeros((len(spec.rows.sources), len(classes)))
    np.add.at(counts, (rows["domain"].rank("dense").to_numpy() - 1, class_indices(rows["label"], classes)), 1)
    return cell_shares(counts, spec.settings)


def fit(
    specs: list[RunSpec], built: Assembly, evaluator: Evaluator, rules: StepRules, checkpoints: Path, meter: Meter
) -> list[Candidate]:
    spec = evaluator.spec
    objective = rules.objective
    if not (spec.method.trains and objective.uses_gradients):
        return [_fit_without_steps(member, evaluator, objective) for member in specs]
    start = copy_weights(evaluator.model) if objective.retrains(objective.options) else None
    candidates = _take_steps(specs, evaluator, rules, checkpoints, meter)
    for candidate in candidates:
        if start:
            evaluator.model.load_state_dict(start)
            _retrain(candidate, built, checkpoints / f"{RETRAINING}{candidate.spec.file_stem()}", meter)
        with evaluator.using(candidate.weights):
            _refit(candidate, evaluator, objective)
            candidate.caveats = list(found_caveats(evaluator, objective))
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


def _retrain(candidate: Candidate, built: Assembly, checkpoints: Path, meter: Meter) -> None:
    """The history and the selection's score stay those of the first training, which had rows held out."""
    spec = candidate.spec.on_all_source_rows(candidate.best["step"])
    logger.info("Training again on all %d source rows, for %d steps.", len(spec.rows.train), spec.settings.steps)
    evaluator = Evaluator(built.classifier, built.inputs, spec)
    (retrained,) = _take_steps([spec], evaluator, make_step_rules(spec, built), checkpoints, meter)
    candidate.weights = retrained.weights
    candidate.fitted = {"retrained_rows": len(spec.rows.train)}


def _take_steps(
    specs: list[RunSpec], evaluator: Evaluator, rules: StepRules, checkpoints: Path, meter: Meter
) -> list[Candidate]:
    methods = {spec.method.plain.name: spec for spec in specs}  # a method's rules and adaptations share its average
    averagers = {name: _make_averager(spec, evaluator.model, len(methods) == 1) for name, spec in methods.items()}
    candidates = [Candidate(spec, averagers[spec.method.plain.name]) for spec in specs]
    settings = evaluator.spec.settings
    rows = evaluator.spec.rows.train
    labels = class_indices(rows["label"], evaluator.classes)
    domains = rows["domain"].rank("dense").to_numpy()
    has_two_views = any(spec.method.needs(Need.TWO_VIEWS) for spec in specs)
    batches = StepBatches(evaluator.inputs, rows["sha256"].to_list(), labels, domains, settings, has_two_views)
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
        callbacks=[*filter(None, [*averagers.values(), snapshots]), meter, EvaluateAndSave(candidates, model)],
        workers=evaluator.inputs.workers,
        around_route_check=meter.compiling,
    )
    name_logs(trainer, specs, checkpoints)
    checkpoint = resume(checkpoints, candidates, snapshots)
    if checkpoint:
        logger.info("Resuming from %s.", checkpoint)
        meter.resume(Path(checkpoint))
    trainer.train(resume_from_checkpoint=checkpoint)
    for candidate in candidates:
        finish(candidate, evaluator, batches)
    return candidates


def _make_averager(spec: RunSpec, model: Classifier, is_alone: bool) -> Averager | None:
    kind = spec.method.averager
    if kind is None:
        return None
    averager = kind(model, **dict(spec.options[kind.name]))
    averager.stops_training = is_alone
    averager.evaluation_steps = spec.settings.evaluation_steps().union(kind.extra_evaluations)
    return averager


def _tracked_test(candidates: list[Candidate], evaluator: Evaluator, step: int) -> dict[str, float]:
    """The test metrics of the live weights, for a logger. A history may already have them."""
    settings = evaluator.spec.settings
    if not (settings.track_test and settings.report_to):
        return {}
    for entry in (entry for own in candidates if own.averager is None for entry in own.history[-1:]):
        if entry["step"] == step:
            return {key: value for key, value in entry.items() if key.startswith("test_")}
    return evaluator.test(evaluator.spec.rows.test)


def _assess(candidates: list[Candidate], evaluator: Evaluator, step: int) -> dict[str, float]:
    """The metrics of the live weights or, where nothing needs those, of the first average."""
    live = evaluator.validation() if any(candidate.needs_live_validation for candidate in candidates) else None
    if step in evaluator.spec.settings.evaluation_steps():  # an average may ask for more, which select nothing
        validations: dict[Averager | None, dict[str, float]] = {None: live or {}}
        for candidate in candidates:
            candidate.consider(evaluator, step, validations)
    if live:
        return live | _tracked_test(candidates, evaluator, step)
    latest = candidates[0].history[-1] if candidates[0].history else {}
    return {key: value for key, value in latest.items() if key != "step"}
