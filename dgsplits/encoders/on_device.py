"""Decoding, resizing and copying on the device that runs the model."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import interpolate
from torchvision import io

from dgsplits.encoders.model import Model
from dgsplits.images import decode, plain_jpeg_pixels

# A batch of larger JPEGs, decoded at once, could fill the device.
_MAX_DEVICE_PIXELS = 4_000_000
# torchvision has announced that its decoders will go; without them, decoding stays on the CPU.
CAN_DECODE = hasattr(io, "decode_jpeg")


class Uploader:
    """Copies pinned tensors on a stream of its own, so that they overlap the model's work."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.stream = torch.cuda.Stream(device) if device.type == "cuda" else None

    def pin(self, tensor: Tensor) -> Tensor:
        return tensor.pin_memory() if self.stream else tensor

    def __call__(self, tensor: Tensor) -> Tensor:
        if self.stream is None:
            return tensor
        with torch.cuda.stream(self.stream):
            uploaded = tensor.to(self.device, non_blocking=True)
        torch.cuda.current_stream().wait_stream(self.stream)
        uploaded.record_stream(torch.cuda.current_stream())
        return uploaded


class DevicePreprocessor:
    """Plain JPEGs are decoded as a batch on the device. Any other file takes the checkpoint's own route."""

    def __init__(self, model: Model, device: torch.device) -> None:
        assert model.geometry
        self.model = model
        self.geometry = model.geometry
        self.device = device
        self.mean = 255 * torch.tensor(model.mean, device=device).view(3, 1, 1)
        self.std = 255 * torch.tensor(model.std, device=device).view(3, 1, 1)

    def on_host(self, files: Iterable[bytes]) -> list[Tensor]:
        """For each file, its bytes (one axis) or its finished pixels (three)."""
        items = []
        for data in files:
            if 0 < plain_jpeg_pixels(data) <= _MAX_DEVICE_PIXELS:
                items.append(torch.frombuffer(bytearray(data), dtype=torch.uint8))
            else:
                items.append(self.model.preprocess(decode(data)))
        return items

    def on_device(self, items: list[Tensor], upload: Uploader) -> Tensor:
        batch = torch.empty(len(items), 3, *self.geometry.crop, device=self.device)
        jpegs = [place for place, item in enumerate(items) if item.dim() == 1]
        finished = [place for place, item in enumerate(items) if item.dim() == 3]
        if finished:
            batch[finished] = upload(upload.pin(torch.stack([items[place] for place in finished])))
        by_size: dict[Any, dict[int, Tensor]] = defaultdict(dict)
        for place, image in zip(jpegs, self._decode([items[place] for place in jpegs]), strict=True):
            by_size[image.shape][place] = image
        for images in by_size.values():
            batch[list(images)] = self._resize(torch.stack(list(images.values())))
        return batch

    def _decode(self, files: list[Tensor]) -> list[Tensor]:
        try:
            return io.decode_jpeg(files, io.ImageReadMode.RGB, self.device) if files else []
        except RuntimeError:  # nvJPEG refuses some rare but valid encodings
            return [io.decode_jpeg(file, io.ImageReadMode.RGB).to(self.device) for file in files]

    def _resize(self, images: Tensor) -> Tensor:
        height, width = images.shape[-2:]
        size = self.geometry.resize
        if isinstance(size, int):
            size = (size, int(size * width / height)) if height <= width else (int(size * height / width), size)
        images = interpolate(images.float(), size, mode=self.geometry.interpolation, antialias=True)
        crop_height, crop_width = self.geometry.crop
        whole_number = round if self.geometry.rounds_crop else math.floor
        top = whole_number((size[0] - crop_height) / 2)
        left = whole_number((size[1] - crop_width) / 2)
        images = images[..., top : top + crop_height, left : left + crop_width]
        return (images.round().clamp(0, 255) - self.mean) / self.std
