"""DiWA's two soups: the mean of all the runs' weights, and of those that validation accepts."""

from collections.abc import Callable, Iterable, Sequence

import torch

from dgsplits.baselines.modeling.classifier import Weights

Load = Callable[[], Weights]  # so that only one member's weights are in memory at a time


def uniform_soup(members: Iterable[Load]) -> Weights:
    soup: Weights = {}
    for count, load in enumerate(members):
        soup = _joined(soup, count, load())
    return soup


def greedy_soup(members: Sequence[Load], score: Callable[[Weights], float]) -> tuple[Weights, list[int]]:
    """From the best member down, keep each with which the soup scores no worse. Returns the places of those kept."""
    scores = [score(load()) for load in members]
    first, *others = sorted(range(len(members)), key=lambda place: -scores[place])
    soup = members[first]()
    kept = [first]
    best = scores[first]
    for place in others:
        trial = _joined(soup, len(kept), members[place]())
        trial_score = score(trial)
        if trial_score >= best:
            soup = trial
            best = trial_score
            kept.append(place)
    return soup, kept


def _joined(soup: Weights, count: int, weights: Weights) -> Weights:
    """`soup` is the mean of `count` members. Counters, such as BatchNorm's, stay the first one's."""
    if not count:
        return weights
    share = 1 / (count + 1)
    return {
        name: torch.lerp(mean, weights[name], share) if mean.is_floating_point() else mean
        for name, mean in soup.items()
    }
