"""Gather what a run starts from: its network, its inputs and its class embeddings."""

from collections.abc import Callable
from contextlib import redirect_stderr, suppress
from copy import deepcopy
from dataclasses import dataclass
from io import StringIO
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from dgsplits._utils.files import PathLike, json_digest
from dgsplits._utils.seeding import draw
from dgsplits.baselines.config.facts import facts_of
from dgsplits.baselines.config.spec import RunSpec
from dgsplits.baselines.hosting.downloads import DownloadStopped, without_downloads
from dgsplits.baselines.hosting.network import HostedClassifier
from dgsplits.baselines.hosting.refusals import refuse_unread
from dgsplits.baselines.hosting.task import Task
from dgsplits.baselines.methods.adaptation.base import checked_logits, refuse_probabilities
from dgsplits.baselines.methods.base import Need, is_mnist
from dgsplits.baselines.modeling.classifier import Classifier
from dgsplits.baselines.modeling.folding import Folds
from dgsplits.baselines.modeling.image_sources import image_source
from dgsplits.baselines.modeling.inputs import FeatureInputs, Inputs, PixelInputs
from dgsplits.baselines.modeling.network import apply_method, build_classifier, example_input
from dgsplits.encoders.embed import Embedder
from dgsplits.encoders.engine import Engine
from dgsplits.encoders.load import load_model
from dgsplits.encoders.model import IMAGENET_MEAN, IMAGENET_STD, POOLING, Model, Tower
from dgsplits.encoders.probing import feature_width
from dgsplits.encoders.prompts import class_embeddings
from dgsplits.encoders.text_tower import TextTower
from dgsplits.errors import DgsplitsError
from dgsplits.release.pixels.lookup import ReleasePixels
from dgsplits.runs.record import ModelRecord, RunRecord

T = TypeVar("T")


class Memo:
    """What the frozen runs of one sweep share: a model, and its embeddings of images and of texts."""

    def __init__(self) -> None:
        self._backbone: str | None = None
        self._values: dict[Any, Any] = {}

    def get(self, backbone: str, key: Any, compute: Callable[[], T]) -> T:
        if backbone != self._backbone:  # one backbone's worth at a time bounds the memory
            self._backbone = backbone
            self._values = {}
        if key not in self._values:
            self._values[key] = compute()
        return self._values[key]


@dataclass(frozen=True)
class Assembly:
    classifier: Classifier
    inputs: Inputs
    example: Tensor
    class_embeddings: Tensor | None
    logit_scale: float | None
    record: ModelRecord
    text_tower: TextTower | None = None


def assemble(spec: RunSpec, images: PathLike | None, device: torch.device, memo: Memo) -> Assembly:
    settings = spec.settings
    if not settings.frozen:  # a backbone that trains is never shared
        memo = Memo()
    texts, logit_scale = _texts(spec, memo)
    record, inputs = _inputs(spec, images, device, memo)
    tower = None if settings.frozen or settings.has_own_network else _backbone(spec, memo).tower
    example = example_input(record, settings)
    folds = Folds() if tower is None else Folds.of(tower, example)
    if spec.method.hosted:
        _rehearse(spec, tower, record)
    classifier = _network(spec, tower, record, folds, texts, logit_scale)
    if settings.has_own_network:
        record = record.model_copy(update={"weights_digest": _pretrained_digest(spec, classifier, record)})
    classifier.to(device)
    example = example.to(device)
    texts = None if texts is None else texts.to(device)
    text_tower = _own_text_tower(spec, lambda: _backbone(spec, memo), device)
    return Assembly(classifier, inputs, example, texts, logit_scale, record, text_tower)


def assemble_blank(spec: RunSpec, architecture: Callable[[], Model | None]) -> Assembly | None:
    """With random weights and no rows: enough to meet what `assemble` would refuse. None without an architecture."""
    settings = spec.settings
    embeddings = spec.release.manifest.embeddings
    if settings.has_own_network:
        record = _describe_own(spec)
        tower = None
    elif embeddings and _needs_no_model(spec):
        record = ModelRecord(**_describe_stored(spec), feature_width=embeddings.width)
        tower = None
    elif model := architecture():
        if settings.head == "text":
            _text_tower(spec, model)
        described = _describe(model, settings.image_size)
        record = ModelRecord(**described, feature_width=feature_width(model, described["image_size"]))
        tower = None if settings.frozen else deepcopy(model.tower)
    else:
        return None
    texts = torch.ones(len(spec.release.classes(spec.config)), record.feature_width)
    inputs = FeatureInputs([], np.empty((0, record.feature_width)))
    classifier = _rehearse(spec, tower, record) if spec.method.hosted else _network(spec, tower, record, Folds())
    if classifier is None:
        return None
    example = example_input(record, settings)
    check_adaptation(spec, classifier, example)
    text_tower = _own_text_tower(spec, architecture, torch.device("cpu"))
    return Assembly(classifier, inputs, example, texts, 1.0, record, text_tower)


