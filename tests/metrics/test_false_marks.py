from dataclasses import replace

import numpy as np
import pytest

from benchmarks.false_alarms import USUAL
from benchmarks.false_marks import Noise, columns_of_accuracies, columns_of_answers, columns_of_assignments, mark_rates
from dgsplits.metrics.ipoop.spread import Spread, over_seeds


def test_two_seeds_seldom_give_a_column_a_false_mark():
    study = replace(USUAL, seeds=2, targets=1, images=300, seed_noise=0.06, taste=0.4)
    assert mark_rates(columns_of_answers(study, trials=60, seed=0, rivals=10))[0] <= 0.06


@pytest.mark.parametrize("seeds", [(2, 2), (3, 3), (2, 10)])
@pytest.mark.parametrize("noise", [Noise(0.005, 0.005), Noise(0.02, 0.02, taste=0.004)])
def test_false_marks_are_rare_however_many_seeds_there_are_and_however_they_vary(seeds, noise):
    assert mark_rates(columns_of_accuracies(noise, seeds, trials=150, seed=0))[0] <= 0.06


def test_one_noisy_dataset_among_quiet_ones_seldom_gives_a_false_mark():
    assert mark_rates(columns_of_assignments((0.01, 0.01, 0.01, 0.01, 0.1), trials=100, seed=0))[0] <= 0.06


def test_five_seeds_mark_a_real_lead():
    assert mark_rates(columns_of_accuracies(Noise(0.005, 0.005), (5, 5), trials=30, seed=0))[1] > 0.9


def test_a_p_value_is_the_level_at_which_the_interval_reaches_zero():
    generator = np.random.default_rng(0)
    for _ in range(100):
        sides = [Spread(generator.lognormal(0, 3), generator.integers(1, 5)) for _ in range(generator.integers(3))]
        spread = over_seeds(Spread(1, generator.integers(1, 50)), sides, generator.random(), 0.01)
        for level in (0.5, 0.05, 1e-4):
            assert spread.chance_of(spread.margin(level)) == pytest.approx(level, rel=1e-4)
        assert spread.chance_of(0) == 1
