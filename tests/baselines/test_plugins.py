"""A user's own methods: their names, their code as part of a run, and the networks that they change."""

import json
import re

import numpy as np
import polars as pl
import pytest
from PIL import Image

from dgsplits import DgsplitsError
from dgsplits.baselines import Averager, Objective, list_methods, load_run, register, sweep, table, train
from dgsplits.baselines.methods import registry
from tests.support.data import encoded, picture, put
from tests.support.sweeps import QUICK, sweep_file

pytestmark = pytest.mark.usefixtures("own_methods")
IMPORTS = "import torch\nfrom dgsplits.baselines import Objective, Options, Schedule, register\n"
SCALED = """
class ScaledOptions(Options):
    reduction: str = "mean"
@register
class Scaled(Objective):
    name = "MyLoss"
    options_type = ScaledOptions
    def loss(self, model, batch):
        return super().loss(model, batch) / {divisor}
"""
BUGGY = """
@register
class Buggy(Objective):
    name = "mine"
    {member}
"""
HOOKED = """
@register
class Hooked(Objective):
    name = "mine"
    def __init__(self, options, context):
        super().__init__(options, context)
        self.shift = torch.nn.Parameter(torch.arange(3.0))
        context.model.head.register_forward_hook(lambda module, inputs, output: output + self.shift)
"""
WRAPPED_LATE = """
@register
class Wrapped(Schedule):
    name = "mine"
    def __init__(self, options, context):
        context.model.backbone = torch.nn.Sequential(context.model.backbone, torch.nn.Tanh())
"""
DECLARED = """
@register
class Declared(Schedule):
    name = "mine"
    @classmethod
    def change_network(cls, model, options):
        width = model.head.in_features
        model.backbone = torch.nn.Sequential(model.backbone, torch.nn.Linear(width, width), torch.nn.{activation}())
"""


def plugin(folder, source):
    return put(folder / "mine.py", (IMPORTS + source).encode())


def run(cli, release, file, out, *more, method="mine", **outcome):
    flags = ["--target", "art", "--steps", 6, "--batch-size", 4, "--set", "lr=0.01", *more]
    return cli("baselines", "train", release, "--plugin", file, "--method", method, "--out", out, *flags, **outcome)


def test_a_name_in_mixed_case_is_listed_and_chosen_in_any_case(release, tmp_path, cli):
    file = plugin(tmp_path, SCALED.format(divisor=2))
    assert "MyLoss.reduction=mean" in cli("baselines", "list", "--plugin", file).out
    flags = ["--frozen", "--json", "--set", "myloss.reduction=none"]
    result = json.loads(run(cli, release, file, tmp_path / "run", *flags, method="MYLOSS+mpa").out)
    assert (result["method"], result["settings"]["MyLoss.reduction"]) == ("MyLoss+mpa", "none")
    with pytest.raises(DgsplitsError, match="built-in"):
        register(type("Other", (Objective,), {"name": "Coral"}))


def test_an_edited_plugin_neither_keeps_its_results_nor_shares_their_row(release, tmp_path):
    file = sweep_file(tmp_path, release, methods=["myloss"], targets=["art"])
    assert sweep(file, tmp_path / "runs" / "a", plugins=[plugin(tmp_path, SCALED.format(divisor=2))]).finished
    assert sweep(file, tmp_path / "runs" / "a", plugins=[plugin(tmp_path, SCALED.format(divisor="2  # why"))]).skipped
    with pytest.raises(DgsplitsError, match="the code of MyLoss has changed"):
        sweep(file, tmp_path / "runs" / "a", plugins=[plugin(tmp_path, SCALED.format(divisor=3))])
    train(release, "myloss", tmp_path / "runs" / "b", target="art", seed=1, **QUICK)
    assert {cell.seeds for cell in table(tmp_path / "runs").cells} == {1}


def test_a_file_that_a_plugin_imports_is_part_of_its_code(release, tmp_path, cli):
    file = plugin(tmp_path, "import own_numbers\n" + SCALED.format(divisor="own_numbers.DIVISOR"))
    put(tmp_path / "own_numbers.py", b"DIVISOR = 2")
    run(cli, release, file, tmp_path / "run", "--frozen", method="myloss")
    put(tmp_path / "own_numbers.py", b"DIVISOR = 3")
    assert "code of MyLoss" in run(cli, release, file, tmp_path / "run", "--frozen", method="myloss", fails=True).err


def test_a_class_without_a_file_counts_by_its_compiled_code(release, tmp_path, monkeypatch):
    def define(divisor):
        monkeypatch.delattr("__main__.__file__", raising=False)
        exec(IMPORTS + SCALED.format(divisor="DIVISOR"), {"__name__": "__main__", "DIVISOR": divisor})

    for divisor in (2, 2):
        define(divisor)
        train(release, "myloss", tmp_path, target="art", **QUICK)
    define(3)
    with pytest.raises(DgsplitsError, match="code of MyLoss"):
        train(release, "myloss", tmp_path, target="art", **QUICK)


@pytest.mark.parametrize(("source", "cause"), [(HOOKED, "other outputs"), (WRAPPED_LATE, "Missing key.*backbone")])
def test_an_undeclared_change_of_the_network_is_scored_but_never_loaded(source, cause, release, tmp_path, cli):
    assert "load_run will refuse" in run(cli, release, plugin(tmp_path, source), tmp_path / "run", "--frozen").err
    with pytest.raises(DgsplitsError, match=f"{cause}.*change_network"):
        load_run(tmp_path / "run")


