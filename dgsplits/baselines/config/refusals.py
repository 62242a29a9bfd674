"""Settings that cannot work together, refused before any model is loaded."""

from collections.abc import Iterator, Mapping
from typing import Any

from dgsplits.baselines import processes
from dgsplits.baselines.config.protocols import Partition
from dgsplits.baselines.config.settings import Settings
from dgsplits.baselines.methods.averaging.swad import Swad
from dgsplits.baselines.methods.registry import Method, Oracle, ZeroShot
from dgsplits.encoders.prompts import check_prompts
from dgsplits.errors import DgsplitsError


def refuse_impossible(method: Method, settings: Settings, options: Mapping[str, Any], rows: Partition) -> None:
    check_prompts(settings.prompt or [])
    faults = list(_model_faults(method, settings))
    if method.protocol is not ZeroShot:
        faults += [*_training_faults(method, settings, options, rows), *_selection_faults(method, settings, rows)]
    if faults:
        raise DgsplitsError(" ".join(faults))


def _model_faults(method: Method, settings: Settings) -> Iterator[str]:
    if settings.adapter and not settings.frozen:
        yield "An adapter is used only with --frozen."
    if settings.frozen and (part := method.needs("own layers")):
        yield f"{part} trains the backbone's own layers, which --frozen keeps fixed."
    part = method.needs("backbone") or (None if settings.bottleneck else method.needs("features"))
    if part and settings.frozen and not settings.adapter:
        yield f"{part} shapes the features, and --frozen without an adapter keeps them fixed."
    if settings.init == "random" and (settings.frozen or settings.head == "text" or method.needs("pretrained")):
        needing = method.needs("pretrained") or "--frozen or head=text"
        yield f"{needing} needs pretrained weights, and {settings.backbone} starts from --init random."
    if settings.head != "text" and (part := method.needs("text")):
        yield f"{part} needs head=text."
    if settings.head == "text" and settings.bottleneck:
        yield "head=text reads the backbone's own embedding, so it cannot follow a bottleneck."
    if settings.head != "text" and settings.prompt:
        yield "A prompt is used only with head=text."
    if method.needs("trained head") and (part := method.needs("fixed head")):
        yield f"{method.needs('trained head')} trains the head first, and {part} never trains it."
    own_pixels = settings.image_size or settings.augment or settings.normalization != "checkpoint"
    if settings.frozen and (own_pixels or settings.precision != "fp32"):
        yield (
            "--frozen and zero-shot use cached embeddings from the checkpoint's own preprocessing, so --image-size, "
            "augment, normalization and precision do not apply."
        )
    if method.protocol is ZeroShot and not settings.frozen:
        yield "zero-shot trains nothing, so it is always frozen."
    if method.protocol is Oracle and not settings.test_fraction:
        yield "oracle needs a test_fraction."


def _training_faults(method: Method, settings: Settings, options: Mapping[str, Any], rows: Partition) -> Iterator[str]:
    count = processes.world_size()
    if settings.batch_size % count:
        yield f"--batch-size {settings.batch_size} cannot be shared equally by {count} processes."
    for part in method.parts:
        if len(rows.sources) < part.min_domains:
            yield f"{part.name} needs {part.min_domains} source domains, and this run has only {rows.sources}."
        if settings.batch_size < part.min_batch * count:
            yield f"{part.name} needs a --batch-size of at least {part.min_batch} in each process."
        if (wait := part.starts_after(options[part.name])) >= settings.steps:
            yield (
                f"{part.name} would never start: it waits {wait} steps, and the run has {settings.steps}. "
                "Raise --steps."
            )
    evaluations = len({1, settings.steps, *range(settings.eval_every, settings.steps, settings.eval_every)})
    if method.averager is Swad and evaluations < (patience := options["swad"].start_patience):
        yield (
            f"swad would never start: it needs {patience} evaluations, and the run has {evaluations}. "
            "Lower --eval-every."
        )


def _selection_faults(method: Method, settings: Settings, rows: Partition) -> Iterator[str]:
    if rows.validation.is_empty() and (settings.selection == "validation" or method.averager is Swad):
        yield "There are no validation rows. Raise validation_fraction, or use --set selection=last."
    if settings.selection == "oracle" and rows.selection.is_empty():
        yield "The target is too small for selection=oracle."
    if (settings.selection == "leave-one-domain-out") != bool(settings.select_step):
        yield "selection=leave-one-domain-out is for a sweep, which finds its select_step from other runs."
    if (step := settings.select_step) and step not in (settings.steps, *range(0, settings.steps, settings.eval_every)):
        yield f"The run does not evaluate at select_step={step}."