def check_adaptation(spec: RunSpec, model: Classifier, example: Tensor | None = None) -> None:
    """Meet its refusals before the training, and not after it."""
    if kind := spec.method.adaptation:
        # The training must stay that of the plain method.
        with torch.random.fork_rng([model.device] if model.device.type == "cuda" else []), torch.enable_grad():
            adaptation = kind.on_copy(spec.options[kind.name], model)
            if example is not None and not spec.method.hosted:
                largest_domain = max(spec.rows.test["domain"].unique_counts())
                size = min(spec.options[kind.name].batch_size, largest_domain)
                batch = torch.cat([example[:1]] * size).to(model.device)
                refuse_probabilities(kind, checked_logits(adaptation, batch, len(spec.release.classes(spec.config))))


def task_of(spec: RunSpec) -> Task:
    facts = facts_of(spec.release, spec.config)
    return Task(facts.known or facts.name, spec.release.classes(spec.config), facts.domains, spec.rows.sources)


def check_reads(spec: RunSpec, model: Classifier, is_over: bool = False) -> None:
    """Refuse a setting that a hosted algorithm has not read, if training `is_over` or it never can."""
    hosted = spec.method.hosted
    assert hosted and isinstance(model, HostedClassifier)
    options = spec.options[hosted.name]
    if spec.settings.draw and hosted.starts_after(options) >= spec.settings.steps:  # DomainBed draws such waits
        is_over = False
    changed = hosted.hparams.changed(facts_of(spec.release, spec.config), spec.settings, options)
    refuse_unread(hosted, model, changed, is_over)


def _rehearse(spec: RunSpec, tower: Tower | None, record: ModelRecord) -> Classifier | None:
    """Meet a hosted algorithm's refusals before it fetches any weights. None if it cannot be built without them."""
    assert spec.method.hosted
    with suppress(DownloadStopped), redirect_stderr(StringIO()), without_downloads(spec.method.hosted.checkout):
        return _network(spec, tower, record, Folds())
    return None


def _pretrained_digest(spec: RunSpec, model: Classifier, record: ModelRecord) -> str | None:
    """As a backbone's digest, it is the same for every seed."""
    reseeded = spec.settings.model_copy(update={"seed": spec.settings.seed + 1})
    with redirect_stderr(StringIO()):  # what it prints has been seen once
        other = apply_method(None, spec.method.parts, spec.options, reseeded, record, task_of(spec))
    assert isinstance(model, HostedClassifier) and isinstance(other, HostedClassifier)
    return model.digest_shared_with(other)


def _network(
    spec: RunSpec,
    tower: Tower | None,
    record: ModelRecord,
    folds: Folds,
    texts: Tensor | None = None,
    logit_scale: float | None = None,
) -> Classifier:
    settings = spec.settings
    start = None if settings.has_own_network else _classifier(spec, tower, record, folds, texts, logit_scale)
    classifier = apply_method(start, spec.method.parts, spec.options, settings, record, task_of(spec))
    if spec.method.hosted:
        check_reads(spec, classifier)
    return classifier


def _classifier(
    spec: RunSpec,
    tower: Tower | None,
    record: ModelRecord,
    folds: Folds,
    texts: Tensor | None,
    logit_scale: float | None,
) -> Classifier:
    settings = spec.settings
    torch.manual_seed(draw("head", settings.seed))
    classifier = build_classifier(tower, settings, record.feature_width, len(spec.release.classes(spec.config)))
    classifier.folds = folds
    if texts is not None and logit_scale is not None:
        classifier.head.load_state_dict({"weight": logit_scale * texts, "bias": torch.zeros(len(texts))})
    classifier.head.requires_grad_(not spec.method.needs(Need.FIXED_HEAD))
    return classifier


def _needs_no_model(spec: RunSpec) -> bool:
    has_own_texts = spec.settings.head == "text" and spec.settings.prompt != spec.release.manifest.prompt
    return bool(spec.stored_embeddings()) and not (has_own_texts or spec.method.needs(Need.TEXT_TOWER))


def _text_tower(spec: RunSpec, model: Model) -> TextTower:
    if model.text is None:
        needing = spec.method.needs(Need.TEXT) or spec.method.needs(Need.TEXT_TOWER) or "head=text"
        raise DgsplitsError(f"{needing} needs a text tower, and --backbone {model.name} has none. Use CLIP or SigLIP.")
    return model.text


def _own_text_tower(spec: RunSpec, load: Callable[[], Model | None], device: torch.device) -> TextTower | None:
    """A copy without the image half, since the runs of a sweep share the model."""
    model = load() if spec.method.needs(Need.TEXT_TOWER) else None
    if model is None:
        return None
    text_tower = deepcopy(_text_tower(spec, model), {id(model.tower.network): None})
    text_tower.network.requires_grad_(False).to(device)
    return text_tower


