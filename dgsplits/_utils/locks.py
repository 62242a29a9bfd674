"""The one way in which processes take turns at a file or a folder."""

import errno
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, SoftFileLock, Timeout

from dgsplits.errors import DgsplitsError

logger = logging.getLogger(__name__)
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)
_QUIET_SECONDS = 10


class BusyError(DgsplitsError):
    """Another process holds the lock."""


@contextmanager
def file_lock(path: Path, wait: bool = True) -> Iterator[None]:
    """Where the file system has no locks, as on NFS without its daemon, a marker file stands for one."""
    with ExitStack() as held:
        try:
            held.enter_context(FileLock(path, timeout=-1 if wait else 0))
        except Timeout:
            raise BusyError(f"Another process is working in {path.parent}.") from None
        except (OSError, NotImplementedError) as error:  # the latter is an older filelock's ENOSYS
            if getattr(error, "errno", errno.ENOSYS) not in _NO_LOCKS:
                raise
            held.callback(_acquire_marker(path.with_name(f"{path.name}.held"), wait).release)
        yield


def _acquire_marker(path: Path, wait: bool) -> SoftFileLock:
    """A job that is killed leaves its marker, and from another machine that cannot be told from a live one."""
    marker = SoftFileLock(path)
    try:
        marker.acquire(timeout=_QUIET_SECONDS if wait else 0)
    except Timeout:
        held = f"Another process is working in {path.parent}. If it was killed, delete {path}."
        if not wait:
            raise BusyError(held) from None
        logger.warning("Waiting. %s", held)
        marker.acquire()
    return marker
