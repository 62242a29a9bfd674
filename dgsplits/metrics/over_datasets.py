"""One number, with its interval, over several datasets that count equally."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from statistics import variance

import numpy as np

from dgsplits.metrics.ipoop.answers import Answers
from dgsplits.metrics.ipoop.estimates import Estimate, estimate
from dgsplits.metrics.ipoop.influence import Influence
from dgsplits.metrics.ipoop.means import mean_of_means
from dgsplits.metrics.ipoop.spread import Spread, total


def estimate_over(
    configs: Sequence[Answers], metric: str = "accuracy", part: str = "all", datasets: Sequence[str] = ()
) -> Estimate | None:
    """Their images stand one list after another, so two methods' estimates of the same datasets can be compared.

    Configs with the same name in `datasets` are its CWDG assignments, and count together as one.
    """
    if len(configs) == 1:
        return estimate(configs[0], metric, part)
    means = [answers.mean(metric, part) for answers in configs]
    of_datasets = places_by_dataset(range(len(configs)), datasets)
    mean = mean_of_means({own[0]: mean_of_means({place: means[place] for place in own}) for own in of_datasets})
    if mean.value is None:
        return None
    estimates = [estimate(answers, metric, part) for answers in configs]
    counted = {place: found for place, found in enumerate(estimates) if found}
    share = shares(counted, datasets)
    influences = []
    for seed in mean.by_seed:
        own = [
            _influence(answers, estimates[place], seed, share.get(place, 0)) for place, answers in enumerate(configs)
        ]
        influences.append(Influence(*np.concatenate(own, 1)))
    left_out = [name for found in counted.values() for name in found.domains_left_out]
    classes = [name for found in counted.values() for name in found.classes_left_out]
    bias = sum(share[place] * found.bias for place, found in counted.items())
    return Estimate(mean.value, mean, metric, influences, _groups(configs), left_out, classes, bias)


def places_by_dataset(places: Iterable[int], datasets: Sequence[str]) -> list[list[int]]:
    """Without `datasets`, each place is one."""
    found = defaultdict(list)
    for place in places:
        found[datasets[place] if datasets else place].append(place)
    return list(found.values())


def shares(places: Iterable[int], datasets: Sequence[str]) -> dict[int, float]:
    """Each place's weight in the mean."""
    of_datasets = places_by_dataset(places, datasets)
    return {place: 1 / (len(own) * len(of_datasets)) for own in of_datasets for place in own}


def _influence(answers: Answers, found: Estimate | None, seed: int, share: float) -> np.ndarray:
    if found is None:
        return np.zeros((3, len(answers.images.label)))
    influence = found.influences[list(found.mean.by_seed).index(seed)]
    return np.array([share * influence.shift, share * influence.weight, influence.leverage])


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


def between_assignments(by_dataset: Collection[Sequence[float]]) -> Spread:
    """Of the mean of the datasets' means. The datasets are given, but each one's CWDG assignments are a sample."""
    sampled = [own for own in by_dataset if len(own) > 1]
    joint = total([Spread(variance(own) / len(own) / len(by_dataset) ** 2, len(own) - 1) for own in sampled])
    # The noisiest dataset's few assignments may agree by chance, and the others' cannot vouch for them.
    return Spread(joint.variance, min(joint.freedom, min(map(len, sampled), default=np.inf)))
