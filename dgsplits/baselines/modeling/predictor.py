"""A finished run, loaded back to predict on new images."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from os import PathLike as OsPathLike
from os import fspath
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import nn

from dgsplits._utils.files import PathLike, bytes_digest
from dgsplits._utils.workers import chunks
from dgsplits.baselines.config.request import options_of, validate
from dgsplits.baselines.config.settings import Settings
from dgsplits.baselines.hosting.task import Task
from dgsplits.baselines.methods.adaptation.base import Adaptation, adapted_logits
from dgsplits.baselines.methods.base import Part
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

    def pixels(self, images: list[Image.Image]) -> torch.Tensor:
        if self.frozen:
            return torch.stack([self.frozen.preprocess(image) for image in images]).to(self.device)
        return self.inputs.finish(torch.stack([self.inputs.resized(image) for image in images]).to(self.device))

    @torch.no_grad()
    def classifier_inputs(self, images: list[Image.Image], embeddings: dict[Any, torch.Tensor]) -> torch.Tensor:
        """`embeddings` holds what each frozen backbone has already made of these images."""
        if self.frozen is None:
            return self.pixels(images)
        digest = self.frozen.weights_digest
        if digest not in embeddings:
            embeddings[digest] = self.frozen.tower(self.pixels(images))
        return embeddings[digest]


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
        self._adaptation = _adaptation_of(folder, record)

    @property
    def module(self) -> nn.Module:
        """The torch module, from what `preprocess` gives to logits. It is as trained, before any adaptation."""
        network = self._only_network()
        return nn.Sequential(network.frozen.tower, network.classifier).eval() if network.frozen else network.classifier

    def preprocess(self, images: Picture | Iterable[Picture]) -> torch.Tensor:
        """A batch for `module`, on its device."""
        return self._only_network().pixels([self._open(picture) for picture in _listed(images)])

    @torch.no_grad()
    @full_fp32()
    def probabilities(self, images: Picture | Iterable[Picture]) -> np.ndarray:
        """A row for each image (a path, bytes or a Pillow image), and a column for each class.

        A run with a test-time adaptation takes the images of each call as one new domain.
        """
        pictures = _listed(images)
        if not pictures:
            return np.zeros((0, len(self.classes)), np.float32)
        if self._adaptation:
            logits = self._adapted_logits(pictures, *self._adaptation)
        else:
            logits = torch.cat([self._logits(some) for some in chunks(pictures, _BATCH)])
        return logits.softmax(1).numpy()

    def predict(self, images: Picture | Iterable[Picture]) -> list[str]:
        """A class name for each image."""
        return [self.classes[index] for index in self.probabilities(images).argmax(1)]

    def _logits(self, pictures: Iterable[Picture]) -> torch.Tensor:
        opened = [self._open(picture) for picture in pictures]
        embeddings: dict[Any, torch.Tensor] = {}
        each = [network.classifier(network.classifier_inputs(opened, embeddings)) for network in self._networks]
        return torch.stack(each).mean(0).cpu()

    def _adapted_logits(self, pictures: list[Picture], kind: type[Adaptation], options: Any) -> torch.Tensor:
        network = self._only_network()
        digests = [bytes_digest(_content(picture)) for picture in pictures]
        by_digest = dict(zip(digests, pictures, strict=True))

        def batches(order: list[str], size: int) -> Iterator[torch.Tensor]:
            for some in chunks(order, size):
                yield network.classifier_inputs([self._open(by_digest[digest]) for digest in some], {})

        return adapted_logits(
            kind, options, network.classifier, digests, batches, network.settings.seed, len(self.classes)
        )

    def _only_network(self) -> _Network:
        if len(self._networks) > 1:
            raise DgsplitsError("An ensemble has a network for each member. Load each member's own run.")
        return self._networks[0]

    def _open(self, picture: Picture) -> Image.Image:
        if isinstance(picture, Image.Image):
            return from_pillow(picture)
        with _naming(picture):
            return decode_new_file(_content(picture), self._source_settings)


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
        plugins: Python files that register your own methods. Needed if one changes the network or adapts it.
        domainbed: Your DomainBed checkout, for a run of `domainbed:NAME`.

    Returns:
        An object with `predict(images)`, `probabilities(images)`, `classes` and `result`, and with the torch `module`
        and its `preprocess(images)`.

    Example:
        >>> dgsplits.baselines.load_run("runs/erm").predict(["new.jpg"])
        ['dog']
    """
    load_plugins(plugins, domainbed)
    return Predictor(Path(folder).expanduser(), fspath(backbone) if backbone else None)


def _listed(images: Picture | Iterable[Picture]) -> list[Picture]:
    return [images] if isinstance(images, str | OsPathLike | bytes | Image.Image) else list(images)


def _content(picture: Picture) -> bytes:
    if isinstance(picture, Image.Image):
        return from_pillow(picture).tobytes()
    with _naming(picture):
        return picture if isinstance(picture, bytes) else read_image_file(fspath(picture))


@contextmanager
def _naming(picture: Picture) -> Iterator[None]:
    try:
        yield
    except BadImageError as error:
        name = "An image" if isinstance(picture, bytes) else picture
        raise DgsplitsError(f"{name}: {error}.") from error


def _adaptation_of(folder: Path, record: RunRecord) -> tuple[type[Adaptation], Any] | None:
    """With its options."""
    if record.adaptation is None:
        return None
    kind = _needed_part(record.adaptation, folder)
    assert issubclass(kind, Adaptation)
    return kind, options_of(kind, record.settings.model_dump())


def _needed_part(name: str, folder: Path) -> type[Part]:
    part = registered_part(name)
    if part is None:
        raise DgsplitsError(
            f"{name} changed the network of {folder}, so loading needs its code. "
            "Import the file that registers it, or give that file in `plugins`."
        )
    return part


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
    parts = [_needed_part(name, folder) for name in record.model.changed_by]
    stored = record.settings.model_dump()
    options = {part.name: options_of(part, stored) for part in parts}
    classifier = apply_method(classifier, parts, options, settings, record.model, task)
    load_weights(classifier, folder / WEIGHTS_FILE, prefix)
    with full_fp32():
        check_probe(classifier, record.model, settings, folder)
    return classifier
