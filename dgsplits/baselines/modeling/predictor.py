"""A finished run, loaded back to predict on new images."""

import logging
from collections.abc import Iterable, Sequence
from os import PathLike as OsPathLike
from os import fspath
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from dgsplits._utils.files import PathLike
from dgsplits._utils.workers import chunks
from dgsplits.baselines.config.request import options_of, validate
from dgsplits.baselines.config.settings import Settings
from dgsplits.baselines.hosting.task import Task
from dgsplits.baselines.methods.registry import is_built_in, load_plugins, registered_part
from dgsplits.baselines.modeling.classifier import Classifier
from dgsplits.baselines.modeling.image_sources import ImageFiles
from dgsplits.baselines.modeling.inputs import PixelInputs
from dgsplits.baselines.modeling.network import (
    apply_method,
    blank_classifier,
    check_probe,
    load_backbone,
    load_weights,
    member_prefix,
)
from dgsplits.encoders.model import Model, default_device
from dgsplits.encoders.precision import full_fp32
from dgsplits.errors import DgsplitsError
from dgsplits.images import BadImageError, from_pillow, read_image_file
from dgsplits.runs.folder import WEIGHTS_FILE, checked_file, read_record
from dgsplits.runs.migrate import is_format_1, settings_in_effect
from dgsplits.runs.record import RunRecord
from dgsplits.sources.deep_images import decode_new_file

logger = logging.getLogger(__name__)
Picture = PathLike | bytes | Image.Image
_BATCH = 32


class _Network:
    """From images to logits, for a run or for one member of an ensemble."""

    def __init__(self, folder: Path, record: RunRecord, backbone: str | None, shared: dict[Any, Model], prefix: str):
        """`shared` holds the frozen backbones that are loaded already."""
        self.settings = validate(Settings, settings_in_effect(record) | record.settings.model_dump())
        digest = record.model.weights_digest
        is_shared = self.settings.frozen and digest in shared
        model = shared[digest] if is_shared else load_backbone(record.model, self.settings, backbone)
        self.device = default_device()
        self.frozen = model if self.settings.frozen else None
        if self.frozen:
            if self.frozen.weights_digest != digest:
                raise DgsplitsError(f"{self.frozen.name} does not have the weights that {folder} was trained on.")
            shared[digest] = self.frozen
            self.frozen.tower.to(self.device)
        self.classifier = _restore(folder, record, self.settings, model, prefix).to(self.device).eval()
        self.inputs = PixelInputs(ImageFiles(read_image_file, self.device), record.model, self.settings)

    def logits(self, images: list[Image.Image], embeddings: dict[Any, torch.Tensor]) -> torch.Tensor:
        """`embeddings` holds what each frozen backbone has already made of these images."""
        if self.frozen is None:
            pixels = torch.stack([self.inputs.resized(image) for image in images])
            return self.classifier(self.inputs.finish(pixels.to(self.device)))
        digest = self.frozen.weights_digest
        if digest not in embeddings:
            pixels = torch.stack([self.frozen.preprocess(image) for image in images])
            embeddings[digest] = self.frozen.tower(pixels.to(self.device))
        return self.classifier(embeddings[digest])


class Predictor:
    """`classes` are the class names, and `result` is the content of the run's result.json."""

    def __init__(self, folder: Path, backbone: str | None) -> None:
        record = read_record(folder)
        self.result = record.as_dict()
        self.classes = list(record.data.classes)
        self._source_settings = record.data.source_settings
        _check_reloadable(folder, record)
        checked_file(folder, record, WEIGHTS_FILE)
        shared: dict[Any, Model] = {}
        self._networks = [_Network(folder, own, backbone, shared, prefix) for prefix, own in _members(record).items()]

    @torch.no_grad()
    @full_fp32()
    def probabilities(self, images: Picture | Iterable[Picture]) -> np.ndarray:
        """A row for each image (a path, bytes or a Pillow image), and a column for each class."""
        pictures = [images] if isinstance(images, str | OsPathLike | bytes | Image.Image) else list(images)
        rows = [np.zeros((0, len(self.classes)), np.float32)]
        for some in chunks(pictures, _BATCH):
            opened = [self._open(picture) for picture in some]
            embeddings: dict[Any, torch.Tensor] = {}
            logits = torch.stack([network.logits(opened, embeddings) for network in self._networks]).mean(0)
            rows.append(logits.softmax(1).cpu().numpy())
        return np.concatenate(rows)

    def predict(self, images: Picture | Iterable[Picture]) -> list[str]:
        """A class name for each image."""
        return [self.classes[index] for index in self.probabilities(images).argmax(1)]

    def _open(self, picture: Picture) -> Image.Image:
        if isinstance(picture, Image.Image):
            return from_pillow(picture)
        try:
            data = picture if isinstance(picture, bytes) else read_image_file(fspath(picture))
            return decode_new_file(data, self._source_settings)
        except BadImageError as error:
            name = "An image" if isinstance(picture, bytes) else picture
            raise DgsplitsError(f"{name}: {error}.") from error


def load_run(
    folder: PathLike,
    *,
    backbone: PathLike | None = None,
    plugins: Sequence[PathLike] = (),
    domainbed: PathLike | None = None,
) -> Predictor:
    """Load a finished run, to predict on new images.

    Args:
        folder: The run's folder.
        backbone: Where its model is now, if it has moved.
        plugins: Python files that register your own methods. Only a method that changes the network is needed.
        domainbed: Your DomainBed checkout, for a run of `domainbed:NAME`.

    Returns:
        An object with `predict(images)`, `probabilities(images)`, `classes` and `result`.

    Example:
        >>> dgsplits.baselines.load_run("runs/erm").predict(["new.jpg"])
        ['dog']
    """
    load_plugins(plugins, domainbed)
    return Predictor(Path(folder).expanduser(), fspath(backbone) if backbone else None)


def _members(record: RunRecord) -> dict[str, RunRecord]:
    """The record of each network whose logits are averaged, by the prefix of its weights."""
    if not (record.combination and record.combination.how == "ensemble"):
        return {"": record}
    return {
        member_prefix(place): record.model_copy(update={"settings": member.settings, "model": member.model})
        for place, member in enumerate(record.combination.members)
    }


def _check_reloadable(folder: Path, record: RunRecord) -> None:
    if record.model.reload_fault:
        raise DgsplitsError(f"{folder} cannot be loaded. {record.model.reload_fault}")
    if is_format_1(record) and not all(map(is_built_in, record.method.split("+"))):
        logger.warning(
            "%s is from before runs checked their saved form. If %s changed the network through hooks, "
            "what is loaded is not what was scored.",
            folder,
            record.method,
        )


def _restore(folder: Path, record: RunRecord, settings: Settings, model: Model | None, prefix: str) -> Classifier:
    data = record.data
    task = Task(data.known or data.dataset, data.classes, data.domains, data.sources)
    classifier = blank_classifier(model, settings, record.model, task)
    parts = []
    for name in record.model.changed_by:
        part = registered_part(name)
        if part is None:
            raise DgsplitsError(
                f"{name} changed the network of {folder}, so loading needs its code. "
                "Import the file that registers it, or give that file in `plugins`."
            )
        parts.append(part)
    stored = record.settings.model_dump()
    options = {part.name: options_of(part, stored) for part in parts}
    classifier = apply_method(classifier, parts, options, settings, record.model, task)
    load_weights(classifier, folder / WEIGHTS_FILE, prefix)
    with full_fp32():
        check_probe(classifier, record.model, settings, folder)
    return classifier
