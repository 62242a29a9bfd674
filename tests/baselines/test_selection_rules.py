"""A sweep with several selection rules."""

import json

import pytest

from dgsplits import DgsplitsError
from dgsplits.baselines import plan, sweep, table
from dgsplits.baselines.training.trainer import MethodTrainer
from tests.support.sweeps import QUICK, sweep_file

RULES = ["validation", "oracle", "leave-one-domain-out", "test"]
SETTINGS = QUICK | {"steps": 6, "lr": 0.05}
OUTCOME = ("files", "history", "selected_step", "selection_score", "settings", "averaging", "fitted", "caveats")


def outcomes(root):
    results = [json.loads(path.read_text()) for path in root.glob("toys/**/result.json")]
    return {
        (result["method"], result["labels"]["variant"], result["selection"]): {key: result[key] for key in OUTCOME}
        for result in results
    }


def count_steps(monkeypatch, limit=None):
    steps, step = [], MethodTrainer.training_step

    def counted(*arguments):
        steps.append(1)
        if len(steps) == limit:
            raise KeyboardInterrupt
        return step(*arguments)

    monkeypatch.setattr(MethodTrainer, "training_step", counted)
    return steps


def test_rules_share_a_training_that_resumes_and_each_ends_as_alone(release, tmp_path, monkeypatch):
    content = {"methods": ["erm", "mpa", "swad"], "targets": ["art"], "settings": SETTINGS}
    alone = {}
    for rule in RULES:
        assert not sweep(sweep_file(tmp_path, release, selection=rule, **content), tmp_path / rule).failed
        alone |= outcomes(tmp_path / rule)

    file = sweep_file(tmp_path, release, selection=RULES, **content)
    steps = count_steps(monkeypatch, limit=2 * 6 + 5)  # two inner trainings, and then the shared one is cut off
    with pytest.raises(KeyboardInterrupt):
        sweep(file, tmp_path / "shared")
    assert not sweep(file, tmp_path / "shared").failed
    assert len(steps) == 3 * 6 + 1
    assert outcomes(tmp_path / "shared") == alone and len(alone) == 12
    assert len({cell.method for cell in table(tmp_path / "shared").cells}) == 12


def test_a_rule_can_be_added_and_variants_of_an_average_stay_apart(release, tmp_path):
    variants = {"early": {"mpa.burn_in": 1}, "late": {"mpa.burn_in": 4}}
    content = {"methods": ["mpa", "erm++"], "targets": ["art"], "settings": SETTINGS, "variants": variants}
    sweep(sweep_file(tmp_path, release, selection="last", **content), tmp_path / "alone")
    alone = outcomes(tmp_path / "alone")
    file = sweep_file(tmp_path, release, selection=["last", "validation"], **content)
    added = sweep(file, tmp_path / "alone")
    assert len(added.skipped) == 4 and "toys/art/late/mpa/seed-0-by-validation" in added.finished
    sweep(file, tmp_path / "shared")
    assert len(alone) == 4 and outcomes(tmp_path / "shared") == outcomes(tmp_path / "alone")


@pytest.mark.parametrize("selection", ["orcale", ["last", "orcale"], []])
def test_a_wrong_rule_is_refused(selection, release, tmp_path):
    with pytest.raises(DgsplitsError, match="Unknown selection" + (".*Did you mean 'oracle'" if selection else "")):
        plan(sweep_file(tmp_path, release, selection=selection))
