"""Change what a logger says for a while."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def logging_from(level: int, name: str) -> Iterator[None]:
    """The logger `name` drops whatever is below `level`."""
    logger = logging.getLogger(name)
    before = logger.level
    logger.setLevel(level)
    try:
        yield
    finally:
        logger.setLevel(before)
