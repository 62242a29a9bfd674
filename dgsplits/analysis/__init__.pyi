# The public names. lazy_loader reads this file, and imports each name at its first use.

from .agreement import split_agreement
from .confusions import confusion
from .control_study.study import controls
from .corpus.indexing import index_corpus
from .curves import accuracy_by_score, score_auroc
from .distances import frechet_distance, mmd
from .domain_shift import shift
from .duplicates import near_duplicates
from .experiments import experiment
from .finding import Finding
from .gaps import gap_by_threshold
from .neighbors import similarity
from .pages.audit import apply_audit, audit_page, audit_rates
from .pages.report.page import report
from .ranking.command import leaderboard
from .reliability import calibration

__all__ = [
    "Finding",
    "accuracy_by_score",
    "apply_audit",
    "audit_page",
    "audit_rates",
    "calibration",
    "confusion",
    "controls",
    "experiment",
    "frechet_distance",
    "gap_by_threshold",
    "index_corpus",
    "leaderboard",
    "mmd",
    "near_duplicates",
    "report",
    "score_auroc",
    "shift",
    "similarity",
    "split_agreement",
]
