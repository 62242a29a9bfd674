"""DomainBed's flip, colour jitter and grayscale on a whole batch, each image with a draw of its own.

The arithmetic is that of torchvision's functions on floats. The draws stay on the host, so that choosing the images
for an operation never waits for the device.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

BRIGHTNESS, CONTRAST, SATURATION, HUE = range(4)  # as torchvision numbers them
DISTORTION_DRAWS = 10
_GRAYSCALE_CHANCE = 0.1


@dataclass(frozen=True)
class Distortions:
    """Each array has a line for each image."""

    flips: np.ndarray
    grays: np.ndarray
    changes: np.ndarray  # by operation: its factor less 1 or, for the hue, the share of a turn
    orders: np.ndarray  # the four operations, first to last

    @classmethod
    def of(cls, draws: np.ndarray, strength: float) -> Self:
        """`draws` has `DISTORTION_DRAWS` uniform numbers for each image."""
        return cls(
            flips=draws[:, 0] < 0.5,
            grays=draws[:, 1] < _GRAYSCALE_CHANCE,
            changes=(strength * (2 * draws[:, 2:6] - 1)).astype(np.float32),
            orders=draws[:, 6:10].argsort(1),
        )


def distort(pixels: Tensor, distortions: Distortions, changes_colours: bool) -> Tensor:
    """From bytes to floats between 0 and 255, both by image, channel, row and column."""
    images = pixels.to(torch.float32, memory_format=torch.contiguous_format)
    flipped = _places(distortions.flips, images)
    images.index_copy_(0, flipped, images.index_select(0, flipped).flip(-1))
    if changes_colours:
        _jitter(images, distortions)
        grayed = _places(distortions.grays, images)
        images.index_copy_(0, grayed, _gray(images.index_select(0, grayed)).expand(-1, 3, -1, -1))
    return images


def _jitter(images: Tensor, distortions: Distortions) -> None:
    """Every image takes its three blends in three rounds, and turns its hue in one of the four gaps around them."""
    orders = distortions.orders
    blends = orders[orders != HUE].reshape(-1, 3)
    for turn in range(4):
        turning = orders[:, turn] == HUE
        if turning.any():
            places = _places(turning, images)
            shifts = _per_image(distortions.changes[turning, HUE], images)
            images.index_copy_(0, places, _turn_hue(images.index_select(0, places), shifts))
        if turn < 3:
            operations = blends[:, turn]
            _blend(images, operations, distortions.changes[np.arange(len(images)), operations])


def _blend(images: Tensor, operations: np.ndarray, changes: np.ndarray) -> None:
    """Brightness moves an image away from black, contrast from its mean gray, and saturation from its gray self."""
    gray = _gray(images)
    mean_gray = gray.mean((2, 3), keepdim=True)
    offset = gray.mul_(_per_image(-changes * (operations == SATURATION), images))
    offset.add_(mean_gray * _per_image(-changes * (operations == CONTRAST), images))
    torch.addcmul(offset, images, _per_image(1 + changes, images), out=images).clamp_(0, 255)


def _turn_hue(images: Tensor, shifts: Tensor) -> Tensor:
    """A turn keeps a pixel's highest and lowest values, so it needs no full trip through HSV."""
    red, green, blue = images.split(1, dim=1)
    highest = torch.maximum(red, green).clamp_(min=blue)
    chroma = highest - torch.minimum(red, green).clamp_(max=blue)
    from_green = (blue - red).add_(chroma, alpha=2)
    from_blue = (red - green).add_(chroma, alpha=4)
    sixths = torch.where(red == highest, green - blue, torch.where(green == highest, from_green, from_blue))
    hue = sixths.div_(chroma.clamp(min=1e-6).mul_(6)).add_(shifts)
    # A channel is at its lowest within a sixth of a turn of the hue opposite its own, and at its highest from a third.
    own_hues = torch.arange(3, device=images.device).view(3, 1, 1) / 3
    from_opposite = (hue + (2 - own_hues)).frac_().sub_(0.5).abs_()  # the whole turns keep `frac` positive
    rise = from_opposite.mul_(6).sub_(2).clamp_(-1, 0)
    return torch.addcmul(highest, rise, chroma, out=rise)


def _gray(images: Tensor) -> Tensor:
    red, green, blue = images.split(1, dim=1)
    return red.mul(0.2989).add_(green, alpha=0.587).add_(blue, alpha=0.114)


def _places(chosen: np.ndarray, images: Tensor) -> Tensor:
    return torch.from_numpy(np.flatnonzero(chosen)).to(images.device, non_blocking=True)


def _per_image(values: np.ndarray, images: Tensor) -> Tensor:
    return torch.from_numpy(values).view(-1, 1, 1, 1).to(images.device, non_blocking=True)
