# The public names. lazy_loader reads this file, and imports each name at its first use.

from .combining.run import combine
from .importing.run import import_runs
from .methods.adaptation.base import Adaptation, AdaptationOptions
from .methods.averaging.base import Averager
from .methods.averaging.beta import BetaAverage
from .methods.averaging.mpa import Mpa
from .methods.averaging.swad import Swad
from .methods.averaging.wise_ft import WiseFt
from .methods.base import Batch, Case, Context, Need, Objective, Options, Schedule, between, log_uniform, one_of
from .methods.registry import list_methods, register
from .modeling.predictor import load_run
from .sweeps.execute import sweep
from .sweeps.planning import plan
from .table_of_runs import table
from .training.run import train

__all__ = [
    "Adaptation",
    "AdaptationOptions",
    "Averager",
    "Batch",
    "BetaAverage",
    "Case",
    "Context",
    "Mpa",
    "Need",
    "Objective",
    "Options",
    "Schedule",
    "Swad",
    "WiseFt",
    "between",
    "combine",
    "import_runs",
    "list_methods",
    "load_run",
    "log_uniform",
    "one_of",
    "plan",
    "register",
    "sweep",
    "table",
    "train",
]
