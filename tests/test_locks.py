"""Processes take turns, whether or not the file system has locks."""

import errno
import os

import pytest

from dgsplits._utils.files import scratch_dir
from dgsplits._utils.locks import BusyError, file_lock

fcntl = pytest.importorskip("fcntl")


def fail_with(monkeypatch, code):
    def flock(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "flock", flock)


@pytest.mark.filterwarnings("ignore:flock not supported")
@pytest.mark.parametrize("code", [None, errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP])
def test_a_lock_keeps_others_out_until_it_is_released(code, monkeypatch, tmp_path):
    if code:
        fail_with(monkeypatch, code)
    with file_lock(tmp_path / "lock"), pytest.raises(BusyError), file_lock(tmp_path / "lock", wait=False):
        pass
    with file_lock(tmp_path / "lock", wait=False), scratch_dir(tmp_path) as live, scratch_dir(tmp_path):
        assert live.is_dir()


def test_a_marker_in_the_way_is_named(monkeypatch, tmp_path):
    fail_with(monkeypatch, errno.ENOLCK)
    with (
        file_lock(tmp_path / "lock"),
        pytest.raises(BusyError, match=r"lock\.held"),
        file_lock(tmp_path / "lock", False),
    ):
        pass


def test_another_fault_is_not_taken_for_a_lack_of_locks(monkeypatch, tmp_path):
    fail_with(monkeypatch, errno.EIO)
    with pytest.raises(OSError, match=os.strerror(errno.EIO)), file_lock(tmp_path / "lock"):
        pass
