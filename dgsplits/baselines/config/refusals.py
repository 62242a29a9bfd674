"""Settings that cannot work together, refused before any model is loaded."""

from collections.abc import Iterator, Mapping
from typing import Any

from dgsplits.baselines import processes
from dgsplits.baselines.config.facts import DatasetFacts
from dgsplits.baselines.config.settings import Settings
from dgsplits.baselines.hosting.refusals import hosting_faults
from dgsplits.baselines.methods.base import Need
from dgsplits.baselines.methods.registry import Method, Oracle, ZeroShot
from dgsplits.encoders.prompts import check_prompts
from dgsplits.errors import DgsplitsError
from dgsplits.splits.roles import Partition


def refuse_impossible(
    facts: DatasetFacts, method: Method, settings: Settings, options: Mapping[str, Any], rows: Partition | None
) -> None:
    """Without `rows`, as for a release that is not built yet, only the settings are judged."""
    check_prompts(settings.prompt or [])
    faults = list(_model_faults(method, settings))
    if method.hosted:
        faults += hosting_faults(method.hosted, settings, options[method.hosted.name])
    if method.trains:
        faults += [*_training_faults(method, settings, options), *_selection_faults(settings)]
    if method.trains and rows:
        of_rows = list(_row_faults(method, settings, rows))
        if of_rows and rows.dropped:
            of_rows.append(f"{rows.dropped:,} rows that overlap the test rows were left out, which overlap=keep keeps.")
        faults += of_rows
    if faults:
        raise DgsplitsError(" ".join(faults))


def _model_faults(method: Method, settings: Settings) -> Iterator[str]:
    if settings.has_own_network and (settings.frozen or not method.hosted):
        yield f"--backbone {settings.backbone} is only for a hosted algorithm, without --frozen."
    if settings.adapter and not settings.frozen:
        yield "An adapter is used only with --frozen."
    if settings.frozen and (part := method.needs(Need.OWN_LAYERS)):
        yield f"{part} trains the backbone's own layers, which --frozen keeps fixed."
    part = method.needs(Need.BACKBONE) or (None if settings.bottleneck else method.needs(Need.FEATURES))
    on_embeddings = method.needs(Need.EMBEDDINGS)
    if on_embeddings and (settings.adapter or not settings.frozen):
        yield f"{on_embeddings} works on a frozen backbone's own embeddings, so it needs --frozen and adapter=none."
    if part and on_embeddings:
        yield f"{part} needs a backbone or an adapter of its own, so it cannot be joined with {on_embeddings}."
    elif part and settings.frozen and not settings.adapter:
        yield f"{part} shapes the features, and --frozen without an adapter keeps them fixed."
    if settings.init == "random" and (settings.frozen or settings.head == "text" or method.needs(Need.PRETRAINED)):
        needing = method.needs(Need.PRETRAINED) or "--frozen or head=text"
        yield f"{needing} needs pretrained weights, and {settings.backbone} starts from --init random."
    if settings.head != "text" and (part := method.needs(Need.TEXT)):
        yield f"{part} needs head=text."
    if settings.head == "text" and settings.bottleneck:
        yield "head=text reads the backbone's own embedding, so it cannot follow a bottleneck."
    if settings.head != "text" and settings.prompt:
        yield "A prompt is used only with head=text."
    if method.needs(Need.TRAINED_HEAD) and (part := method.needs(Need.FIXED_HEAD)):
        yield f"{method.needs(Need.TRAINED_HEAD)} trains the head, and {part} never trains it."
    resizes = settings.image_size or settings.center_crop or settings.resize_scale != 1
    usual_strength = Settings.model_fields["jitter_strength"].default
    own_jitter = not settings.color_jitter or settings.jitter_strength != usual_strength
    own_pixels = resizes or settings.augment or own_jitter or settings.normalization != "checkpoint"
    if settings.frozen and (own_pixels or settings.precision != "fp32"):
        yield (
            "--frozen and zero-shot use cached embeddings from the checkpoint's own preprocessing, so --image-size, "
            "augment, color_jitter, jitter_strength, center_crop, resize_scale, normalization and precision "
            "do not apply."
        )
    if settings.frozen and settings.init == "pretrained" and not settings.freezes_batch_norm:
        yield "--frozen never runs the backbone in training, so batch_norm=live does not apply."
    if settings.init == "random" and settings.freezes_batch_norm:
        yield "A backbone from --init random has no statistics to keep, so it needs batch_norm=live."
    if not settings.augment and (part := method.needs(Need.TWO_VIEWS)):
        yield f"{part} needs two augmented views of each image, which neither --frozen nor augment=false gives."
    if method.protocol is ZeroShot and not settings.frozen:
        yield "zero-shot trains nothing, so it is always frozen."
    if method.protocol is Oracle and not settings.test_fraction:
        yield "oracle needs a test_fraction."


