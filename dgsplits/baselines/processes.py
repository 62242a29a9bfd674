"""The little that a run needs to work beside other processes, as under torchrun."""

import os
from collections.abc import Sequence
from typing import TypeVar

import torch
from torch import Tensor, distributed

from dgsplits._utils.workers import core_count
from dgsplits.encoders.cpu import keep_threads_to_quota

T = TypeVar("T")
_granted_cores: int | None = None


def rank() -> int:
    return int(os.environ.get("RANK") or 0) if world_size() > 1 else 0


def world_size() -> int:
    return int(os.environ.get("WORLD_SIZE") or 1) if "LOCAL_RANK" in os.environ else 1


def grant_cores(count: int) -> None:
    """Tell a process of a sweep how many cores are its share."""
    global _granted_cores
    _granted_cores = count


def own_cores() -> int:
    on_this_machine = int(os.environ.get("LOCAL_WORLD_SIZE") or 0) or world_size()
    return _granted_cores or max(1, core_count() // on_this_machine)


def join() -> torch.device:
    """Enter the process group, if any, and return this process's device."""
    from accelerate import PartialState

    keep_threads_to_quota()
    if world_size() > 1:
        return PartialState(cpu=not torch.cuda.is_available()).device
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def barrier() -> None:
    if world_size() > 1:
        distributed.barrier()


def average(tensors: Sequence[Tensor]) -> None:
    """Replace each tensor by its mean over the processes."""
    if world_size() > 1 and tensors:
        flat = torch.cat([tensor.flatten() for tensor in tensors])
        distributed.all_reduce(flat)
        for tensor, total in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
            tensor.copy_(total.view(tensor.shape) / world_size())


def gather(value: T) -> list[T]:
    values = [value] * world_size()
    if world_size() > 1:
        distributed.all_gather_object(values, value)
    return values


def leave() -> None:
    if world_size() > 1 and distributed.is_initialized():
        distributed.destroy_process_group()
