"""The hot path: image files in, embeddings out."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dgsplits._utils.workers import map_ahead
from dgsplits.encoders.cpu_linear import Int8Linear, OneDnnLinear
from dgsplits.encoders.model import Model, default_device
from dgsplits.encoders.on_device import CAN_DECODE, DevicePreprocessor, Uploader
from dgsplits.encoders.precision import full_fp32
from dgsplits.images import DECODER_VERSION, decode

_AUTOCAST = {"bf16": torch.bfloat16, "fp16": torch.float16}
# A CPU is fastest when a batch's activations fit its cache: about four images for a ViT-B.
_CPU_BATCH_PARAMETERS = 360_000_000
_CUDA_BATCH = 128


def _cpu_batch_size(model: Model) -> int:
    parameter_count = sum(parameter.numel() for parameter in model.tower.parameters())
    fitting = _CPU_BATCH_PARAMETERS // max(parameter_count, 1)
    return min(128, max(2, fitting))


class Engine:
    """In reduced precision on CUDA, JPEG decoding and resizing move to the device as well (`on_device`)."""

    def __init__(
        self, model: Model, precision: str = "fp32", compile: bool = False, on_device: bool | None = None
    ) -> None:
        self.model = model
        self.precision = precision
        self.compiled = compile
        self.device = torch.device("cpu") if precision == "int8" else default_device()
        is_cuda = self.device.type == "cuda"
        if on_device is None:
            on_device = is_cuda and precision != "fp32" and CAN_DECODE
        self.preprocessor = DevicePreprocessor(model, self.device) if on_device and model.geometry else None
        self.batch_size = _CUDA_BATCH if is_cuda else _cpu_batch_size(model)
        self._linear = Int8Linear() if precision == "int8" else OneDnnLinear()
        self._tower: Callable[[Tensor], Tensor] = torch.compile(model.tower) if compile else model.tower

    def identity(self) -> dict[str, Any]:
        """Everything but the image that an embedding depends on."""
        where = {"decoded_and_resized_on": self.device.type} if self.preprocessor else {}
        return {
            "weights": self.model.weights_digest,
            "architecture": self.model.architecture,
            "decoder": DECODER_VERSION,
            "preprocessing": self.model.preprocessing | where,
            "precision": self.precision,
        }

    def encode(self, batches: Iterable[Sequence[str]], read: Callable[[str], bytes]) -> Iterator[np.ndarray]:
        self.model.tower.to(self.device).eval()
        upload = Uploader(self.device)

        def prepare(batch: Sequence[str]) -> Any:
            if self.preprocessor:
                return self.preprocessor.on_host(read(key) for key in batch)
            return upload.pin(torch.stack([self.model.preprocess(decode(read(key))) for key in batch]))

        running = None
        for prepared in map_ahead(prepare, batches):
            pixels = self.preprocessor.on_device(prepared, upload) if self.preprocessor else upload(prepared)
            # A GPU works on the last batch while this one is copied; only now is its result waited for.
            finished = None if running is None else running.cpu().numpy()
            running = self._forward(pixels)
            if finished is not None:
                yield finished
        if running is not None:
            yield running.cpu().numpy()

    def _forward(self, pixels: Tensor) -> Tensor:
        count = len(pixels)
        if self.compiled and count < self.batch_size:  # another shape would compile again
            pixels = torch.cat([pixels, pixels.new_zeros(self.batch_size - count, *pixels.shape[1:])])
        with torch.inference_mode(), full_fp32(), self._arithmetic():
            return self._tower(pixels)[:count].float()

    def _arithmetic(self) -> AbstractContextManager[Any]:
        stack = ExitStack()
        if self.precision in _AUTOCAST:
            stack.enter_context(torch.autocast(self.device.type, _AUTOCAST[self.precision]))
        elif self.precision == "int8" or (self.device.type == "cpu" and not self.compiled):
            stack.enter_context(self._linear)
        return stack
