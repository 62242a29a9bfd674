"""One number, with its interval, over several datasets that count equally."""

from collections.abc import Sequence

import numpy as np

from dgsplits.metrics.ipoop.answers import Answers
from dgsplits.metrics.ipoop.estimates import Estimate, estimate
from dgsplits.metrics.ipoop.influence import Influence
from dgsplits.metrics.ipoop.means import mean_of_means


def estimate_over(datasets: Sequence[Answers], metric: str = "accuracy", part: str = "all") -> Estimate | None:
    """Their images stand one list after another, so two methods' estimates of the same datasets can be compared."""
    if len(datasets) == 1:
        return estimate(datasets[0], metric, part)
    mean = mean_of_means({place: answers.mean(metric, part) for place, answers in enumerate(datasets)})
    if mean.value is None:
        return None
    estimates = [estimate(answers, metric, part) for answers in datasets]
    influences = []
    for seed in mean.by_seed:
        own = [_influence(answers, found, seed) for answers, found in zip(datasets, estimates, strict=True)]
        shift, weight, leverage = np.concatenate(own, 1)
        influences.append(Influence(shift / len(mean.places), weight / len(mean.places), leverage))
    counted = [found for found in estimates if found]
    left_out = [name for found in counted for name in found.domains_left_out]
    classes = [name for found in counted for name in found.classes_left_out]
    bias = float(np.mean([found.bias for found in counted]))
    return Estimate(mean.value, mean, metric, influences, _groups(datasets), left_out, classes, bias)


def _influence(answers: Answers, found: Estimate | None, seed: int) -> np.ndarray:
    if found is None:
        return np.zeros((3, len(answers.images.label)))
    influence = found.influences[list(found.mean.by_seed).index(seed)]
    return np.array([influence.shift, influence.weight, influence.leverage])


def _groups(datasets: Sequence[Answers]) -> np.ndarray | None:
    """In a dataset without groups, each image is its own."""
    if all(answers.images.group is None for answers in datasets):
        return None
    numbered = []
    first = 0
    for images in (answers.images for answers in datasets):
        numbered.append(first + (np.arange(len(images.label)) if images.group is None else images.group))
        first += len(images.label)
    return np.concatenate(numbered)