@pytest.mark.parametrize("flags", [["--frozen"], []])
def test_a_declared_change_is_trained_averaged_and_repeated(flags, release, tree, tmp_path, cli):
    file = plugin(tmp_path, DECLARED.format(activation="Tanh"))
    assert "refuse" not in run(cli, release, file, tmp_path / "run", *flags, method="mine+mpa").err
    del registry._PARTS["mine"]
    with pytest.raises(DgsplitsError, match="loading needs its code"):
        load_run(tmp_path / "run")
    scored = pl.read_parquet(tmp_path / "run" / "predictions.parquet")
    reloaded = load_run(tmp_path / "run", plugins=[file]).probabilities([tree / name for name in scored["id"]])
    np.testing.assert_allclose(reloaded.max(1), scored["confidence"], atol=1e-4)
    with pytest.raises(DgsplitsError, match="no longer builds the network"):
        load_run(tmp_path / "run", plugins=[plugin(tmp_path, DECLARED.format(activation="ReLU"))])


def test_a_pillow_image_is_turned_as_its_file_is(release, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    file = put(tmp_path / "turned.jpg", encoded(picture("turned"), "JPEG", exif=exif))
    train(release, "erm", tmp_path / "run", target="art", **QUICK)
    np.testing.assert_allclose(*load_run(tmp_path / "run").probabilities([file, Image.open(file)]), atol=1e-6)


def test_any_averager_may_follow_the_validation_loss_and_end_the_run(release, tmp_path):
    @register
    class ThreeLooks(Averager):
        name = "model"  # which is also the name of the Trainer's own file
        needs = ("backbone",)  # a string, as released plugins give
        reads_validation = True
        picks_own_step = True

        @classmethod
        def evaluations_needed(cls, options):
            return 3

        def begin(self, total_steps):
            self.notes = {"seen": []}

        def observe(self, loss, step):
            if not self.is_finished():
                self.notes["seen"].append(step)
                self.blend("average", self.live, 1 / len(self.notes["seen"]))

        def is_finished(self):
            return len(self.notes["seen"]) == 3

    assert "model" in [method["name"] for method in list_methods()]
    alone = train(release, "model", tmp_path / "alone", target="art", **QUICK)
    sweep(sweep_file(tmp_path, release, methods=["swad", "model"], targets=["art"]), tmp_path / "shared")
    shared = load_run(tmp_path / "shared" / "toys" / "art" / "model" / "seed-0").result
    assert alone["averaging"] == shared["averaging"] == {"seen": [2, 4, 6]}
    assert alone["files"] == shared["files"]
    for changes, cause in (({"eval_every": 6}, "needs 3 evaluations"), ({"adapter": None}, "without an adapter")):
        with pytest.raises(DgsplitsError, match=cause):
            train(release, "model", tmp_path / "refused", target="art", **QUICK | changes)


@pytest.mark.parametrize(
    ("member", "reason"),
    [
        ("def loss(self, model, batch): return batch.label", "with AttributeError: 'Batch' object has no attribute"),
        ("def loss(self, model, batch): return model(batch.labels)", "with RuntimeError"),
        ("def __init__(self, options, context): context.modle", "with AttributeError"),
        ("defaults = classmethod(lambda cls, case: {}['lr'])", "with KeyError"),
        ("weight = undefined", "with NameError"),
        ("def loss(self, model, batch) return 1", "with SyntaxError"),
        ("def loss(self, model, batch): return model(batch.inputs)", r"must return a single number, .* \(8, 3\)"),
        ("def loss(self, model, batch): return torch.ones(())", "returned a number with no gradient"),
        ("def backward(self, model, batch): pass", "must return the loss as a tensor, but returned NoneType"),
        ("def take_steps(self, model, batch, step): return batch.labels", "must return a single number"),
    ],
)
def test_a_bug_names_its_file_and_line(member, reason, release, tmp_path, cli):
    file = plugin(tmp_path, BUGGY.format(member=member))
    last_line = run(cli, release, file, tmp_path / "run", "--frozen", fails=True).err.splitlines()[-1]
    assert re.search(f"at {re.escape(str(file))}:7 {reason}", last_line)


def test_a_program_still_catches_the_error_of_its_own_method(release, tmp_path):
    file = plugin(tmp_path, BUGGY.format(member="def loss(self, model, batch): raise TimeoutError"))
    registry.load_plugins([file])
    with pytest.raises(TimeoutError, match=f"failed at {re.escape(str(file))}:7"):
        train(release, "mine", tmp_path / "run", target="art", **QUICK)


def test_a_sweep_ends_with_a_reason_that_its_runs_share(release, tmp_path, cli):
    helper = put(tmp_path / "buggy_helper.py", b"def loss(batch): return batch.label")
    member = "def loss(self, model, batch): import buggy_helper; return buggy_helper.loss(batch)"
    flags = ["--plugin", plugin(tmp_path, BUGGY.format(member=member)), "--out", tmp_path / "out"]
    printed = cli("baselines", "sweep", sweep_file(tmp_path, release, methods=["mine"]), *flags, fails=True)
    assert f"and 2 more failed: Your code failed at {helper}:1 with" in printed.out.splitlines()[-1]
    assert printed.err.count("failed:") == 1 and "crashed" not in printed.err


def test_a_file_that_registers_nothing_is_named_once_and_stops_nothing(release, tmp_path, cli):
    file = plugin(tmp_path, SCALED.format(divisor=2).replace("@register", ""))
    printed = run(cli, release, file, tmp_path / "run", method="myloss", fails=True).err
    assert f"{file} registers no method" in printed and "--plugin" in printed.splitlines()[-1]
    assert "registers no method" not in run(cli, release, file, tmp_path / "run", "--frozen", method="erm").err
