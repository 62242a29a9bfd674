"""The variables by which a launcher such as torchrun numbers its processes, and which job scripts leave behind."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager

from dgsplits.baselines import processes
from dgsplits.errors import DgsplitsError

logger = logging.getLogger(__name__)
_NEEDED_TO_MEET = ("RANK", "MASTER_ADDR", "MASTER_PORT")
# accelerate looks for other processes if it finds any of these.
_SIZES = ("WORLD_SIZE", "PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE")


@contextmanager
def without_leftover_ranks() -> Iterator[None]:
    """Keep a lone process from waiting for others that nobody started."""
    if processes.world_size() > 1:
        _check_group()
        yield
        return
    hidden = {name: os.environ.pop(name) for name in ("LOCAL_RANK", *_SIZES) if name in os.environ}
    if sizes := [f"{name}={hidden[name]}" for name in _SIZES if hidden.get(name, "") not in ("", "1")]:
        logger.warning("This process trains alone, despite %s. To share a run, use torchrun.", ", ".join(sizes))
    try:
        yield
    finally:
        os.environ.update(hidden)


def _check_group() -> None:
    claim = f"LOCAL_RANK and WORLD_SIZE make this one of {processes.world_size()} processes"
    fix = "To train alone, unset both. To share a run, use torchrun."
    if missing := [name for name in _NEEDED_TO_MEET if not os.environ.get(name)]:
        raise DgsplitsError(f"{claim}, which cannot meet without {', '.join(missing)}. {fix}")
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        logger.warning("%s, so it waits for the others. %s", claim, fix)
