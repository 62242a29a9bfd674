"""The precisions that a model can run in, and what it takes to make fp32 mean fp32."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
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
        for setting in settings:
            if setting.fp32_precision != "ieee":
                restore.callback(setattr, setting, "fp32_precision", setting.fp32_precision)
                setting.fp32_precision = "ieee"
        yield
