"""Build a run's network and inputs from its settings."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from dgsplits._utils.files import PathLike, json_digest
from dgsplits._utils.seeding import draw
from dgsplits.baselines.config.settings import Settings
from dgsplits.baselines.config.spec import RunSpec
from dgsplits.baselines.modeling.adapter import Adapter
from dgsplits.baselines.modeling.classifier import Classifier
from dgsplits.baselines.modeling.inputs import FeatureInputs, Inputs, PixelInputs
from dgsplits.encoders.embed import Embedder
from dgsplits.encoders.engine import Engine
from dgsplits.encoders.load import load_model
from dgsplits.encoders.model import IMAGENET_MEAN, IMAGENET_STD, Model, Tower
from dgsplits.encoders.prompts import class_embeddings
from dgsplits.errors import DgsplitsError, first_line
from dgsplits.release.pixels import ReleasePixels

# What the frozen runs of one sweep can share: the model, its embeddings and its text embeddings.
Memo = dict[Any, Any]


@dataclass(frozen=True)
class Assembly:
    classifier: Classifier
    inputs: Inputs
    example: Tensor
    class_embeddings: Tensor | None
    logit_scale: float | None
    description: dict[str, Any]  # for result.json; enough to build the same network again


def assemble(spec: RunSpec, images: PathLike | None, device: torch.device, memo: Memo) -> Assembly:
    settings, dataset = spec.settings, spec.release.dataset(spec.config)
    memo = memo if settings.frozen else {}  # a backbone that trains is never shared
    torch.manual_seed(draw("backbone", settings.seed))
    if (key := ("model", settings.backbone)) not in memo:
        memo.clear()
        memo[key] = _load_backbone(spec)
    model: Model = memo[key]
    texts = None
    if settings.head == "text":
        if model.text is None:
            needing = spec.method.needs("text") or "head=text"
            raise DgsplitsError(
                f"{needing} needs a text tower, and --backbone {model.name} has none. Use CLIP or SigLIP."
            )
        if (key := ("text", json_digest([dataset.classes, settings.prompt, dataset.wording]))) not in memo:
            memo[key] = class_embeddings(model, dataset.classes, settings.prompt or [], dataset.wording)
        texts = torch.tensor(memo[key], device=device)
    pixels = ReleasePixels(spec.release, spec.config, images)
    size = settings.image_size or model.image_size
    mean, std = (model.mean, model.std) if settings.normalization == "checkpoint" else (IMAGENET_MEAN, IMAGENET_STD)
    inputs: Inputs
    if settings.frozen:
        if (key := ("features", dataset.rows_digest)) not in memo:
            digests = spec.release.table(spec.config)["sha256"].to_list()
            memo[key] = FeatureInputs(digests, Embedder(Engine(model)).all(digests, pixels))
        inputs = memo[key]
        width = memo[key].embeddings.shape[1]
        example = torch.zeros(1, width)
    else:
        example = torch.zeros(1, 3, size, size)
        width = _feature_width(model, example)
        inputs = PixelInputs(pixels.open(), size, mean, std, settings.augment)
    torch.manual_seed(draw("head", settings.seed))
    classifier = build_classifier(model, settings, width, len(dataset.classes))
    if texts is not None and model.text:
        classifier.head.load_state_dict({"weight": model.text.logit_scale * texts, "bias": torch.zeros(len(texts))})
    classifier.head.requires_grad_(not spec.method.needs("fixed head"))
    description = model.describe() | {"feature_width": width, "image_size": size, "mean": list(mean), "std": list(std)}
    description |= {"preprocessing": model.preprocessing} if settings.frozen else {}
    scale = model.text.logit_scale if model.text else None
    return Assembly(classifier.to(device), inputs, example.to(device), texts, scale, description)


def build_classifier(model: Model, settings: Settings, width: int, classes: int) -> Classifier:
    # Frozen embeddings get entries of about 1 whatever the model, so that one learning rate suits them all.
    feature_norm = 1.0 if settings.head == "text" else math.sqrt(width) if settings.frozen else None
    if settings.frozen:
        backbone = Adapter(width, settings.adapter) if settings.adapter else Tower(nn.Identity())
    else:
        backbone = model.tower.to(memory_format=torch.channels_last)
    return Classifier(
        backbone,
        width,
        classes,
        bottleneck=settings.bottleneck,
        dropout=settings.dropout,
        feature_norm=feature_norm,
        frozen_batch_norm=settings.init == "pretrained",
        bf16=settings.precision == "bf16",
    )


def _load_backbone(spec: RunSpec) -> Model:
    settings, scorer = spec.settings, spec.release.manifest.model
    scorer = scorer if scorer and scorer.name == settings.backbone and settings.init == "pretrained" else None
    model = load_model(
        settings.backbone,
        option="--backbone",
        revision=scorer.revision if scorer else None,
        pretrained=settings.init == "pretrained",
        image_size=settings.image_size,
    )
    if scorer and scorer.weights_digest != model.weights_digest:
        raise DgsplitsError(f"--backbone {model.name} no longer has the weights that scored {spec.release.name}.")
    return model


def _feature_width(model: Model, example: Tensor) -> int:
    try:
        with torch.no_grad():
            return model.tower(example).shape[1]
    except (RuntimeError, ValueError, AssertionError) as error:
        raise DgsplitsError(
            f"--backbone {model.name} cannot take --image-size {example.shape[-1]}: {first_line(error)}"
        ) from error
