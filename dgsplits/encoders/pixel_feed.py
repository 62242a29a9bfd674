"""Two ways from image files to a model's input. `on_host` runs in threads, and `on_device` in the caller's own."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dgsplits._utils.image_workers import bytes_from_worker
from dgsplits._utils.workers import chunks
from dgsplits.encoders.model import Model
from dgsplits.images import decode

Reader = Callable[[str], bytes]
_FILES_IN_A_TASK = 16  # a whole batch of large files for each worker could fill the memory


class CheckpointFeed:
    """The checkpoint's own preprocessing."""

    def __init__(self, model: Model, device: torch.device) -> None:
        self.preprocess = model.preprocess
        self.device = device

    def on_host(self, keys: Sequence[str], read: Reader) -> Tensor:
        return pinned(torch.stack([self.preprocess(decode(read(key))) for key in keys]), self.device)

    def on_device(self, pixels: Tensor) -> Tensor:
        return pixels.to(self.device, non_blocking=True)


class ByteFeed:
    """Pillow decodes and resizes, in `processes` workers if any. The pixels reach the device as bytes.

    Nothing is decoded on a GPU: torchvision's decoder writes from a stream of its own, without waiting for the model.
    """

    def __init__(self, model: Model, device: torch.device, processes: int) -> None:
        assert model.geometry
        self.geometry = model.geometry
        self.device = device
        self.mean = 255 * torch.tensor(model.mean, device=device).view(-1, 1, 1)
        self.std = 255 * torch.tensor(model.std, device=device).view(-1, 1, 1)
        self.processes = processes

    def on_host(self, keys: Sequence[str], read: Reader) -> Tensor:
        tasks = (([read(key) for key in some],) for some in chunks(keys, _FILES_IN_A_TASK))
        return pixels_from_workers(self.processes, self.geometry.pixels, tasks, self.geometry.crop, self.device)

    def on_device(self, pixels: Tensor) -> Tensor:
        pixels = pixels.to(self.device, non_blocking=True).permute(0, 3, 1, 2)
        return pixels.to(torch.float32, memory_format=torch.contiguous_format).sub_(self.mean).div_(self.std)


def pixels_from_workers(
    processes: int,
    function: Callable[..., Iterable[bytes]],
    tasks: Iterable[tuple[Any, ...]],
    shape: tuple[int, int],
    device: torch.device,
) -> Tensor:
    """What `function` makes of each task, as bytes by image, row, column and channel, ready to be sent to `device`."""
    parts = [bytes_from_worker(processes, function, *task) for task in tasks]
    pixels = torch.empty(sum(map(len, parts)), dtype=torch.uint8, pin_memory=device.type == "cuda")
    np.concatenate(parts, out=pixels.numpy())
    return pixels.view(-1, *shape, 3)


def pinned(pixels: Tensor, device: torch.device) -> Tensor:
    """A GPU can fetch these without stopping the host."""
    return pixels.pin_memory() if device.type == "cuda" and pixels.is_cpu else pixels
