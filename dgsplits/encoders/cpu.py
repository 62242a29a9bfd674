"""What suits this machine's CPU. Nothing here is chosen by a timing, so one machine always gives the same bits."""

import ctypes
import platform
from pathlib import Path

import torch

from dgsplits._utils.workers import core_count

_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3


def mkl_is_slow() -> bool:
    """MKL leaves the AVX-512 of an AMD CPU unused, where oneDNN uses it. On a Xeon, oneDNN is the slower."""
    return torch.backends.cpu.get_cpu_capability() == "AVX512" and "AuthenticAMD" in _description()


def _description() -> str:
    return Path("/proc/cpuinfo").read_text() if platform.system() == "Linux" else platform.processor()


def keep_threads_to_quota() -> None:
    """torch starts a thread for each of the machine's cores, even in a container that may use only a few."""
    if torch.get_num_threads() > core_count():
        torch.set_num_threads(core_count())


def keep_freed_memory() -> None:
    """glibc gives back each layer's temporaries, and faulting them in again takes up to a fifth of the time."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 2**29)
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 2**25)