def _texts(spec: RunSpec, memo: Memo) -> tuple[Tensor | None, float | None]:
    """The class embeddings, if the head starts from them, and the logit scale, if the model has one."""
    settings = spec.settings
    wants_texts = settings.head == "text"
    if settings.has_own_network:
        return None, None
    if _needs_no_model(spec):
        stored, logit_scale = spec.release.class_embeddings(spec.config)
        return torch.tensor(stored) if wants_texts else None, logit_scale
    model = _backbone(spec, memo)
    if not wants_texts:
        return None, model.text.logit_scale if model.text else None
    text_tower = _text_tower(spec, model)
    dataset = spec.release.dataset(spec.config)

    def encode() -> np.ndarray:
        return class_embeddings(model, dataset.classes, settings.prompt or [], dataset.wording)

    key = ("texts", json_digest([dataset.classes, settings.prompt, dataset.wording]))
    return torch.tensor(memo.get(settings.backbone, key, encode)), text_tower.logit_scale


def _inputs(spec: RunSpec, images: PathLike | None, device: torch.device, memo: Memo) -> tuple[ModelRecord, Inputs]:
    settings = spec.settings
    release = spec.release
    changed_by = [part.name for part in spec.method.parts if part.changes_network()]
    pixels = ReleasePixels(release, spec.config, images)
    if not settings.frozen:
        record = _describe_own(spec) if settings.has_own_network else _describe_tuned(spec, _backbone(spec, memo))
        record = record.model_copy(update={"changed_by": changed_by})
        return record, PixelInputs(image_source(pixels.open(), device, settings.workers), record, settings)

    stored = spec.stored_embeddings()
    if stored:
        described = _describe_stored(spec)
    else:
        model = _backbone(spec, memo)
        described = _describe(model) | {"preprocessing": model.preprocessing}

    def embed() -> FeatureInputs:
        digests = release.table(spec.config)["sha256"].to_list()
        if stored:
            return FeatureInputs(digests, release.embeddings(spec.config))
        return FeatureInputs(digests, Embedder(Engine(model)).all(digests, pixels))

    features = memo.get(settings.backbone, ("features", release.dataset(spec.config).rows_digest, stored), embed)
    return ModelRecord(**described, feature_width=features.embeddings.shape[1], changed_by=changed_by), features.to(
        device
    )


def _describe_tuned(spec: RunSpec, model: Model) -> ModelRecord:
    described = _describe(model, spec.settings.image_size, spec.settings.normalization)
    return ModelRecord(**described, feature_width=feature_width(model, described["image_size"]))


def changed_inputs(run: RunRecord, model: Model) -> list[str]:
    """In what a run with the same settings would now feed or read `model` otherwise than this one did."""
    changed = []
    if not run.frozen:  # a frozen run went through the model's own processor
        today = _describe(model, normalization=getattr(run.settings, "normalization", "checkpoint"))
        if not np.allclose([run.model.mean, run.model.std], [today["mean"], today["std"]], atol=1e-4):
            changed.append("pixel scaling")
        if run.model.channel_order != today["channel_order"]:
            changed.append("channel order")
    if POOLING in model.preprocessing and run.format_version < 4:
        changed.append("pooling or masking")
    return changed


def _describe_own(spec: RunSpec) -> ModelRecord:
    """A hosted algorithm's own network is fed as DomainBed's datasets feed it."""
    return ModelRecord(
        name=spec.settings.backbone,
        revision=None,
        weights_digest=None,
        feature_width=0,
        image_size=spec.settings.image_size or (28 if is_mnist(spec.release.dataset(spec.config).known) else 224),
        mean=list(IMAGENET_MEAN),
        std=list(IMAGENET_STD),
    )


def _describe_stored(spec: RunSpec) -> dict[str, Any]:
    manifest = spec.release.manifest
    assert manifest.model
    stored = {"preprocessing": manifest.preprocessing, "stored_embeddings": spec.stored_embeddings()}
    return manifest.model.model_dump() | stored


def _describe(model: Model, image_size: int | None = None, normalization: str = "checkpoint") -> dict[str, Any]:
    is_own = normalization == "checkpoint"
    return model.describe() | {
        "image_size": image_size or model.image_size,
        "mean": list(model.mean if is_own else IMAGENET_MEAN),
        "std": list(model.std if is_own else IMAGENET_STD),
        "channel_order": model.channel_order or "rgb",
    }


def _backbone(spec: RunSpec, memo: Memo) -> Model:
    return memo.get(spec.settings.backbone, "model", lambda: _load_backbone(spec))


def _load_backbone(spec: RunSpec) -> Model:
    settings = spec.settings
    pretrained = settings.init == "pretrained"
    scorer = spec.release.manifest.model
    if not (scorer and scorer.name == settings.backbone and pretrained):
        scorer = None
    torch.manual_seed(draw("backbone", settings.seed))
    model = load_model(
        settings.backbone,
        option="--backbone",
        revision=scorer.revision if scorer else None,
        pretrained=pretrained,
        image_size=settings.image_size,
    )
    if not (settings.frozen or model.channel_order or settings.normalization == "imagenet"):
        raise DgsplitsError(
            f"The processor of --backbone {model.name} does more to pixels than to scale and reorder their channels, "
            "which fine-tuning cannot follow. Use --frozen, or --set normalization=imagenet to do without it."
        )
    if scorer and scorer.weights_digest != model.weights_digest:
        raise DgsplitsError(f"--backbone {model.name} no longer has the weights that scored {spec.release.name}.")
    return model
