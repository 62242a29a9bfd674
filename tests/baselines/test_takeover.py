"""A run that stopped with nothing to lose gives up its folder, and any other says what to delete."""

import shutil
from pathlib import Path

import pytest

from dgsplits import DgsplitsError
from dgsplits.baselines import sweep, train
from dgsplits.baselines.training.claims import locked
from tests.support.data import put
from tests.support.sweeps import QUICK, sweep_file

pytestmark = pytest.mark.usefixtures("own_methods")
DIVERGING = """
from dgsplits.baselines import Objective, register

@register
class Mine(Objective):
    name = "mine"
    def loss(self, model, batch):
        return super().loss(model, batch) * (float("nan") if batch.step == {step} else 1)
"""


def sweep_diverging_at(step, release, folder):
    plugin = put(folder / "mine.py", DIVERGING.format(step=step).encode())
    file = sweep_file(folder, release, methods=["mine"], targets=["art"], settings=QUICK | {"checkpoint_seconds": 0})
    return sweep(file, folder / "out", plugins=[plugin])


def test_a_crashed_run_is_taken_over_unless_a_process_holds_it(release, tmp_path):
    (run,) = sweep_diverging_at(0, release, tmp_path).failed
    alone = shutil.copytree(tmp_path / "out" / run, tmp_path / "alone")
    with locked([tmp_path / "out" / run]), pytest.raises(DgsplitsError, match="Another process is working"):
        sweep_diverging_at(-1, release, tmp_path)
    assert sweep_diverging_at(-1, release, tmp_path).finished == [run]
    assert train(release, "mine", alone, target="art", **QUICK)["method"] == "mine"


def test_a_checkpoint_that_a_sweep_keeps_outside_the_run_is_work(release, tmp_path):
    (run,) = sweep_diverging_at(3, release, tmp_path).failed
    with pytest.raises(DgsplitsError, match=f"the code of mine has changed.*{run}$"):
        sweep_diverging_at(-1, release, tmp_path)


@pytest.mark.parametrize(("targets", "count"), [(["art", "toon", "photo"], 1), (["art", "toon"], 2)])
def test_the_folders_to_delete_are_those_in_the_way_and_no_others(targets, count, release, tmp_path):
    def run(targets, weight):
        settings = QUICK | {"steps": 2, "sd.weight": weight}
        return sweep(sweep_file(tmp_path, release, methods=["erm", "sd"], targets=targets, settings=settings), out)

    out = tmp_path / "out"
    run(["art", "toon", "photo"], 1)
    with pytest.raises(DgsplitsError, match=r"sd.weight was 1.0, is now 3.0\. Choose another --out") as refusal:
        run(targets, 3)
    patterns = str(refusal.value).partition("folders: ")[2].split()
    named = {folder for pattern in patterns for folder in out.glob(str(Path(pattern).relative_to(out)))}
    assert named == {out / "toys" / target / "sd" / "seed-0" for target in targets}
    assert len(patterns) == count
