"""Learn from test images what a model's processor does to pixel values, and whether its features repeat."""

from dataclasses import replace

import numpy as np
import torch
from PIL import Image

from dgsplits.encoders.model import IMAGENET_MEAN, IMAGENET_STD, ChannelOrder, Model
from dgsplits.errors import DgsplitsError, first_line

NOT_REPEATABLE = "gives other features each time for the same image. Turn off any random masking or noise in it."
_COLOURS = np.array([[[230, 120, 20], [10, 200, 90]], [[60, 30, 250], [140, 170, 110]]], np.uint8)
_ORDERS: dict[ChannelOrder, slice] = {"rgb": slice(None), "bgr": slice(None, None, -1)}
_TOLERANCE = 0.5 / 255


def with_measured_inputs(model: Model) -> Model:
    """A processor's stated mean and deviation may be unused, used twice or offset, so its output decides."""
    black, white, seen = (
        _processed(model, colours) for colours in (np.zeros_like(_COLOURS), np.full_like(_COLOURS, 255), _COLOURS)
    )
    if seen.shape == _COLOURS.shape and (white != black).all():
        std = 1 / (white - black)[0, 0]
        mean = -black[0, 0] * std
        for order, channels in _ORDERS.items():
            if not np.allclose((seen * std + mean)[..., channels], _COLOURS / 255, atol=_TOLERANCE):
                continue
            measured = np.stack([mean[channels], std[channels]]).round(7)
            if order == "rgb" and _is_stated(model, measured):
                return model
            return replace(
                model, mean=measured[0].tolist(), std=measured[1].tolist(), channel_order=order, geometry=None
            )
    return replace(model, mean=IMAGENET_MEAN, std=IMAGENET_STD, channel_order=None, geometry=None)


def _is_stated(model: Model, measured: np.ndarray) -> bool:
    has_three = np.shape(model.mean) == np.shape(model.std) == (3,)
    return has_three and np.allclose([model.mean, model.std], measured, atol=1e-4)


def _processed(model: Model, colours: np.ndarray) -> np.ndarray:
    """What becomes of an image with a colour in each quarter, read where no resizing or central crop blurs them."""
    side = max(model.image_size, 64)
    pixels = model.preprocess(Image.fromarray(colours).resize((side, side), Image.Resampling.NEAREST))
    rows, columns = ([length // 8, 7 * length // 8] for length in pixels.shape[-2:])
    return pixels[..., rows, :][..., columns].movedim(0, -1).double().numpy()


def feature_width(model: Model, image_size: int) -> int:
    """It refuses a backbone that cannot take this size, or that is random in evaluation."""
    pixels = torch.arange(3 * image_size**2).sin().view(1, 3, image_size, image_size)
    try:
        with torch.no_grad():
            first = model.tower(pixels)
            second = model.tower(pixels)
    except (RuntimeError, ValueError, AssertionError) as error:
        raise DgsplitsError(
            f"--backbone {model.name} cannot take --image-size {image_size}: {first_line(error)}"
        ) from error
    if (first - second).norm() > 1e-4 * first.norm():
        raise DgsplitsError(f"--backbone {model.name} {NOT_REPEATABLE}")
    return first.shape[1]
