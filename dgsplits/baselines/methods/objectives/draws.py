"""A method's random draws are made on the host, and used on the device."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor


def sent(values: ArrayLike, like: Tensor) -> Tensor:
    """On the device of `like`, without the wait that `new_tensor` or a list of indices would cause."""
    return torch.from_numpy(np.asarray(values)).to(like.device, non_blocking=True)
