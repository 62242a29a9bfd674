"""Train the baselines of both papers against a release."""

from typing import TYPE_CHECKING

from dgsplits._lazy import lazy_getattr

if TYPE_CHECKING:
    from dgsplits.baselines.averaging.base import Averager
    from dgsplits.baselines.averaging.beta import BetaAverage
    from dgsplits.baselines.averaging.mpa import Mpa
    from dgsplits.baselines.averaging.swad import Swad
    from dgsplits.baselines.averaging.wise_ft import WiseFt
    from dgsplits.baselines.parts import Batch, Context, Objective, Options, Schedule
    from dgsplits.baselines.predictor import load_run
    from dgsplits.baselines.registry import list_methods, register
    from dgsplits.baselines.run import train
    from dgsplits.baselines.sweeps.execute import sweep
    from dgsplits.baselines.sweeps.planning import plan
    from dgsplits.baselines.sweeps.tabulate import table

__all__ = [
    "Averager",
    "Batch",
    "BetaAverage",
    "Context",
    "Mpa",
    "Objective",
    "Options",
    "Schedule",
    "Swad",
    "WiseFt",
    "list_methods",
    "load_run",
    "plan",
    "register",
    "sweep",
    "table",
    "train",
]
__getattr__ = lazy_getattr(
    __name__,
    {
        "Batch": "parts",
        "Context": "parts",
        "Objective": "parts",
        "Schedule": "parts",
        "Options": "parts",
        "Averager": "averaging.base",
        "Mpa": "averaging.mpa",
        "Swad": "averaging.swad",
        "BetaAverage": "averaging.beta",
        "WiseFt": "averaging.wise_ft",
        "list_methods": "registry",
        "register": "registry",
        "load_run": "predictor",
        "train": "run",
        "sweep": "sweeps.execute",
        "plan": "sweeps.planning",
        "table": "sweeps.tabulate",
    },
)
