"""The papers' analyses, for any release and any predictions."""

from typing import TYPE_CHECKING

from dgsplits._lazy import lazy_getattr

if TYPE_CHECKING:
    from dgsplits.analysis.agreement import split_agreement
    from dgsplits.analysis.audit import apply_audit, audit_page, audit_rates
    from dgsplits.analysis.corpus.indexing import index_corpus
    from dgsplits.analysis.curves import accuracy_by_score, gap_by_threshold, score_auroc
    from dgsplits.analysis.distances import frechet_distance, mmd
    from dgsplits.analysis.domain_shift import shift
    from dgsplits.analysis.experiments import experiment
    from dgsplits.analysis.finding import Finding
    from dgsplits.analysis.neighbors import near_duplicates, similarity
    from dgsplits.analysis.reporting import report

__all__ = [
    "Finding",
    "accuracy_by_score",
    "apply_audit",
    "audit_page",
    "audit_rates",
    "experiment",
    "frechet_distance",
    "gap_by_threshold",
    "index_corpus",
    "mmd",
    "near_duplicates",
    "report",
    "score_auroc",
    "shift",
    "similarity",
    "split_agreement",
]
__getattr__ = lazy_getattr(
    __name__,
    {
        "Finding": "finding",
        "accuracy_by_score": "curves",
        "gap_by_threshold": "curves",
        "score_auroc": "curves",
        "split_agreement": "agreement",
        "similarity": "neighbors",
        "index_corpus": "corpus.indexing",
        "near_duplicates": "neighbors",
        "shift": "domain_shift",
        "frechet_distance": "distances",
        "mmd": "distances",
        "experiment": "experiments",
        "report": "reporting",
        "audit_page": "audit",
        "audit_rates": "audit",
        "apply_audit": "audit",
    },
)
