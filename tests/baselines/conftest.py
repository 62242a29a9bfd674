import sys

import pytest

import dgsplits
from dgsplits.baselines.methods import registry
from tests.support.miniatures import make_nico, make_waterbirds


@pytest.fixture
def own_methods(monkeypatch):
    """What a test registers is forgotten after it."""
    monkeypatch.setattr(registry, "_PARTS", dict(registry._PARTS))
    monkeypatch.setattr(sys, "path", list(sys.path))


def scored(make, home, model):
    root = home / make.__name__
    return dgsplits.build(make(root / "data"), root / "release", model=model, thresholds="quantile")


@pytest.fixture(scope="session")
def birds(home, tiny_siglip):
    return scored(make_waterbirds, home, tiny_siglip)


@pytest.fixture(scope="session")
def nico(home, tiny_siglip):
    return scored(make_nico, home, tiny_siglip)