def _training_faults(method: Method, settings: Settings, options: Mapping[str, Any]) -> Iterator[str]:
    count = processes.world_size()
    if settings.batch_size % count:
        yield f"batch_size={settings.batch_size} cannot be shared equally by {count} processes."
    yield from _sampling_faults(method, settings)
    for part in method.parts:
        if (settings.domains_per_step or part.min_domains) < part.min_domains:
            yield f"{part.name} needs a domains_per_step of at least {part.min_domains}."
        if settings.batch_size < part.min_batch * count:
            yield f"{part.name} needs --set batch_size of at least {part.min_batch} in each process."
        wait = part.starts_after(options[part.name])
        if wait >= settings.steps and part is not method.hosted:  # DomainBed draws such waits, and runs them
            yield (
                f"{part.name} would never start: it waits {wait} steps, and the run has {settings.steps}. "
                "Raise --set steps."
            )
    if method.objective.retrains(options[method.objective.name]):
        yield from _retraining_faults(method, settings)
    if averager := method.averager:
        evaluations = len(settings.evaluation_steps().union(averager.extra_evaluations))
        needed = averager.evaluations_needed(options[averager.name])
        if evaluations < needed:
            yield (
                f"{averager.name} would never start: it needs {needed} evaluations, and the run has {evaluations}. "
                + ("Raise --set steps." if settings.steps < needed else "Lower --set eval_every.")
            )


def _sampling_faults(method: Method, settings: Settings) -> Iterator[str]:
    if settings.sampling == "domains":
        return
    for part in (part for part in method.parts if part.needs_equal_domains()):
        yield f"{part.name} needs equally many rows of each domain in a batch, which only sampling=domains gives."
    if settings.domains_per_step:
        yield f"sampling={settings.sampling} draws from all the domains at once, so domains_per_step does not apply."
    if settings.sampling == "cells" and settings.class_balanced:
        yield "sampling=cells already draws each class of a domain equally often, so class_balanced does not apply."


def _retraining_faults(method: Method, settings: Settings) -> Iterator[str]:
    conflicts = {
        "protocol=given keeps the dataset's validation rows out of training": settings.protocol == "given",
        "max_train_rows would be exceeded": settings.max_train_rows,
        "its average needs them held out": method.averager and method.averager.reads_validation,
    }
    name = method.objective.name
    for conflict, holds in conflicts.items():
        if holds:
            yield f"{name} trains again with the validation rows, and {conflict}. Add --set {name}.retrain=false."


def _row_faults(method: Method, settings: Settings, rows: Partition) -> Iterator[str]:
    for part in method.parts:
        if len(rows.sources) < part.min_domains:
            yield f"{part.name} needs {part.min_domains} source domains, and this run has only {rows.sources}."
    is_observed = method.averager is not None and method.averager.reads_validation
    if rows.validation.is_empty() and (needing := method.needs(Need.VALIDATION)):
        yield f"{needing} needs validation rows, and there are none. Raise validation_fraction, or give more groups."
    elif rows.validation.is_empty() and (settings.selection == "validation" or is_observed):
        yield "There are no validation rows. Raise validation_fraction, give more groups, or use --set selection=last."
    if settings.selection == "oracle" and rows.selection.is_empty():
        yield "The target is too small for selection=oracle."


def _selection_faults(settings: Settings) -> Iterator[str]:
    if (settings.selection == "leave-one-domain-out") != bool(settings.select_step):
        yield "selection=leave-one-domain-out is for a sweep, which finds its select_step from other runs."
    if settings.select_step and settings.select_step not in settings.evaluation_steps():
        yield f"The run does not evaluate at select_step={settings.select_step}."
