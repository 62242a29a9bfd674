"""The backbone of someone's results: where it is on this machine, and how long a CPU needs to fine-tune it."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from time import perf_counter

import torch

from dgsplits._utils.local_paths import is_path
from dgsplits.baselines.config.settings import Settings
from dgsplits.baselines.config.spec import RunSpec
from dgsplits.baselines.modeling.assembly import changed_inputs
from dgsplits.encoders.load import load_model
from dgsplits.encoders.model import Model
from dgsplits.errors import DgsplitsError
from dgsplits.release.read import Release
from dgsplits.runs.packs.portable import portable_backbone
from dgsplits.runs.record import ModelRecord, RunRecord

_FOLDER_IN_A_PACK = re.compile(r"[^/:]+-[0-9a-f]{8}")
_TIMED_IMAGES = 4
_FORWARD_SHARE = 1 / 3  # of a pass there and back


def backbone_here(model: ModelRecord, release: Release) -> str:
    scorer = release.manifest.model
    if scorer and scorer.weights_digest == model.weights_digest:
        return scorer.name
    if _FOLDER_IN_A_PACK.fullmatch(model.name) or (is_path(model.name) and not Path(model.name).is_dir()):
        raise DgsplitsError(
            f"The results' backbone, {portable_backbone(model)}, was a folder on their maker's machine. "
            "Name your copy of it, with --set backbone=FOLDER."
        )
    return model.name


def checked_backbone(spec: RunSpec, recorded: ModelRecord | None) -> Model | None:
    """Refuses other weights than the recorded ones. None for a run on stored embeddings or its own network."""
    settings = spec.settings
    if settings.has_own_network:
        return None
    scorer = spec.release.manifest.model
    if scorer and scorer.name != settings.backbone:
        scorer = None
    model = None
    if not spec.stored_embeddings():
        model = load_model(
            settings.backbone,
            option="backbone",
            revision=scorer.revision if scorer else None,
            pretrained=settings.init == "pretrained",
            image_size=settings.image_size,
        )
    found = model or scorer
    if found and recorded and recorded.weights_digest and found.weights_digest != recorded.weights_digest:
        revision = f" at revision {recorded.revision}" if recorded.revision else ""
        raise DgsplitsError(
            f"{settings.backbone} does not have the weights that the results started from, which are those of "
            f"{portable_backbone(recorded)}{revision}. Name a copy of those, with --set backbone=FOLDER."
        )
    return model


def refuse_other_inputs(model: Model, runs: Sequence[RunRecord]) -> None:
    if changed := dict.fromkeys(change for run in runs for change in changed_inputs(run, model)):
        raise DgsplitsError(
            f"The results ran {portable_backbone(runs[0].model)} with another {' and '.join(changed)} than it gets "
            "here, so a new run would not be like them. Train their methods again, with `dgsplits baselines sweep`."
        )


def cpu_seconds(model: Model, runs: Iterable[RunSpec]) -> float:
    """From one timed pass of the backbone. A method's own work and the decoding come on top."""
    tuned = [spec for spec in runs if not spec.settings.frozen]
    return _seconds_an_image(model, tuned[0].settings) * sum(map(_passes, tuned)) if tuned else 0.0


def _passes(spec: RunSpec) -> float:
    settings = spec.settings
    trained = settings.steps * settings.batch_size * settings.domains_in_batch(len(spec.rows.sources))
    evaluated = len(settings.evaluation_steps()) * len(spec.rows.validation) + len(spec.rows.test)
    return trained + _FORWARD_SHARE * evaluated


def _seconds_an_image(model: Model, settings: Settings) -> float:
    size = settings.image_size or model.image_size
    images = torch.zeros(_TIMED_IMAGES, 3, size, size)
    tower = model.tower.requires_grad_()
    for _ in range(2):  # the first pass only warms up
        start = perf_counter()
        with torch.autocast("cpu", torch.bfloat16, enabled=settings.precision == "bf16"):
            features = tower(images)
        features.sum().backward()
    return (perf_counter() - start) / _TIMED_IMAGES
