"""The examples of docs/plugins.md run as they are written."""

import re
from pathlib import Path

import pytest

from dgsplits import DgsplitsError
from dgsplits.baselines import Objective, Options, load_run, one_of, plan, register, sweep, train
from dgsplits.baselines.config.resolving import resolve
from dgsplits.baselines.methods import registry
from dgsplits.baselines.methods.registry import load_plugins
from tests.support.data import put
from tests.support.sweeps import QUICK, sweep_file

pytestmark = pytest.mark.usefixtures("own_methods")
GUIDE = (Path(__file__).parents[2] / "docs" / "plugins.md").read_text()
EXAMPLES = dict(re.findall(r"```python\n# (\w+)\.py\n(.*?)```", GUIDE, re.DOTALL))


@pytest.fixture
def files(tmp_path):
    return [put(tmp_path / "code" / f"{name}.py", source.encode()) for name, source in EXAMPLES.items()]


def test_each_example_trains_to_weights_of_its_own_and_reloads(release, files, tmp_path):
    methods = ["erm", "smooth", "centres", "worst-twice", "in-turn", "extra-layer", "unsteady"]
    assert {name.replace("_", "-") for name in EXAMPLES} == {*methods[1:], "centred"}
    file = sweep_file(
        tmp_path, release, methods=methods, targets=["art"], settings=QUICK | {"steps": 2, "frozen": False}
    )
    done = sweep(file, tmp_path / "runs", plugins=files)
    digests = {load_run(tmp_path / "runs" / run).result["files"]["model.safetensors"] for run in done.finished}
    assert len(digests) == len(methods)


def test_the_adaptation_is_labelled_and_needs_its_file_to_load(release, tree, files, tmp_path, monkeypatch):
    load_plugins(files)
    assert train(release, "centred", tmp_path / "run", target="art", **QUICK)["adaptation"] == "centred"
    monkeypatch.delitem(registry._PARTS, "centred")
    with pytest.raises(DgsplitsError, match="plugins"):
        load_run(tmp_path / "run")
    alone = load_run(tmp_path / "run", plugins=files).probabilities(next(tree.glob("art/*/*")))
    assert alone.min() == alone.max()  # its own mean was taken from it


def test_a_search_draws_the_ranges_and_names_the_options_that_have_none(release, files, tmp_path, caplog):
    load_plugins(files)
    drawn = [resolve(release, None, "centres", {"target": "art", "draw": draw}).options["centres"] for draw in (1, 2)]
    assert drawn[0].weight != drawn[1].weight and all(1e-3 <= own.weight < 1 and own.warm_up < 2000 for own in drawn)
    for content, warns in (({"draws": 2}, 1), ({}, 0), ({"draws": 2, "settings": {"smooth.amount": 0.2}}, 0)):
        caplog.clear()
        plan(sweep_file(tmp_path, release, methods=["centres", "smooth", "smooth+mpa"], **content))
        assert caplog.text.count("The search leaves") == caplog.text.count("leaves smooth.amount fixed") == warns


def test_a_range_for_a_misspelt_option_is_refused():
    class Misspelt(Options):
        weight: float = 1
        search = {"wieght": one_of(1, 2)}  # noqa: RUF012

    with pytest.raises(DgsplitsError, match="wieght"):
        register(type("Mine", (Objective,), {"name": "mine", "options_type": Misspelt}))
