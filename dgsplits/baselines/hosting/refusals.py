"""Settings that would have no effect on a hosted algorithm, or that it cannot run under."""

import re
from collections.abc import Iterator

from dgsplits.baselines import processes
from dgsplits.baselines.config.facts import DatasetFacts
from dgsplits.baselines.config.settings import Settings
from dgsplits.baselines.hosting.objective import Hosted

_OWN_OPTIMIZERS = "builds its own optimizers"
_OWN_HEAD = "builds its own head"
_WITHOUT_EFFECT = {
    "optimizer": _OWN_OPTIMIZERS,
    "lr_schedule": _OWN_OPTIMIZERS,
    "beta1": _OWN_OPTIMIZERS,
    "beta2": _OWN_OPTIMIZERS,
    "head": _OWN_HEAD,
    "bottleneck": _OWN_HEAD,
    "sampling": "takes one batch from each domain",
    "domains_per_step": "knows each domain by its place in the batch",
}


def hosting_faults(hosted: type[Hosted], facts: DatasetFacts, settings: Settings) -> Iterator[str]:
    for key, reason in _WITHOUT_EFFECT.items():
        if (value := getattr(settings, key)) != Settings.model_fields[key].default:
            yield f"{hosted.name} {reason}, so {key}={value} does not apply."
    if settings.frozen and not settings.adapter:
        yield f"{hosted.name} needs a featurizer that trains, and --frozen without an adapter has none."
    if processes.world_size() > 1:
        yield f"{hosted.name} steps its own optimizers, so processes cannot share its gradients. Leave out torchrun."
    yield from _unread_settings(hosted, facts, settings)


def _unread_settings(hosted: type[Hosted], facts: DatasetFacts, settings: Settings) -> Iterator[str]:
    """Only where the class itself builds its optimizers is it sure that no helper reads the key."""
    hparams = hosted.hparams
    if not re.search(r"optim\.[A-Z]", hparams.source):
        return
    for key in ("lr", "weight_decay"):
        if f"'{key}'" in hparams.source or f"hparams.{key}" in hparams.source:
            continue
        of_registry = hparams.settings(facts, settings.draw, settings.seed)
        if key in of_registry and getattr(settings, key) != of_registry[key]:
            own = hparams.keys_like(key)
            yield f"{hosted.name} never reads {key}." + (f" Set {' and '.join(own)} in its place." if own else "")
