"""A finished run, loaded back to predict on new images."""

from collections.abc import Iterable
from os import PathLike as OsPathLike
from os import fspath
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors import SafetensorError
from safetensors.torch import load_file

from dgsplits._utils.files import PathLike
from dgsplits._utils.workers import chunks
from dgsplits.baselines.config.settings import Settings
from dgsplits.baselines.modeling.assembly import build_classifier
from dgsplits.baselines.modeling.inputs import PixelInputs
from dgsplits.encoders.load import load_model
from dgsplits.encoders.model import default_device
from dgsplits.errors import DgsplitsError, first_line
from dgsplits.images import BadImageError, decode, read_image_file, to_rgb
from dgsplits.runs.folder import WEIGHTS_FILE, read_record

Picture = PathLike | bytes | Image.Image


class Predictor:
    """`classes` are the class names, and `result` is the content of the run's result.json."""

    def __init__(self, folder: Path, backbone: str | None) -> None:
        self.result = read_record(folder).as_dict()
        self.classes: list[str] = self.result["data"]["classes"]
        recorded, stored = self.result["model"], self.result["settings"]
        self._settings = settings = Settings(**{key: stored[key] for key in Settings.model_fields if key in stored})
        # A fine-tuned run holds all its weights, so only the architecture is fetched.
        self._model = load_model(
            backbone or recorded["name"],
            option="--backbone",
            revision=None if backbone else recorded["revision"],
            pretrained=settings.frozen,
            image_size=settings.image_size,
        )
        if settings.frozen and self._model.weights_digest != recorded["weights_digest"]:
            raise DgsplitsError(f"{self._model.name} does not have the weights that {folder} was trained on.")
        self._classifier = build_classifier(self._model, settings, recorded["feature_width"], len(self.classes))
        try:
            self._classifier.load_state_dict(load_file(folder / WEIGHTS_FILE))
        except (SafetensorError, RuntimeError) as error:
            raise DgsplitsError(f"Cannot load {folder / WEIGHTS_FILE}: {first_line(error)}") from error
        self._device = default_device()
        self._classifier.to(self._device).eval()
        self._model.tower.to(self._device)
        self._inputs = PixelInputs(read_image_file, recorded["image_size"], recorded["mean"], recorded["std"])

    @torch.no_grad()
    def probabilities(self, images: Picture | Iterable[Picture]) -> np.ndarray:
        """A row for each image (a path, bytes or a Pillow image), and a column for each class."""
        rows = [np.zeros((0, len(self.classes)), np.float32)]
        for some in chunks(
            [images] if isinstance(images, str | OsPathLike | bytes | Image.Image) else list(images), 32
        ):
            prepare = self._model.preprocess if self._settings.frozen else self._inputs.resized
            pixels = torch.stack([prepare(_open(image)) for image in some]).to(self._device)
            inputs = self._model.tower(pixels) if self._settings.frozen else self._inputs.finish(pixels)
            rows.append(self._classifier(inputs).softmax(1).cpu().numpy())
        return np.concatenate(rows)

    def predict(self, images: Picture | Iterable[Picture]) -> list[str]:
        """A class name for each image."""
        return [self.classes[index] for index in self.probabilities(images).argmax(1)]


def load_run(folder: PathLike, *, backbone: PathLike | None = None) -> Predictor:
    """Load a finished run. `backbone` is where its model is now, if it has moved."""
    return Predictor(Path(folder).expanduser(), fspath(backbone) if backbone else None)


def _open(image: Picture) -> Image.Image:
    if isinstance(image, Image.Image):
        return to_rgb(image)
    try:
        return decode(image if isinstance(image, bytes) else read_image_file(fspath(image)))
    except BadImageError as error:
        raise DgsplitsError(f"{'An image' if isinstance(image, bytes) else image}: {error}.") from error
