"""The precisions that a model can run in, and what it takes to make fp32 mean fp32."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch

from dgsplits.errors import DgsplitsError, check_choice

PRECISIONS = ("fp32", "bf16", "fp16", "int8")


def usable_precisions() -> tuple[str, ...]:
    return tuple(name for name in PRECISIONS if not _lacking(name))


def check_precision(precision: str) -> None:
    check_choice("--precision", precision, PRECISIONS)
    if lacking := _lacking(precision):
        raise DgsplitsError(
            f"--precision {precision} needs {lacking}. This machine can run: {', '.join(usable_precisions())}."
        )


def _lacking(precision: str) -> str | None:
    if precision == "fp16" and not torch.cuda.is_available():
        return "a CUDA device"
    if precision == "int8" and not torch.backends.mkldnn.is_available():
        return "a build of PyTorch with oneDNN"
    return None


@contextmanager
def full_fp32() -> Iterator[None]:
    """Keep fp32 products out of TF32, cuDNN's default, and out of bf16. The caller's settings come back afterwards."""
    backends: Any = torch.backends
    # Parents come first. A setting that merely follows its parent is then left alone, and still follows it later.
    settings = [backends, backends.cudnn, backends.cudnn.conv, backends.cudnn.rnn, backends.cuda.matmul]
    settings += [backends.mkldnn.conv, backends.mkldnn.matmul]
    with ExitStack() as restore:
        _turn_off_older_switches(restore)
        for setting in settings:
            if setting.fp32_precision != "ieee":
                restore.callback(setattr, setting, "fp32_precision", setting.fp32_precision)
                setting.fp32_precision = "ieee"
        yield


def _turn_off_older_switches(restore: ExitStack) -> None:
    """torch refuses to read these while they disagree with `fp32_precision`, and `cudnn.flags` reads one.

    One that the caller has already left unreadable stays as it is.
    """
    backends: Any = torch.backends
    with suppress(RuntimeError):
        if backends.cudnn.allow_tf32:
            restore.callback(setattr, backends.cudnn, "allow_tf32", True)
            backends.cudnn.allow_tf32 = False
    with suppress(RuntimeError):
        if (products := torch.get_float32_matmul_precision()) != "highest":
            for setting in (backends.cuda.matmul, backends.mkldnn.matmul):  # the switch writes to both
                restore.callback(setattr, setting, "fp32_precision", setting.fp32_precision)
            restore.callback(torch.set_float32_matmul_precision, products)
            torch.set_float32_matmul_precision("highest")
