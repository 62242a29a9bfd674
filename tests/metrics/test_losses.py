"""ECE, NLL and AURC: their values, and their intervals."""

from itertools import permutations

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.calibration import calibration_curve
from sklearn.metrics import log_loss

from benchmarks.calibration_coverage import STUDIES, Study, coverage, draw
from dgsplits.metrics.ipoop.confidence import IF_CALIBRATED, Guesses, value_of
from dgsplits.metrics.ipoop.counts import LOSSES
from dgsplits.metrics.ipoop.estimates import difference, estimate


@pytest.mark.parametrize("seed", range(3))
def test_ece_and_nll_are_those_of_scikit_learn(seed):
    generator = np.random.default_rng(seed)
    labels = generator.integers(7, size=500)
    by_class = softmax(2 * generator.normal(size=(500, 7)) + 3 * np.eye(7)[labels], 1)
    confidence, is_right = by_class.max(1), by_class.argmax(1) == labels
    accuracies, confidences = calibration_curve(is_right, confidence, n_bins=15)
    rows = np.histogram(confidence, 15, (0, 1))[0]
    expected = np.average(np.abs(accuracies - confidences), weights=rows[rows > 0])
    assert value_of("ece", Guesses(is_right, confidence)) == pytest.approx(expected)
    true = by_class[np.arange(500), labels]
    assert value_of("nll", Guesses(is_right, true)) == pytest.approx(log_loss(labels, by_class))


@pytest.mark.parametrize("seed", range(5))
def test_aurc_is_the_mean_risk_over_every_order_of_the_ties(seed):
    generator = np.random.default_rng(seed)
    confidence, is_right = generator.choice([0.5, 0.8, 1.0], 6), generator.random(6) < 0.5
    orders = [list(order) for order in permutations(range(6)) if (np.diff(confidence[list(order)]) <= 0).all()]
    expected = np.mean([(~is_right[order]).cumsum() / np.arange(1, 7) for order in orders])
    assert value_of("aurc", Guesses(is_right, confidence)) == pytest.approx(expected)


@pytest.mark.parametrize("rows", [1, 20, 300])
def test_the_ece_if_calibrated_is_what_calibrated_answers_get(rows):
    generator = np.random.default_rng(0)
    confidence = np.minimum(generator.uniform(0.3, 1.3, rows), 1)
    drawn = [value_of("ece", Guesses(generator.random(rows) < confidence, confidence)) for _ in range(1500)]
    assert value_of(IF_CALIBRATED, Guesses(np.ones(rows, bool), confidence)) == pytest.approx(np.mean(drawn), rel=0.05)


@pytest.mark.parametrize("name", ["200 rows, a little too sure", "40 patients of 25 images, calibrated"])
def test_the_intervals_hold_the_truth(name):
    assert min(coverage(STUDIES[name], trials=50, many_rows=100_000).values()) >= 0.9


@pytest.mark.parametrize("metric", LOSSES)
def test_an_interval_is_about_as_wide_as_the_spread_of_many_rows(metric):
    generator = np.random.default_rng(0)
    drawn = [draw(Study((4000,), 3), generator) for _ in range(80)]
    spread = np.std([answers.mean(metric).value for answers in drawn])
    widths = [np.ptp(estimate(answers, metric).interval()) for answers in drawn[:8]]
    assert 0.8 < np.mean(widths) / (3.92 * spread) < 1.6


def test_a_difference_in_ece_is_marked_just_where_its_interval_leaves_out_0():
    generator = np.random.default_rng(0)
    verdicts = set()
    for sharpness in np.linspace(1, 4, 20):
        a, b = (estimate(draw(Study((1000,), own), generator), "ece") for own in (sharpness, 1))
        for found in (difference(a, b), difference(b, a)):
            low, high = found.interval()
            assert (found.p_value < 0.05) == (not low <= 0 <= high)
            verdicts.add(found.p_value < 0.05)
    assert verdicts == {True, False}
