"""Stop a run whose loss is not finite, without waiting for the device at each step."""

import torch
from torch import Tensor

from dgsplits.errors import DgsplitsError


class LossWatch:
    """Holds the latest losses where they are, and reads them all at once: when asked, or when it has `most`."""

    def __init__(self, most: int) -> None:
        self.most = most
        self.unread: list[Tensor] = []
        self.last_step = 0

    def add(self, loss: Tensor, step: int) -> None:
        self.unread.append(loss)
        self.last_step = step
        if len(self.unread) >= self.most:
            self.check()

    def check(self) -> None:
        if not self.unread:
            return
        losses = torch.stack(self.unread).cpu()
        self.unread = []
        if faults := (~losses.isfinite()).nonzero().flatten().tolist():
            step = self.last_step - len(losses) + 1 + faults[0]
            raise DgsplitsError(
                f"The loss is not finite ({losses[faults[0]].item()}) at step {step}, so the run stopped. "
                "Try a lower learning rate or penalty weight, with --set."
            )
