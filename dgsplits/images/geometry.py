"""A model's resize and centre crop in Pillow alone, so that a worker process needs no torch."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from PIL import Image

from dgsplits.images.decoding import decode

INTERPOLATIONS = {"bilinear": Image.Resampling.BILINEAR, "bicubic": Image.Resampling.BICUBIC}


@dataclass(frozen=True)
class Geometry:
    resize: int | tuple[int, int]  # the short side, or height and width
    crop: tuple[int, int]
    interpolation: str
    rounds_crop: bool  # torchvision rounds an odd margin, transformers floors it

    def pixels(self, files: Sequence[bytes]) -> Iterator[bytes]:
        """Each image's bytes, by row, column and channel."""
        for data in files:
            yield self._fit(decode(data)).tobytes()

    def _fit(self, image: Image.Image) -> Image.Image:
        height, width = self._resized_shape(image.height, image.width)
        resized = image.resize((width, height), INTERPOLATIONS[self.interpolation])
        crop_height, crop_width = self.crop
        whole_number = round if self.rounds_crop else math.floor
        top = whole_number((height - crop_height) / 2)
        left = whole_number((width - crop_width) / 2)
        return resized.crop((left, top, left + crop_width, top + crop_height))

    def _resized_shape(self, height: int, width: int) -> tuple[int, int]:
        if not isinstance(self.resize, int):
            return self.resize
        if height <= width:
            return self.resize, int(self.resize * width / height)
        return int(self.resize * height / width), self.resize
