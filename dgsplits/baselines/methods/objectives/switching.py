"""For methods whose loss changes at the step that their option `switch_step` gives."""

from typing import Any

from dgsplits.baselines.methods.base import Objective


class Switched(Objective):
    @classmethod
    def starts_after(cls, options: Any) -> int:
        return options.switch_step

    def resets_optimizer(self, step: int) -> bool:
        return step == self.options.switch_step  # Adam's moments do not survive the jump in gradient size
