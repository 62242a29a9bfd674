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


OBJECTS = """
import argparse, dataclasses, functools, threading, numpy, torch
from dgsplits.baselines import Objective, register
class Config:
    scale = 1
    @property
    def twice(self): return 2
@dataclasses.dataclass(slots=True)
class Meter:
    total: float = 0
    def update(self, value): self.total += value
@functools.cache
def cached(): return 1
@torch.no_grad()
def wrapped(): return 1
criterion, args, weights = torch.nn.CrossEntropyLoss(), argparse.Namespace(scale=1), torch.ones(3)
power, array, words, meter = functools.partial(pow, exp=1), numpy.ones(3), {"a", "b"}, Meter()
config, lock = Config(), threading.Lock()
@register
class Mine(Objective):
    name = "mine"
    def loss(self, model, batch):
        args, weights, power, array, words, config, lock, cached, wrapped
        meter.update(1)
        return criterion(model(batch.inputs), batch.labels)
"""


@pytest.mark.parametrize(
    "change",
    [
        "criterion = torch.nn.CrossEntropyLoss(label_smoothing=0.1)",
        "criterion = torch.nn.MultiMarginLoss()",
        "args.scale = 2",
        "Config.scale = 2",
        "Config.twice = property(lambda self: 3)",
        "config.scale = 2",
        "weights[1] = 2",
        "power = functools.partial(pow, exp=2)",
        "array[1] = 2",
        "words.add('c')",
        "cached = functools.cache(lambda: 2)",
        "wrapped.__wrapped__.__code__ = (lambda: 2).__code__",
    ],
)
def test_an_object_of_any_type_counts(notebook, change):
    exec(OBJECTS, notebook)
    before = parse_method("mine").plugins
    exec("\n" + OBJECTS, notebook)
    assert parse_method("mine").plugins == before
    exec(change, notebook)
    assert parse_method("mine").plugins != before


def test_an_object_that_the_run_writes_to_is_no_edit(notebook, release, tmp_path):
    exec(OBJECTS, notebook)
    before = parse_method("mine").plugins
    for seed in range(2):
        record = train(release, "mine", tmp_path / str(seed), target="art", **BRIEF | {"seed": seed})
        assert record["code"]["plugins"] == before
    assert notebook["meter"].total and parse_method("mine").plugins == before


READER = """
import argparse, dataclasses
from dgsplits.baselines import Objective, register
@dataclasses.dataclass(slots=True)
class Slots:
    scale: int = 1
    seed: int = 0
    def method(self): return self.seed
    @property
    def derived(self): return self.seed
class Config:
    scale, seed = 1, 0
args, slots, key = argparse.Namespace(scale=1, seed=0), Slots(), "scale"
config = dict(scale=1, seed=0, step=0, inner=dict(scale=1, seed=0))
@register
class Mine(Objective):
    name = "mine"
    def loss(self, model, batch):
        {}
        return super().loss(model, batch)
"""
NEW_SEED = "args.seed = slots.seed = Config.seed = config['seed'] = config['inner']['seed'] = 1; args.out = 'x'"


def changes_digest(notebook, change):
    before = parse_method("mine").plugins
    exec(change, notebook)
    return parse_method("mine").plugins != before


@pytest.mark.parametrize("read", ["args.scale", "slots.scale", "Config.scale", "config['inner']['scale']"])
def test_only_the_parts_taken_by_name_count(notebook, read):
    exec(READER.format(read), notebook)
    assert not changes_digest(notebook, NEW_SEED)
    assert changes_digest(notebook, f"{read} = 2")


@pytest.mark.parametrize("read", ["config.get('new')", "config.get('new', 1)"])
def test_a_key_counts_before_it_is_set(notebook, read):
    exec(READER.format(read), notebook)
    assert not changes_digest(notebook, NEW_SEED)
    assert changes_digest(notebook, "config['new'] = 2")


@pytest.mark.parametrize(
    "read",
    [
        "args.scale, print(args)",
        "other = args",
        "(other := args).scale",
        "args.__dict__",
        "slots.method()",
        "slots.derived",
        "config[key]",
        "config.get('s' + key)",
        "dict(**config['inner'])",
    ],
)
def test_all_of_an_object_counts_once_other_code_gets_it(notebook, read):
    exec(READER.format(read), notebook)
    assert changes_digest(notebook, NEW_SEED)


def test_a_counter_beside_the_seed_is_no_edit(notebook, release, tmp_path):
    exec(READER.format("config['step'] += config['scale']; args.last = config['last'] = 1"), notebook)
    before = parse_method("mine").plugins
    train(release, "mine", tmp_path, target="art", **BRIEF)
    exec(NEW_SEED, notebook)
    assert notebook["config"]["step"] and parse_method("mine").plugins == before
    assert changes_digest(notebook, "config['scale'] = 2")
