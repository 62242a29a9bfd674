"""IP/OOP and class-wise splits, metrics and baselines for domain generalization.

The public surface is `__all__` here, in `dgsplits.baselines` and in `dgsplits.analysis`.
"""

from pathlib import Path
from typing import TYPE_CHECKING

from dgsplits._lazy import lazy_getattr

if TYPE_CHECKING:
    from dgsplits import analysis, baselines
    from dgsplits.errors import DgsplitsError
    from dgsplits.metrics.ipoop.scoring import accuracy
    from dgsplits.pipelines.build import build
    from dgsplits.pipelines.cwdg import cwdg
    from dgsplits.pipelines.demo import demo
    from dgsplits.pipelines.evaluate import compare, evaluate, make_compute_metrics
    from dgsplits.pipelines.resplit import resplit
    from dgsplits.release.diff import diff
    from dgsplits.release.load import load
    from dgsplits.release.push import push
    from dgsplits.release.push_metric import push_metric
    from dgsplits.release.read import Release
    from dgsplits.release.verify import verify
    from dgsplits.sources.listing import SourceOptions

__all__ = [
    "DgsplitsError",
    "Release",
    "SourceOptions",
    "accuracy",
    "analysis",
    "baselines",
    "build",
    "compare",
    "cwdg",
    "demo",
    "diff",
    "evaluate",
    "load",
    "make_compute_metrics",
    "metric_path",
    "push",
    "push_metric",
    "resplit",
    "verify",
]
__getattr__ = lazy_getattr(
    __name__,
    {
        "DgsplitsError": "errors",
        "Release": "release.read",
        "SourceOptions": "sources.listing",
        "accuracy": "metrics.ipoop.scoring",
        "analysis": "analysis",
        "baselines": "baselines",
        "build": "pipelines.build",
        "compare": "pipelines.evaluate",
        "cwdg": "pipelines.cwdg",
        "demo": "pipelines.demo",
        "diff": "release.diff",
        "evaluate": "pipelines.evaluate",
        "load": "release.load",
        "make_compute_metrics": "pipelines.evaluate",
        "push": "release.push",
        "push_metric": "release.push_metric",
        "resplit": "pipelines.resplit",
        "verify": "release.verify",
    },
)
__version__ = "0.1.0"


def metric_path() -> str:
    """The folder to give `evaluate.load`."""
    return str(Path(__file__).parent / "metrics" / "ipoop")
