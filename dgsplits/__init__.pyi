# The public names. lazy_loader reads this file, and imports each name at its first use.
from . import analysis, baselines, results
from ._demo import demo
from ._utils.cache_usage import cache
from .building.adopt import adopt
from .building.build import build
from .building.cwdg import cwdg
from .building.resplit import resplit
from .errors import DgsplitsError
from .evaluation.comparing import compare
from .evaluation.scoring import evaluate
from .evaluation.trainer import make_compute_metrics
from .metrics.location import metric_path
from .metrics.rows import accuracy
from .release.builtin import release_path, releases
from .release.diff import diff
from .release.export import export
from .release.load import load
from .release.push import push
from .release.push_metric import push_metric
from .release.read import Release
from .release.verify import verify
from .sources.listing import SourceOptions

__version__: str
__all__ = [
    "DgsplitsError",
    "Release",
    "SourceOptions",
    "accuracy",
    "adopt",
    "analysis",
    "baselines",
    "build",
    "cache",
    "compare",
    "cwdg",
    "demo",
    "diff",
    "evaluate",
    "export",
    "load",
    "make_compute_metrics",
    "metric_path",
    "push",
    "push_metric",
    "release_path",
    "releases",
    "resplit",
    "results",
    "verify",
]
