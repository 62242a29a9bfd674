"""The papers' analyses, for any release and any predictions."""

import importlib
from typing import Any

import lazy_loader

# These live in the layers above, and are offered here because this is where users import them from.
_FROM_ABOVE = {
    "apply_audit": "dgsplits.pages.audit",
    "audit_page": "dgsplits.pages.audit",
    "audit_rates": "dgsplits.pages.audit",
    "leaderboard": "dgsplits.ranking.training",
    "report": "dgsplits.pages.report.page",
}
_get_own, _, _own_names = lazy_loader.attach_stub(__name__, __file__)
__all__ = sorted([*_own_names, *_FROM_ABOVE])


def __getattr__(name: str) -> Any:
    if name in _FROM_ABOVE:
        return getattr(importlib.import_module(_FROM_ABOVE[name]), name)
    return _get_own(name)


def __dir__() -> list[str]:
    return list(__all__)
