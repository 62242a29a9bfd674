import sys

import pytest

from dgsplits.baselines.methods import registry


@pytest.fixture
def own_methods(monkeypatch):
    """What a test registers is forgotten after it."""
    monkeypatch.setattr(registry, "_PARTS", dict(registry._PARTS))
    monkeypatch.setattr(sys, "path", list(sys.path))
