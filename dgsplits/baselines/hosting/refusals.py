"""Settings that would have no effect on a hosted algorithm, or that it cannot run under."""

import re
from collections.abc import Iterator, Mapping

from dgsplits.baselines import processes
from dgsplits.baselines.config.settings import Settings
from dgsplits.baselines.hosting.doubts import doubts_of
from dgsplits.baselines.hosting.featurizer import REPLACED
from dgsplits.baselines.hosting.hparams import any_run, setting_of
from dgsplits.baselines.hosting.network import HostedClassifier
from dgsplits.baselines.hosting.objective import Hosted
from dgsplits.baselines.hosting.pixels import other_statistics
from dgsplits.baselines.hosting.watching import LISTED
from dgsplits.baselines.hosting.whole import needed_acts, possible_acts
from dgsplits.baselines.methods.base import Options
from dgsplits.errors import DgsplitsError
from dgsplits.metrics.caveats import Caveat, Kind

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
_PARSES_TEXT = re.compile(r"\b(loads|literal_eval|yaml\.\w*load)\(")


def hosting_faults(hosted: type[Hosted], settings: Settings, options: Options) -> Iterator[str]:
    for key, reason in (_WITHOUT_EFFECT | (_ONLY_WITH_OURS if settings.has_own_network else {})).items():
        if (value := getattr(settings, key)) != Settings.model_fields[key].default:
            own = " or ".join(hosted.hparams.keys_like(key))
            remedy = f" It reads {own}, so set that." if own else ""
            yield f"{hosted.name} {reason}, so {key}={value} does not apply.{remedy}"
    if settings.frozen and not settings.adapter:
        yield f"{hosted.name} needs a featurizer that trains, and --frozen without an adapter has none."
    if processes.world_size() > 1:
        yield f"{hosted.name} steps its own optimizers, so processes cannot share its gradients. Leave out torchrun."
    if acts := needed_acts(hosted.hparams, hosted.hparams.of_any_run(settings, options)):
        yield (
            f"{hosted.name} would be hosted only in part: its trainer also has {' and '.join(acts)}. "
            "Move what trains into the class and its `update`, and take that out of the trainer."
        )
    for doubt in doubts_of(hosted.hparams, settings, options):
        if doubt.is_needed:
            yield (
                f"{hosted.name} reads `{doubt.key}`, which its fork may set at {doubt.place} in a way that we cannot "
                f"follow. Give --set {setting_of(doubt.key)}=VALUE."
            )


def hosting_caveats(hosted: type[Hosted], settings: Settings, options: Options, is_averaged: bool) -> Iterator[Caveat]:
    values = hosted.hparams.of_any_run(settings, options)
    left_out = list(possible_acts(hosted.hparams, values))
    left_out += [
        f"a value for `{doubt.key}` at {doubt.place}" for doubt in doubts_of(hosted.hparams, settings, options)
    ]
    if values.get("swad") and not is_averaged:
        left_out.append("averaging, which +swad adds")
    if left_out:
        yield Caveat(Kind.HOSTED_IN_PART, names=tuple(left_out))
    if settings.has_own_network and (places := tuple(other_statistics(hosted.hparams, values))):
        yield Caveat(Kind.OTHER_PIXELS, names=places)


def refuse_unread(hosted: type[Hosted], model: HostedClassifier, changed: Mapping[str, str], is_over: bool) -> None:
    """`changed` are the user's settings, by their keys. Until training `is_over`, a key may still be read."""
    unread = [key for key in changed if key not in model.reads]
    if LISTED in model.reads and _PARSES_TEXT.search(hosted.hparams.class_source):  # such a copy cannot be watched
        named = set(re.findall(r"(?<=['.])\w+", hosted.hparams.code.text)) - model.hparams.overwritten_keys
        unread = [key for key in unread if key not in named]
    if unread and not is_over:
        built = {base.__name__ for module in model.modules() for base in type(module).__mro__}
        built |= set(REPLACED if model.supply else ())
        unread = [key for key in unread if not hosted.hparams.code.may_yet_read(key, built, LISTED in model.reads)]
    if unread:  # one that we asked for cannot be refused too
        doubts = doubts_of(hosted.hparams, any_run(), hosted.hparams.options_type())
        unread = [key for key in unread if not any(doubt.is_needed and doubt.key == key for doubt in doubts)]
    if not unread:
        return
    faults = [f"{hosted.name} never reads {changed[key]}, so that setting has no effect." for key in unread]
    if overwritten := sorted(model.hparams.overwritten_keys.intersection(unread)):
        faults.append(f"It first overwrites {' and '.join(overwritten)} with a value of its own.")
    if alike := [like for key in unread for like in hosted.hparams.keys_like(key) if like != changed[key]]:
        faults.append(f"Set {' and '.join(alike)} in its place.")
    if model.supply:
        faults.append("If its own network reads it, leave out --backbone and --frozen.")
    raise DgsplitsError(" ".join(faults))
