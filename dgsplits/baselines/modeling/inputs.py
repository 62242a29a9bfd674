"""Rows as network inputs: augmented pixels, or the cached embeddings of a frozen backbone."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torchvision.transforms import v2

from dgsplits._utils.workers import chunks, map_ahead
from dgsplits.baselines.config.settings import Settings
from dgsplits.images import decode
from dgsplits.runs.record import ModelRecord

_EVALUATION_PIXELS = 32 * 224 * 224
_KEPT_BYTES = 2 * 2**30


class PixelInputs:
    """Images travel as bytes, and become normalised floats on the device."""

    def __init__(self, read: Callable[[str], bytes], model: ModelRecord, settings: Settings) -> None:
        self.read = read
        self.size = model.image_size
        self.augments = settings.augment
        self.center_crop = settings.center_crop
        self.mean = 255 * torch.tensor(model.mean).view(3, 1, 1)
        self.std = 255 * torch.tensor(model.std).view(3, 1, 1)
        self.kept: dict[str, Tensor] = {}
        steps = [v2.RandomResizedCrop(self.size, scale=(0.7, 1.0)), v2.RandomHorizontalFlip()]
        if settings.color_jitter:
            steps += [v2.ColorJitter(0.3, 0.3, 0.3, 0.3), v2.RandomGrayscale(0.1)]
        self.augment = v2.Compose(steps)

    def resized(self, image: Image.Image) -> Tensor:
        if self.center_crop:
            image = v2.functional.center_crop(v2.functional.resize(image, [self.size]), [self.size])
        else:
            image = image.resize((self.size, self.size), Image.Resampling.BILINEAR)
        return v2.functional.pil_to_tensor(image)

    def keys(self, digests: Sequence[str]) -> np.ndarray:
        """What `training` knows these images by."""
        return np.array(digests, dtype=object)

    def training(self, keys: np.ndarray, seeds: np.ndarray) -> Tensor:
        digests = keys.tolist()
        if not self.augments:
            return self._plain(digests)
        images = []
        for digest, seed in zip(digests, seeds.tolist(), strict=True):
            torch.default_generator.manual_seed(seed)  # torchvision draws from the global generator alone
            images.append(v2.functional.pil_to_tensor(self.augment(decode(self.read(digest)))))
        return torch.stack(images)

    def evaluation(self, digests: Sequence[str]) -> Iterator[Tensor]:
        return map_ahead(self._plain, chunks(digests, max(1, _EVALUATION_PIXELS // self.size**2)))

    def finish(self, pixels: Tensor) -> Tensor:
        pixels = pixels.to(torch.float32, memory_format=torch.channels_last)
        return pixels.sub_(self.mean.to(pixels.device)).div_(self.std.to(pixels.device))

    def _plain(self, digests: Sequence[str]) -> Tensor:
        """Validation sees the same images dozens of times, so as many as fit are kept decoded."""
        images = [self.kept[d] if d in self.kept else self.resized(decode(self.read(d))) for d in digests]
        if len(self.kept) * 3 * self.size**2 < _KEPT_BYTES and torch.utils.data.get_worker_info() is None:
            self.kept.update(zip(digests, images, strict=True))
        return torch.stack(images)


class FeatureInputs:
    def __init__(self, digests: Sequence[str], embeddings: np.ndarray) -> None:
        self.places = {digest: place for place, digest in enumerate(digests)}
        self.embeddings = embeddings

    def keys(self, digests: Sequence[str]) -> np.ndarray:
        return np.array([self.places[digest] for digest in digests])

    def training(self, keys: np.ndarray, seeds: np.ndarray) -> Tensor:
        return torch.from_numpy(self.embeddings.take(keys, axis=0))

    def evaluation(self, digests: Sequence[str]) -> Iterator[Tensor]:
        return (torch.from_numpy(self.embeddings[self.keys(some)]) for some in chunks(digests, 8192))

    def finish(self, features: Tensor) -> Tensor:
        return features


Inputs = PixelInputs | FeatureInputs
