"""The hot path: image files in, embeddings out."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dgsplits._utils.workers import core_count, map_ahead
from dgsplits.encoders.cpu import keep_freed_memory, keep_threads_to_quota, mkl_is_slow
from dgsplits.encoders.cpu_linear import INT8_VERSION, Bf16Weights, Int8Linear, OneDnnLinear
from dgsplits.encoders.model import Model, default_device
from dgsplits.encoders.pixel_feed import ByteFeed, CheckpointFeed, Reader
from dgsplits.encoders.precision import full_fp32
from dgsplits.images import DECODER_VERSION, decode

_AUTOCAST = {"bf16": torch.bfloat16, "fp16": torch.float16}
# A CPU is fastest when a batch's activations fit its cache: about four images for a ViT-B.
_CPU_BATCH_PARAMETERS = 360_000_000
_LEAST_CPU_BATCH = 2
_LEAST_BF16_BATCH = 16  # bf16 products are so quick that fetching the weights would outweigh a smaller batch
_CUDA_BATCH = 128
_MAX_DECODING_PROCESSES = 32


def batch_size_on(device_type: str, model: Model, precision: str) -> int:
    if device_type == "cuda":
        return _CUDA_BATCH
    parameter_count = sum(parameter.numel() for parameter in model.tower.parameters())
    fitting = _CPU_BATCH_PARAMETERS // max(parameter_count, 1)
    least = _LEAST_BF16_BATCH if precision == "bf16" else _LEAST_CPU_BATCH
    return min(128, max(least, fitting))


def _linear_layers(device_type: str, precision: str, compiled: bool) -> AbstractContextManager[Any]:
    """Only int8 has arithmetic of its own. The others differ as two devices do, in rounding, so share a cache key."""
    if precision == "int8":
        return Int8Linear()
    if device_type != "cpu" or compiled:
        return nullcontext()
    if precision == "bf16":
        return Bf16Weights()
    return OneDnnLinear() if mkl_is_slow() else nullcontext()


class Engine:
    """In bf16 and fp16, Pillow takes the place of the checkpoint's preprocessing, so that it keeps up with a GPU.

    It then works in `processes` workers: by default, one for each core beside a GPU, and none on a CPU.
    """

    def __init__(
        self, model: Model, precision: str = "fp32", compile: bool = False, processes: int | None = None
    ) -> None:
        keep_threads_to_quota()
        self.model = model
        self.precision = precision
        self.compiled = compile
        self.device = torch.device("cpu") if precision == "int8" else default_device()
        self.batch_size = batch_size_on(self.device.type, model, precision)
        self.feed: CheckpointFeed | ByteFeed = CheckpointFeed(model, self.device)
        self._threads = None
        if precision in _AUTOCAST and model.geometry:
            if processes is None:
                processes = core_count() if self.device.type == "cuda" else 0
            self._threads = min(processes, _MAX_DECODING_PROCESSES)  # each keeps one process busy
            self.feed = ByteFeed(model, self.device, self._threads)
        self._linear = _linear_layers(self.device.type, precision, compile)
        self._tower: Callable[[Tensor], Tensor] = torch.compile(model.tower) if compile else model.tower

    def identity(self) -> dict[str, Any]:
        """Everything but the image that an embedding depends on. It is the same on any device."""
        resizing = {"resized_by": "pillow"} if isinstance(self.feed, ByteFeed) else {}
        arithmetic = {"int8": INT8_VERSION} if self.precision == "int8" else {}
        return {
            "weights": self.model.weights_digest,
            "architecture": self.model.architecture,
            "decoder": DECODER_VERSION,
            "preprocessing": self.model.preprocessing | resizing,
            "precision": self.precision,
            **arithmetic,
        }

    def encode(self, batches: Iterable[Sequence[str]], read: Reader) -> Iterator[np.ndarray]:
        """The fast path, unchecked. What is kept or published comes through `self_check`."""
        self.model.tower.to(self.device).eval()
        if self.device.type == "cpu":
            keep_freed_memory()
        running = None
        for prepared in map_ahead(lambda batch: self.feed.on_host(batch, read), batches, self._threads):
            pixels = self.feed.on_device(prepared)
            # A GPU worked on the last batch while this one was prepared; only now is its result waited for.
            finished = None if running is None else running.cpu().numpy()
            running = self._forward(pixels)
            if finished is not None:
                yield finished
        if running is not None:
            yield running.cpu().numpy()

    def encode_plainly(self, keys: Sequence[str], read: Reader) -> np.ndarray:
        """The checkpoint's own preprocessing and the model as it is, in fp32, with no thread and no queued copy."""
        pixels = torch.stack([self.model.preprocess(decode(read(key))) for key in keys])
        tower = self.model.tower.to(self.device).eval()
        with torch.inference_mode(), full_fp32(), torch.autocast(self.device.type, enabled=False):
            return tower(pixels.to(self.device)).cpu().numpy()

    def _forward(self, pixels: Tensor) -> Tensor:
        count = len(pixels)
        if self.compiled and count < self.batch_size:  # another shape would compile again
            pixels = torch.cat([pixels, pixels.new_zeros(self.batch_size - count, *pixels.shape[1:])])
        with torch.inference_mode(), full_fp32(), self._autocast(), self._linear:
            return self._tower(pixels)[:count].float()

    def _autocast(self) -> AbstractContextManager[Any]:
        if self.precision in _AUTOCAST:
            return torch.autocast(self.device.type, _AUTOCAST[self.precision])
        return nullcontext()
