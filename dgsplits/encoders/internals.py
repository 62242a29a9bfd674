"""torch's private operators may change in any release, so each use of them is tried before it is trusted."""

import logging
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

from dgsplits.errors import first_line

logger = logging.getLogger(__name__)


@cache
def still_works(trial: Callable[[], tuple[Tensor, Tensor]]) -> bool:
    """`trial` gives one small result by the fast route and by the plain one. The random state is left as it was."""
    try:
        with torch.random.fork_rng([]):
            torch.testing.assert_close(*trial(), rtol=1e-3, atol=1e-3)
    except Exception as error:  # a changed operator may fail in any way
        logger.warning("A shortcut does not work in this torch, so a slower route is taken: %s", first_line(error))
        return False
    return True
