"""What only follows from a job's seed, target or folder makes no other method, whatever it is called."""

import json
from itertools import product

import pytest

from dgsplits import DgsplitsError
from dgsplits.baselines import import_runs, table
from tests.importing.logs import lines_of, write_log


def rows_of(folder, value, variants=("",), is_argument=False):
    for target, seed, variant in product(range(3), range(2), variants):
        name = f"job{variant}{'xyz'[target]}{'pq'[seed]}"
        own = {"anything": value(target, seed, name, variant)}
        given = {"hparams": json.dumps(own)} if is_argument else {"resolved": own}
        write_log(folder / "sweep" / name, lines_of([target], trial_seed=seed, **given))
    import_runs(folder / "sweep", folder / "runs")
    return {cell.method for cell in table(folder / "runs", selection="validation").cells}


@pytest.mark.parametrize("is_argument", [False, True])
@pytest.mark.parametrize(
    "value",
    [
        lambda target, seed, *_: seed,
        lambda target, seed, *_: target + 1,
        lambda target, seed, *_: f"resnet50_env{target}_s{seed}",
        lambda target, seed, *_: {"tags": ["erm", seed]},
        lambda target, seed, *_: ["day", "dusk", "night"][target],
        lambda target, seed, *_: f"started at {7 * (target * 2 + seed)}",
        lambda target, seed, folder, _: f"logs/{folder}/events",
    ],
)
def test_it_parts_no_rows(value, is_argument, tmp_path):
    assert rows_of(tmp_path, value, is_argument=is_argument) == {"ERM (imported totals)"}


@pytest.mark.parametrize(
    "value",
    [
        lambda target, seed, *_: seed + 2,
        lambda target, seed, *_: bool(seed),
        lambda target, seed, *_: 0.1 * (1 + target),
        lambda target, seed, *_: [16, 32, 64][target],
        lambda target, seed, *_: f"resnet{[18, 50][seed]}_env{target}",
    ],
)
def test_a_setting_that_differs_between_jobs_still_counts(value, tmp_path):
    with pytest.raises(DgsplitsError, match="'anything'"):
        rows_of(tmp_path, value)


def test_the_rest_of_such_a_value_still_tells_methods_apart(tmp_path):
    rows = rows_of(tmp_path, lambda target, seed, _, variant: f"{variant}_env{target}.pt", ("dino", "clip"), True)
    assert len(rows) == 2
