"""Settings that would have no effect on a hosted algorithm, or that it cannot run under."""

from collections.abc import Iterator, Mapping

from dgsplits.baselines import processes
from dgsplits.baselines.config.settings import Settings
from dgsplits.baselines.hosting.featurizer import REPLACED
from dgsplits.baselines.hosting.network import HostedClassifier
from dgsplits.baselines.hosting.objective import Hosted
from dgsplits.baselines.hosting.whole import lent_optimizers, unmade_calls
from dgsplits.baselines.methods.base import Options
from dgsplits.errors import DgsplitsError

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
_ONLY_WITH_OURS = dict.fromkeys(("init", "precision"), "builds its own network unless you give --backbone")


def hosting_faults(hosted: type[Hosted], settings: Settings, options: Options) -> Iterator[str]:
    for key, reason in (_WITHOUT_EFFECT | (_ONLY_WITH_OURS if settings.has_own_network else {})).items():
        if (value := getattr(settings, key)) != Settings.model_fields[key].default:
            yield f"{hosted.name} {reason}, so {key}={value} does not apply."
    if settings.frozen and not settings.adapter:
        yield f"{hosted.name} needs a featurizer that trains, and --frozen without an adapter has none."
    if processes.world_size() > 1:
        yield f"{hosted.name} steps its own optimizers, so processes cannot share its gradients. Leave out torchrun."
    if calls := unmade_calls(hosted.hparams, hosted.hparams.of_settings(settings, options)):
        yield (
            f"{hosted.name} would be hosted only in part: its trainer also calls {_listed(calls)}. Move what trains "
            "into its `update`, and take that call out, or remove that script if you train with another."
        )


def hosting_cautions(hosted: type[Hosted], settings: Settings, options: Options, is_averaged: bool) -> Iterator[str]:
    hparams = hosted.hparams.of_settings(settings, options)
    if calls := unmade_calls(hosted.hparams, hparams, under_any_flags=True):
        yield f"Under flags that are off by default, the trainer of {hosted.name} calls {_listed(calls)}. We do not."
    for place in lent_optimizers(hosted.hparams, hparams):
        yield f"The trainer of {hosted.name} hands on its optimizer at {place}. If that schedules the rate, we do not."
    if hparams.get("swad") and not is_averaged:
        yield f"Its own trainer would average {hosted.name} with SWAD. For that, ask for {hosted.name}+swad."


def refuse_unread(hosted: type[Hosted], model: HostedClassifier, changed: Mapping[str, str], is_over: bool) -> None:
    """`changed` are the user's settings, by their keys. Until training `is_over`, a key may still be read."""
    unread = [key for key in changed if key not in model.reads]
    if unread and not is_over:
        built = {base.__name__ for module in model.modules() for base in type(module).__mro__}
        built |= set(REPLACED if model.supply else ())
        unread = [key for key in unread if not hosted.hparams.code.may_yet_read(key, built)]
    if not unread:
        return
    faults = [f"{hosted.name} never reads {changed[key]}, so that setting has no effect." for key in unread]
    if alike := [like for key in unread for like in hosted.hparams.keys_like(key) if like != changed[key]]:
        faults.append(f"Set {' and '.join(alike)} in its place.")
    if model.supply:
        faults.append("If its own network reads it, leave out --backbone and --frozen.")
    raise DgsplitsError(" ".join(faults))


def _listed(calls: Mapping[str, str]) -> str:
    return " and ".join(f"`{call}` at {place}" for call, place in calls.items())
