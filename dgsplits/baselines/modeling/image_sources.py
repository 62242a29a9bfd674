"""Where a fine-tuning run gets its images and their random crops: from files, or from a dataset decoded once."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torchvision.transforms import v2

from dgsplits.baselines import processes
from dgsplits.baselines.modeling.batched_crops import resized_crops
from dgsplits.encoders.pixel_feed import pinned, pixels_from_workers
from dgsplits.images import decode
from dgsplits.images.crops import Box, crop_box, random_crops
from dgsplits.release.pixels.decoded import DecodedPixels
from dgsplits.release.pixels.lookup import FilePixels
from dgsplits.release.pixels.packed import PackedPixels

Values = TypeVar("Values", np.ndarray, Tensor)
_SHARE_OF_GPU = 0.25


def has_room(device: torch.device, size: int) -> bool:
    """By the card's whole memory, so that a run's route does not depend on what else is running."""
    return device.type != "cuda" or size <= _SHARE_OF_GPU * torch.cuda.get_device_properties(device).total_memory


class ImageFiles:
    """Each crop is decoded anew, in one of `workers` processes or, with none, here."""

    def __init__(self, read: Callable[[str], bytes], device: torch.device, workers: int = 0) -> None:
        self.read = read
        self.device = device
        self.workers = workers

    def image(self, digest: str) -> Image.Image:
        return decode(self.read(digest))

    def crops(self, digests: Sequence[str], draws: np.ndarray, size: int) -> Tensor:
        task = ([self.read(digest) for digest in digests], draws, size)
        return pixels_from_workers(self.workers, random_crops, [task], (size, size), self.device).permute(0, 3, 1, 2)


class DecodedImages:
    """Crops are cut on the device if it has room for the dataset, and otherwise on the host, in `workers` threads."""

    def __init__(self, decoded: DecodedPixels, device: torch.device, workers: int = 0) -> None:
        self.decoded = decoded
        self.device = device
        self.values = torch.from_numpy(decoded.values)
        if has_room(device, self.values.nbytes):
            self.values = self.values.to(device)
        self.workers = workers if self.values.is_cpu else 0

    def image(self, digest: str) -> Image.Image:
        return Image.fromarray(self._pixels(self.decoded.values, digest))

    def crops(self, digests: Sequence[str], draws: np.ndarray, size: int) -> Tensor:
        boxes = [self._box(digest, own) for digest, own in zip(digests, draws.tolist(), strict=True)]
        if self.values.is_cpu:  # where torchvision's resize of bytes is faster than products of floats
            return pinned(torch.stack([*map(partial(self._crop, size=size), digests, boxes)]), self.device)
        return resized_crops(self.values.view(-1, 3), np.array([*map(self._window, digests, boxes)]), size)

    def _box(self, digest: str, draws: list[float]) -> Box:
        _, height, width = self.decoded.places[digest]
        return crop_box(width, height, draws)

    def _crop(self, digest: str, box: Box, size: int) -> Tensor:
        left, top, right, bottom = box
        pixels = self._pixels(self.values, digest)[top:bottom, left:right]
        return v2.functional.resize_image(pixels.permute(2, 0, 1), [size, size])

    def _window(self, digest: str, box: Box) -> tuple[int, int, int, int]:
        offset, _, width = self.decoded.places[digest]
        left, top, right, bottom = box
        return offset // 3 + top * width + left, width, bottom - top, right - left

    def _pixels(self, values: Values, digest: str) -> Values:
        offset, height, width = self.decoded.places[digest]
        return values[offset : offset + height * width * 3].reshape(height, width, 3)


ImageSource = ImageFiles | DecodedImages


def image_source(files: FilePixels | PackedPixels, device: torch.device, workers: int | None) -> ImageSource:
    workers = _default_workers() if workers is None else workers
    decoded = DecodedPixels.if_small(files)
    return DecodedImages(decoded, device, workers) if decoded else ImageFiles(files, device, workers)


def _default_workers() -> int:
    """On a CPU, the network itself has use for every core."""
    return processes.own_cores() - 1 if torch.cuda.is_available() else 0
