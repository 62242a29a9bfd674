"""A plugin's `defaults` and `search_ranges`."""

import pytest

from dgsplits.baselines import Objective, one_of, register
from dgsplits.baselines.config.facts import DatasetFacts
from dgsplits.baselines.config.resolving import resolve_settings
from dgsplits.baselines.methods import registry
from dgsplits.errors import DgsplitsError

FACTS = DatasetFacts("pacs", "pacs", ["photo", "sketch"])


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_PARTS", dict(registry._PARTS))


class ByCase(Objective):
    name = "by-case"

    @classmethod
    def defaults(cls, case):
        return {"optimizer": "adamw"} | ({"lr": 0.25} if case.tunes_with_adam else {})

    @classmethod
    def search_ranges(cls, case):
        return {"lr": one_of(0.5 if case.frozen else 0.75)}


@pytest.mark.parametrize(
    ("asked", "rate"),
    [
        ({}, 0.25),
        ({"recipe": "cwdg"}, 0.25),  # whose SGD gives way to the method's own optimizer
        ({"optimizer": "sgd"}, 0.01),
        ({"frozen": True}, 0.001),
        ({"draw": 1}, 0.75),
        ({"draw": 1, "frozen": True}, 0.5),
    ],
)
def test_the_hooks_see_the_case_that_will_run(asked, rate):
    register(ByCase)
    assert resolve_settings(FACTS, "by-case", asked).lr == rate


@pytest.mark.parametrize(
    "hook", ["defaults", "optimizer_defaults", "frozen_defaults", "tuning_defaults", "tuning_search"]
)
def test_a_hook_that_would_not_be_called_is_refused(hook):
    base = type("Base", (Objective,), {hook: classmethod(lambda cls, dataset, recipe: {})})
    with pytest.raises(DgsplitsError, match=rf"{hook} of Old .*defaults\(cls, case\)"):
        register(type("Old", (base,), {"name": "old"}))
