"""A method with no file counts by what its notebook holds when it runs."""

import pytest

from dgsplits import DgsplitsError
from dgsplits.baselines import train
from dgsplits.baselines.methods.registry import parse_method
from tests.support.sweeps import BRIEF

pytestmark = pytest.mark.usefixtures("own_methods")
CELL = """
from dgsplits.baselines import Objective, register
SCALE, CONFIG, WEIGHTS, LOSSES, LAST, CALLS, labels = 1, {"scale": 1}, [1], [], {}, 0, 0
@register
class Mine(Objective):
    name = "mine"
    factor = 1
    sizes = []
    def loss(self, model, batch):
        global CALLS
        CALLS += 1
        loss = super().loss(model, batch) * SCALE * CONFIG["scale"] * sum(WEIGHTS[n] for n in [0]) * self.factor
        LOSSES.append(loss.item())
        LAST["loss"] = loss.item()
        self.sizes.append(len(batch.labels))
        return loss
"""


@pytest.fixture
def notebook(monkeypatch):
    monkeypatch.delattr("__main__.__file__", raising=False)
    names = {"__name__": "__main__"}
    exec(CELL, names)
    return names


@pytest.mark.parametrize("change", ["SCALE = 2", "CONFIG['scale'] = 2", "WEIGHTS[0] = 2", "Mine.factor = 2"])
def test_a_constant_that_changes_later_makes_other_code(notebook, change):
    before = parse_method("mine").plugins
    exec(change, notebook)
    assert parse_method("mine").plugins != before


def test_only_a_change_to_what_it_reads_outdates_a_run(notebook, release, tmp_path):
    for _ in range(2):
        train(release, "mine", tmp_path, target="art", **BRIEF)
        notebook["labels"] += 1
    assert notebook["LOSSES"]
    notebook["SCALE"] = 2
    with pytest.raises(DgsplitsError, match="code of mine"):
        train(release, "mine", tmp_path, target="art", **BRIEF)
