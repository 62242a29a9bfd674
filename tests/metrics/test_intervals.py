import numpy as np
import pytest
from scipy.stats import binom, binomtest

import dgsplits
from benchmarks.coverage import STUDIES, answers_from, coverage, images_of
from dgsplits._utils.text import percent_span
from dgsplits.metrics.display import format_scores
from dgsplits.metrics.ipoop.answers import Answers
from dgsplits.metrics.ipoop.counts import METRICS
from dgsplits.metrics.ipoop.estimates import estimate
from dgsplits.metrics.over_datasets import estimate_over


def interval_of(correct, **options):
    rows = len(correct)
    return dgsplits.accuracy(correct, [1] * rows, ["a"] * rows, **options)["intervals"]["all_accuracy"]


@pytest.mark.parametrize("right", [0, 13, 39, 40])
def test_independent_rows_get_wilsons_interval(right):
    expected = binomtest(right, 40).proportion_ci(method="wilson")
    assert interval_of([1] * right + [0] * (40 - right)) == pytest.approx(tuple(expected))


def test_forty_rows_at_97_percent_are_covered():
    intervals = {right: interval_of([1] * right + [0] * (40 - right)) for right in range(30, 41)}
    assert sum(binom.pmf(right, 40, 0.97) for right, (low, high) in intervals.items() if low <= 0.97 <= high) > 0.95


@pytest.mark.parametrize(
    "name", ["40 patients of 25 images", "100 bursts of unequal size", "100 bursts of equal answers, at 97%"]
)
def test_intervals_hold_the_truth_only_if_they_know_the_groups(name):
    options = {"trials": 400, "metrics": ["accuracy"]}
    assert min(coverage(STUDIES[name], **options).values()) >= 0.92
    assert coverage(STUDIES[name], **options | {"trials": 100}, ignore_groups=True)["accuracy"] < 0.85


def test_copies_of_each_image_within_its_group_narrow_nothing():
    correct = [1] * 150 + [0] * 50
    copied = interval_of(np.repeat(correct, 10), groups=np.repeat(range(200), 10))
    assert copied == pytest.approx(interval_of(correct), abs=1e-3)
    assert interval_of([1] * 400, groups=np.repeat(range(40), 10))[0] == pytest.approx(
        interval_of([1] * 40)[0], abs=0.01
    )


@pytest.mark.parametrize(("groups", "are_few"), [(1, True), (10, True), (20, False)])
def test_too_few_groups_are_said_to_be(groups, are_few):
    result = dgsplits.accuracy([1, 1, 1, 0] * 100, [1] * 400, ["a"] * 400, groups=np.arange(400) * groups // 400)
    assert result["resampled"] == "groups"
    assert ("too few to tell" in format_scores(result)) == are_few
    assert (result["intervals"]["all_accuracy"] == [0, 1]) == (groups == 1)


@pytest.mark.parametrize("is_pooled", [False, True])
@pytest.mark.parametrize("metric", METRICS)
def test_an_images_influence_is_what_leaving_it_out_does(metric, is_pooled):
    generator = np.random.default_rng(0)
    domain, label = (generator.choice(len(shares), 6000, p=shares) for shares in ([0.7, 0.3], [0.5, 0.3, 0.2]))
    images = images_of(domain, label, generator.random(6000) < 0.2 + 0.1 * label)
    guesses = answers_from(images, generator.random((1, 6000)) < 0.9 - 0.15 * label - 0.1 * domain).by_seed[0]
    whole = estimate(Answers(images, {0: guesses}, is_pooled), metric)
    kept = [np.where(np.arange(6000) == row, -2, guesses) for row in range(150)]
    moved = np.array([whole.value - Answers(images, {0: own}, is_pooled).mean(metric).value for own in kept])
    shifts = whole.influences[0].shift[:150]
    assert np.corrcoef(moved, shifts)[0, 1] > 0.9
    assert 0.97 < shifts.std() / moved.std() < 1.1  # a metric over classes also counts how its classes differ


def test_datasets_count_as_domains_would():
    generator = np.random.default_rng(0)
    domain = np.repeat([0, 1], [60, 200])
    correct = generator.random((3, 260)) < 0.7
    together = estimate(answers_from(images_of(domain), correct))
    apart = estimate_over(
        [answers_from(images_of(0 * domain[domain == at]), correct[:, domain == at]) for at in (0, 1)]
    )
    assert [apart.value, *apart.interval()] == pytest.approx([together.value, *together.interval()])


@pytest.mark.parametrize(
    ("bounds", "text"),
    [([0.0004, 0.009], "0.04 to 0.90"), ([-0.009, -0.00003], "-0.900 to -0.003"), ([0.0, 0.009], "0.0 to 0.9")],
)
def test_an_interval_that_leaves_out_zero_never_reads_as_zero(bounds, text):
    assert percent_span(bounds) == text
