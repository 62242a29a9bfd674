"""A finished run, loaded back to predict on new images."""

import logging
from collections.abc import Iterable, Sequence
from os import PathLike as OsPathLike
from os import fspath
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from dgsplits._utils.files import PathLike
from dgsplits._utils.workers import chunks
from dgsplits.baselines.config.request import validate
from dgsplits.baselines.config.settings import Settings
from dgsplits.baselines.methods.registry import is_built_in, load_plugins, registered_part
from dgsplits.baselines.modeling.classifier import Classifier
from dgsplits.baselines.modeling.inputs import PixelInputs
from dgsplits.baselines.modeling.network import (
    build_classifier,
    change_network,
    load_backbone,
    load_weights,
    probe_outputs,
)
from dgsplits.encoders.model import Model, default_device
from dgsplits.errors import DgsplitsError
from dgsplits.images import BadImageError, decode, from_pillow, read_image_file
from dgsplits.runs.folder import WEIGHTS_FILE, checked_file, read_record
from dgsplits.runs.record import RunRecord
from dgsplits.sources.deep_images import rescale

logger = logging.getLogger(__name__)
Picture = PathLike | bytes | Image.Image
_BATCH = 32


class Predictor:
    """`classes` are the class names, and `result` is the content of the run's result.json."""

    def __init__(self, folder: Path, backbone: str | None) -> None:
        record = read_record(folder)
        self.result = record.as_dict()
        self.classes = list(record.data.classes)
        self._source_settings = record.data.source_settings
        self._settings = validate(Settings, record.settings.model_dump())
        _check_reloadable(folder, record)
        self._model = load_backbone(record.model, self._settings, backbone)
        if self._settings.frozen and self._model.weights_digest != record.model.weights_digest:
            raise DgsplitsError(f"{self._model.name} does not have the weights that {folder} was trained on.")
        self._device = default_device()
        self._classifier = _restore(folder, record, self._settings, self._model).to(self._device).eval()
        self._model.tower.to(self._device)
        self._inputs = PixelInputs(read_image_file, record.model, self._settings)

    @torch.no_grad()
    def probabilities(self, images: Picture | Iterable[Picture]) -> np.ndarray:
        """A row for each image (a path, bytes or a Pillow image), and a column for each class."""
        pictures = [images] if isinstance(images, str | OsPathLike | bytes | Image.Image) else list(images)
        rows = [np.zeros((0, len(self.classes)), np.float32)]
        for some in chunks(pictures, _BATCH):
            logits = self._classifier(self._prepare([self._open(picture) for picture in some]))
            rows.append(logits.softmax(1).cpu().numpy())
        return np.concatenate(rows)

    def predict(self, images: Picture | Iterable[Picture]) -> list[str]:
        """A class name for each image."""
        return [self.classes[index] for index in self.probabilities(images).argmax(1)]

    def _prepare(self, images: list[Image.Image]) -> torch.Tensor:
        if self._settings.frozen:
            pixels = torch.stack([self._model.preprocess(image) for image in images])
            return self._model.tower(pixels.to(self._device))
        pixels = torch.stack([self._inputs.resized(image) for image in images])
        return self._inputs.finish(pixels.to(self._device))

    def _open(self, picture: Picture) -> Image.Image:
        if isinstance(picture, Image.Image):
            return from_pillow(picture)
        try:
            data = picture if isinstance(picture, bytes) else read_image_file(fspath(picture))
            return decode(rescale(data, self._source_settings))
        except BadImageError as error:
            name = "An image" if isinstance(picture, bytes) else picture
            raise DgsplitsError(f"{name}: {error}.") from error


def load_run(folder: PathLike, *, backbone: PathLike | None = None, plugins: Sequence[PathLike] = ()) -> Predictor:
    """Load a finished run, to predict on new images.

    Args:
        folder: The run's folder.
        backbone: Where its model is now, if it has moved.
        plugins: Python files that register your own methods. Only a method that changes the network is needed.

    Returns:
        An object with `predict(images)`, `probabilities(images)`, `classes` and `result`.

    Example:
        >>> dgsplits.baselines.load_run("runs/erm").predict(["new.jpg"])
        ['dog']
    """
    load_plugins(plugins)
    return Predictor(Path(folder).expanduser(), fspath(backbone) if backbone else None)


def _check_reloadable(folder: Path, record: RunRecord) -> None:
    if record.model.reload_fault:
        raise DgsplitsError(f"{folder} cannot be loaded. {record.model.reload_fault}")
    if record.format_version == 1 and not all(map(is_built_in, record.method.split("+"))):
        logger.warning(
            "%s is from before runs checked their saved form. If %s changed the network through hooks, "
            "what is loaded is not what was scored.",
            folder,
            record.method,
        )


def _restore(folder: Path, record: RunRecord, settings: Settings, model: Model) -> Classifier:
    tower = None if settings.frozen else model.tower
    classifier = build_classifier(tower, settings, record.model.feature_width, len(record.data.classes))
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
    options = {part.name: validate(part.options_type, stored, f"{part.name}.") for part in parts}
    change_network(classifier, parts, options, settings.seed)
    load_weights(classifier, checked_file(folder, record, WEIGHTS_FILE))
    expected = record.model.probe_outputs
    if expected and not np.allclose(probe_outputs(classifier, record.model, settings), expected, rtol=1e-3, atol=1e-3):
        raise DgsplitsError(
            f"{' and '.join(record.model.changed_by)} no longer builds the network that {folder} trained: its outputs "
            "differ. Load the run with the code as it was."
        )
    return classifier
