"""How often a 95% interval holds the truth, on generated answers.

python -m benchmarks.coverage
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from dgsplits._utils.text import percent, plain_table
from dgsplits.metrics.ipoop.answers import Answers, Images
from dgsplits.metrics.ipoop.counts import METRICS
from dgsplits.metrics.ipoop.estimates import difference, estimate

CLASSES = 3


@dataclass(frozen=True)
class Study:
    """A group's true accuracy is drawn from a beta distribution, and each of its images is then right by chance."""

    groups: tuple[int, ...]  # in each domain
    size: int | Callable[[np.random.Generator, int], np.ndarray]
    accuracy: float = 0.8
    correlation: float = 0.09  # between two answers in one group
    oop_share: float = 0.3


def bursts(generator: np.random.Generator, count: int) -> np.ndarray:
    """Mostly a few images, and now and then dozens."""
    return np.ceil(generator.lognormal(1, 1, count)).astype(int)


STUDIES = {
    "40 rows at 97%": Study((40,), 1, 0.97),
    "100 rows at 98%": Study((100,), 1, 0.98),
    "Domains of 17, 300, 400 and 700 rows, at 90%": Study((17, 300, 400, 700), 1, 0.9),
    "40 patients of 25 images": Study((20, 20), 25),
    "40 patients at 97%": Study((20, 20), 25, 0.97),
    "10 slides of 500 patches": Study((10,), 500, correlation=0.0625),
    "4 slides of 500 patches": Study((4,), 500, correlation=0.0625),
    "100 bursts of unequal size": Study((50, 50), bursts, correlation=0.7),
    "30 bursts of unequal size": Study((30,), bursts, correlation=0.7),
    "100 bursts of equal answers, at 97%": Study((50, 50), bursts, 0.97, correlation=0.999),
}


def images_of(domain, label=None, is_oop=None, group=None) -> Images:
    label = np.zeros_like(domain) if label is None else label
    is_oop = np.zeros(len(domain), bool) if is_oop is None else is_oop
    parts = {"ip": ~is_oop, "oop": is_oop, "all": np.ones(len(domain), bool)}
    names = [str(number) for number in range(domain.max() + 1)]
    return Images(names, list(range(max(CLASSES, label.max() + 1))), domain, label, parts, group)


def answers_from(images: Images, correct: np.ndarray) -> Answers:
    """`correct` has a row for each seed. A wrong answer names the next class."""
    wrong = (images.label + 1) % len(images.classes)
    return Answers(images, dict(enumerate(np.where(correct, images.label, wrong))))


def draw_images(study: Study, generator: np.random.Generator) -> Images:
    count = sum(study.groups)
    sizes = study.size(generator, count) if callable(study.size) else np.full(count, study.size)
    group = np.repeat(np.arange(count), sizes)
    domain = np.repeat(np.arange(len(study.groups)), study.groups)[group]
    label = generator.integers(CLASSES, size=count)[group]
    return images_of(domain, label, generator.random(len(group)) < study.oop_share, None if study.size == 1 else group)


def draw_answers(study: Study, images: Images, generator: np.random.Generator) -> Answers:
    strength = 1 / study.correlation - 1
    chances = generator.beta(strength * study.accuracy, strength * (1 - study.accuracy), sum(study.groups))
    chance = chances if images.group is None else chances[images.group]
    return answers_from(images, generator.random((1, len(chance))) < chance)


def coverage(
    study: Study, trials: int, seed: int = 0, metrics=METRICS, ignore_groups: bool = False
) -> dict[str, float]:
    """Of accuracy, of each gap, and of the difference between two equal methods in each metric. No gap is real."""
    generator = np.random.default_rng(seed)
    held: dict[str, list[bool]] = {}
    for _ in range(trials):
        images = draw_images(study, generator)
        sides = [draw_answers(study, images, generator) for _ in range(2)]
        if ignore_groups:
            sides = [replace(side, images=replace(images, group=None)) for side in sides]
        for metric in metrics:
            a, b = (estimate(side, metric) for side in sides)
            if a is None or b is None:
                continue
            truths = {f"difference in {metric}": (difference(a, b), 0)}
            if metric == "accuracy" or not a.is_rate:
                truths[metric] = (a, study.accuracy if a.is_rate else 0)
            for name, (found, truth) in truths.items():
                low, high = found.interval()
                held.setdefault(name, []).append(low <= truth <= high)
    return {name: float(np.mean(outcomes)) for name, outcomes in held.items()}


def main(trials: int = 1000) -> None:
    rows = []
    for name, study in STUDIES.items():
        found = coverage(study, trials)
        others = [found[f"difference in {metric}"] for metric in METRICS if metric != "accuracy"]
        shares = [found[key] for key in ("accuracy", "gap", "matched_gap", "difference in accuracy")]
        rows.append([name, *map(percent, [*shares, min(others)])])
    print(plain_table(["coverage %", "accuracy", "gap", "matched gap", "difference", "lowest other difference"], rows))


if __name__ == "__main__":
    main()
