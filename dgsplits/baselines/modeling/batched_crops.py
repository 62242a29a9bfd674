"""Crop and resize many images of mixed sizes at once, in a number of operations that does not grow with theirs."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

_MOST_PIXELS = 2**25  # that are gathered at once, at 23 bytes each. It holds 96 crops of 590 by 590


def resized_crops(pixels: Tensor, windows: np.ndarray, size: int) -> Tensor:
    """Bytes by image, channel, row and column, within one level of torchvision's antialiased bilinear resize.

    `pixels` has a line for each pixel of the dataset. A line of `windows` has the place of a crop's first pixel,
    the width of its image, and its own height and width.
    """
    crops = pixels.new_empty(len(windows), 3, size, size)
    for group in _groups(windows[:, 2:]):
        height, width = windows[group, 2:].max(0).tolist()
        sent = torch.from_numpy(np.column_stack([group, windows[group]])).to(pixels.device, non_blocking=True)
        places, starts, strides, heights, widths = sent.T[:, :, None, None]
        # A smaller crop repeats its edge, where its weights are 0.
        rows = torch.arange(height, device=pixels.device)[:, None].minimum(heights - 1)
        columns = torch.arange(width, device=pixels.device).minimum(widths - 1)
        gathered = pixels[starts + rows * strides + columns].permute(0, 3, 1, 2)
        images = gathered.to(torch.float32, memory_format=torch.contiguous_format)
        narrowed = images.flatten(1, 2) @ _resizing(widths, width, size).mT
        resized = _resizing(heights, height, size)[:, None] @ narrowed.unflatten(1, (3, height))
        crops.index_copy_(0, places.flatten(), resized.round_().to(torch.uint8))
    return crops


def _resizing(lengths: Tensor, longest: int, size: int) -> Tensor:
    """For each crop and each output pixel, a triangle of weights over the crop's pixels along one axis."""
    scales = lengths / size
    centres = (torch.arange(size, device=lengths.device)[:, None] + 0.5) * scales
    sources = torch.arange(longest, device=lengths.device) + 0.5
    weights = (1 - (sources - centres).abs() / scales.clamp(min=1)).clamp(min=0) * (sources < lengths)
    return weights / weights.sum(-1, keepdim=True)


def _groups(shapes: np.ndarray) -> Iterator[np.ndarray]:
    """One, unless padding every crop to the largest would take too much memory."""
    waiting = shapes.max(1).argsort()
    while len(waiting):
        padded = np.maximum.accumulate(shapes[waiting]).prod(1) * np.arange(1, len(waiting) + 1)
        count = max(1, int((padded <= _MOST_PIXELS).sum()))
        yield waiting[:count]
        waiting = waiting[count:]
