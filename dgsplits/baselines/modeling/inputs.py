"""Rows as network inputs: augmented pixels, or the cached embeddings of a frozen backbone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torchvision.transforms import v2

from dgsplits._utils.workers import chunks, map_ahead
from dgsplits.baselines.config.settings import Settings
from dgsplits.baselines.modeling.distortions import DISTORTION_DRAWS, Distortions, distort
from dgsplits.baselines.modeling.image_sources import ImageSource, has_room
from dgsplits.encoders.pixel_feed import pinned
from dgsplits.images.crops import CROP_DRAWS
from dgsplits.runs.record import ModelRecord

# Raise it whenever a step's images would come out otherwise. A checkpoint of another version is not resumed.
AUGMENTATION_VERSION = 4
_CACHED_PIXELS = 6 * 224 * 224  # as many as a CPU distorts without going to main memory
_EVALUATION_PIXELS = 32 * 224 * 224
_GPU_EVALUATION_PIXELS = 256 * 224 * 224  # which takes less memory than a training step
_KEPT_BYTES = 2 * 2**30


@dataclass(frozen=True)
class Crops:
    """A batch of crops as bytes, with the draws for the rest of its augmentation."""

    pixels: Tensor
    draws: np.ndarray

    def to(self, device: torch.device, non_blocking: bool = False) -> "Crops":
        return Crops(self.pixels.to(device, non_blocking=non_blocking), self.draws)


class PixelInputs:
    """Images and their crops travel as bytes. All else is done on the device."""

    def __init__(self, source: ImageSource, model: ModelRecord, settings: Settings) -> None:
        self.source = source
        self.size = model.image_size
        self.augments = settings.augment
        self.changes_colours = settings.color_jitter
        self.jitter_strength = settings.jitter_strength
        self.draw_count = CROP_DRAWS + DISTORTION_DRAWS
        self.workers = source.workers
        self.center_crop = settings.center_crop
        self.uncropped_size = int(self.size * settings.resize_scale)
        self.mean = 255 * torch.tensor(model.mean).view(3, 1, 1)
        self.std = 255 * torch.tensor(model.std).view(3, 1, 1)
        self.is_bgr = model.channel_order == "bgr"
        self.kept: dict[str, Tensor] = {}

    def resized(self, image: Image.Image) -> Tensor:
        if self.center_crop:
            image = v2.functional.resize(image, [self.uncropped_size])
        else:
            image = image.resize((self.uncropped_size, self.uncropped_size), Image.Resampling.BILINEAR)
        return v2.functional.pil_to_tensor(v2.functional.center_crop(image, [self.size]))

    def keys(self, digests: Sequence[str]) -> np.ndarray:
        """What `training` knows these images by."""
        return np.array(digests, dtype=object)

    def training(self, keys: np.ndarray, draws: np.ndarray) -> Tensor | Crops:
        """`draws` has `draw_count` uniform numbers for each image, from which its whole augmentation follows."""
        if not self.augments:
            return self._plain(keys.tolist())
        return Crops(self.source.crops(keys.tolist(), draws[:, :CROP_DRAWS], self.size), draws[:, CROP_DRAWS:])

    def evaluation(self, digests: Sequence[str], batch_size: int | None = None) -> Iterator[Tensor]:
        pixels = _GPU_EVALUATION_PIXELS if self.source.device.type == "cuda" else _EVALUATION_PIXELS
        return map_ahead(self._plain, chunks(digests, batch_size or max(1, pixels // self.size**2)))

    def finish(self, batch: Tensor | Crops) -> Tensor:
        """From what `training` or `evaluation` gave, once it is on the device, to the network's input."""
        if isinstance(batch, Tensor):
            return self._normalise(batch.to(torch.float32, memory_format=torch.channels_last))
        pixels = batch.pixels
        finished = torch.empty_like(pixels, dtype=torch.float32, memory_format=torch.channels_last)
        count = max(1, _CACHED_PIXELS // self.size**2) if pixels.is_cpu else len(pixels)
        for start in range(0, len(pixels), count):
            some = slice(start, start + count)
            distortions = Distortions.of(batch.draws[some], self.jitter_strength)
            distorted = distort(pixels[some], distortions, self.changes_colours)
            finished[some] = self._normalise(distorted)
        return finished

    def _normalise(self, images: Tensor) -> Tensor:
        mean = self.mean.to(images.device, non_blocking=True)
        std = self.std.to(images.device, non_blocking=True)
        images = images.sub_(mean).div_(std)
        return images.flip(-3) if self.is_bgr else images

    def _plain(self, digests: Sequence[str]) -> Tensor:
        """Validation sees the same images dozens of times, so as many as fit are kept resized."""
        images = [self.kept[d] if d in self.kept else self.resized(self.source.image(d)) for d in digests]
        if len(self.kept) * 3 * self.size**2 < _KEPT_BYTES:
            self.kept.update(zip(digests, images, strict=True))
        return pinned(torch.stack(images), self.source.device)


class FeatureInputs:
    draw_count = 0
    workers = 0

    def __init__(self, digests: Sequence[str], embeddings: np.ndarray) -> None:
        self.places = {digest: place for place, digest in enumerate(digests)}
        self.embeddings = torch.from_numpy(embeddings)

    def to(self, device: torch.device) -> "FeatureInputs":
        if has_room(device, self.embeddings.nbytes):
            self.embeddings = self.embeddings.to(device)
        return self

    def keys(self, digests: Sequence[str]) -> np.ndarray:
        return np.array([self.places[digest] for digest in digests])

    def training(self, keys: np.ndarray, draws: np.ndarray) -> Tensor:
        return self._rows(keys)

    def evaluation(self, digests: Sequence[str], batch_size: int | None = None) -> Iterator[Tensor]:
        return (self._rows(self.keys(some)) for some in chunks(digests, batch_size or 8192))

    def finish(self, features: Any) -> Tensor:
        return features

    def _rows(self, keys: np.ndarray) -> Tensor:
        return self.embeddings.index_select(0, torch.from_numpy(keys).to(self.embeddings.device, non_blocking=True))


Inputs = PixelInputs | FeatureInputs
