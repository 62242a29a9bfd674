"""Train the baselines of both papers against a release."""

import importlib
from typing import Any

import lazy_loader

_get_own, _, _own_names = lazy_loader.attach_stub(__name__, __file__)
__all__ = sorted([*_own_names, "import_runs"])


def __getattr__(name: str) -> Any:
    if name == "import_runs":  # it lives in a layer above, since it also needs `evaluation`
        return importlib.import_module("dgsplits.importing.run").import_runs
    return _get_own(name)


def __dir__() -> list[str]:
    return list(__all__)
