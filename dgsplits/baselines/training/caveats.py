"""Advice on a run's settings, and its caveats: those that can be foreseen, and those that training shows."""

from collections.abc import Iterator

import torch
from torch import Tensor

from dgsplits.baselines.config.facts import facts_of
from dgsplits.baselines.config.recipes import FROZEN_LR
from dgsplits.baselines.config.spec import RunSpec
from dgsplits.baselines.config.wilds import BENCHMARKS
from dgsplits.baselines.hosting.network import HostedClassifier
from dgsplits.baselines.hosting.refusals import hosting_caveats
from dgsplits.baselines.methods.base import Need, Objective
from dgsplits.baselines.methods.objectives.cad import CondCad
from dgsplits.baselines.methods.objectives.dfr import Dfr
from dgsplits.baselines.methods.objectives.masks import AndMask
from dgsplits.baselines.training.selection import Evaluator
from dgsplits.metrics.caveats import Caveat, Kind
from dgsplits.runs.own_caveats import leak_caveats, not_held_out

_LARGE_BATCH = 1024
_FEW_DOMAINS = 8
_ROWS = 8


def cautions(spec: RunSpec) -> Iterator[str]:
    """These are no reason to doubt the run's number."""
    if not spec.method.trains:
        return
    settings = spec.settings
    domain_count = settings.domains_in_batch(len(spec.rows.sources))
    if domain_count > _FEW_DOMAINS and domain_count * settings.batch_size > _LARGE_BATCH:
        yield (
            f"Each batch holds {domain_count * settings.batch_size:,} images, {settings.batch_size} from each of "
            f"{domain_count:,} domains, which is slow and may not fit in memory. "
            f"To draw a few domains at each step, add --set domains_per_step={_FEW_DOMAINS}."
        )
    if spec.rows.dropped:
        yield (
            f"Left out {spec.rows.dropped:,} training row(s) that copy a test image or share its group. "
            "To train on them, add --set overlap=keep."
        )
    if _has_own_validation(spec) and "validation_fraction" in spec.labels["requested"]:
        yield "The dataset has validation rows of its own, so validation_fraction has no effect."


def foreseen_caveats(spec: RunSpec) -> list[Caveat]:
    return [*_leaks(spec), *_departures(spec), *_handicaps(spec)] if spec.method.trains else []


def _departures(spec: RunSpec) -> Iterator[Caveat]:
    """From the protocol of the benchmark whose splits the run follows."""
    settings = spec.settings
    if settings.protocol != "given":
        return
    if settings.sources or settings.cells:
        yield from not_held_out(spec.rows.sources, set(spec.rows.test["domain"]))
    benchmark = BENCHMARKS.get(spec.release.dataset(spec.config).known or "")
    if benchmark and (keys := benchmark.departures(spec.method, spec.flat_settings())):
        yield Caveat(Kind.UNLIKE_WILDS, names=keys)


def _leaks(spec: RunSpec) -> Iterator[Caveat]:
    yield from leak_caveats(spec.rows)
    method = spec.method
    retrains = method.objective.retrains(spec.options[method.objective.name])
    learns_from_validation = retrains or method.needs(Need.VALIDATION)
    if learns_from_validation and _has_own_validation(spec) and not method.needs(Need.FIXED_HEAD):
        yield Caveat(Kind.FITTED_ON_VALIDATION)


def _handicaps(spec: RunSpec) -> Iterator[Caveat]:
    rows = spec.rows
    method = spec.method
    if rows.untrained_classes:
        yield Caveat(Kind.UNTRAINED_CLASSES, names=tuple(rows.untrained_classes))
    unvalidated = sorted(set(rows.sources) - set(rows.validation["domain"]))
    if unvalidated and not rows.validation.is_empty() and not _has_own_validation(spec):
        yield Caveat(Kind.UNVALIDATED_DOMAINS, names=tuple(unvalidated))
    if method.objective is CondCad and rows.train.select("label", "domain").unique()["label"].is_unique().all():
        yield Caveat(Kind.NO_SHARED_CLASS)
    if method.objective is Dfr and (unfitted := sorted(set(rows.train["label"]) - set(rows.validation["label"]))):
        yield Caveat(Kind.UNFITTED_CLASSES, names=tuple(unfitted))
    if hosted := method.hosted:
        yield from hosting_caveats(hosted, spec.settings, spec.options[hosted.name], bool(method.averager))
    if _keeps_fine_tuning_rates(spec):
        yield Caveat(Kind.FINE_TUNING_RATE)
    shapes_features = method.needs(Need.FEATURES) or method.needs(Need.BACKBONE)
    if shapes_features and spec.settings.adapter and spec.settings.optimizer == "sgd":
        yield Caveat(Kind.IDLE_ADAPTER, names=(shapes_features,))


def _keeps_fine_tuning_rates(spec: RunSpec) -> bool:
    settings = spec.settings
    if not (spec.method.hosted and settings.frozen):
        return False
    hparams = spec.method.hosted.hparams
    of_registry = hparams.settings(facts_of(spec.release, spec.config), settings.draw, settings.seed)
    own = spec.flat_settings()
    is_unchanged = all(own.get(key) == of_registry.get(key) for key in hparams.keys_like("lr"))
    return is_unchanged and settings.lr < FROZEN_LR


def _has_own_validation(spec: RunSpec) -> bool:
    return spec.settings.protocol == "given" and "validation" in spec.rows.validation["source_split"]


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
