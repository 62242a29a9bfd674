"""How often a column of a table holds a false ▲ or ▼, and how often a real lead gets its mark.

python -m benchmarks.false_marks

Each trial draws a baseline, 48 equally good rivals as on a leaderboard, and one rival that is really ahead. A few
studies draw every answer, as `false_alarms` does. The grid draws only each seed's accuracy, which is much quicker.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from benchmarks.coverage import answers_from, images_of
from benchmarks.false_alarms import USUAL, Study, run_method
from dgsplits._utils.text import percent, plain_table
from dgsplits.metrics.ipoop.estimates import difference, estimate
from dgsplits.metrics.ipoop.spread import LEVEL, Spread, Uncertainty, over_seeds
from dgsplits.metrics.over_datasets import between_assignments

RIVALS = 48
LEAD = 0.05
_IMAGES = 4000
_LUCK = 0.085 / _IMAGES  # the variance of a seed's accuracy that chance on single images gives the usual study
Column = list[tuple[float, Uncertainty]]  # each rival's difference from the baseline; the last is really ahead
Seeds = tuple[int, int]  # of each rival, and of the baseline


@dataclass(frozen=True)
class Noise:
    """Standard deviations of a true accuracy over all targets."""

    rivals: float  # between seeds
    baseline: float
    taste: float = 0.0  # between methods that err on other images, from the choice of images


SEED_COUNTS = ((2, 2), (3, 3), (5, 5), (2, 3), (2, 5), (5, 2))
NOISES = {
    "none": Noise(0, 0),
    "0.5 points": Noise(0.005, 0.005),
    "2 points": Noise(0.02, 0.02),
    "2 points, and methods err on other images": Noise(0.02, 0.02, taste=0.004),
    "2.5 points for rivals, 0.5 for the baseline": Noise(0.025, 0.005),
}
# For each dataset, the standard deviation of a method's accuracy from one CWDG assignment to another.
ASSIGNMENT_NOISES = {
    "one dataset": (0.02,),
    "five alike": (0.02,) * 5,
    "five, two of them much noisier": (0.002, 0.005, 0.02, 0.08, 0.1),
    "five, one ten times as noisy": (0.01, 0.01, 0.01, 0.01, 0.1),
    "five, one thirty times as noisy": (0.003, 0.003, 0.003, 0.003, 0.09),
}
STUDIES = {
    "the usual, 2 seeds": replace(USUAL, seeds=2),
    "the usual, 3 seeds": USUAL,
    "1 target of 100 images, 2 seeds": replace(USUAL, seeds=2, targets=1, images=100),
}


def columns_of_accuracies(noise: Noise, seeds: Seeds, trials: int, seed: int, rivals: int = RIVALS) -> Iterator[Column]:
    generator = np.random.default_rng(seed)
    luck = sum(_LUCK / count for count in seeds)
    sampling = Spread(2 * noise.taste**2 + luck, _IMAGES)

    def methods(count: int, seed_count: int, seed_noise: float) -> list[tuple[float, Spread]]:
        runs = generator.normal(0, (seed_noise**2 + _LUCK) ** 0.5, (count, seed_count))
        means = runs.mean(1) + generator.normal(0, noise.taste, count)
        spreads = [Spread(variance / seed_count, seed_count - 1) for variance in runs.var(1, ddof=1).tolist()]
        return list(zip(means.tolist(), spreads, strict=True))

    for _ in range(trials):
        ((baseline, of_baseline),) = methods(1, seeds[1], noise.baseline)
        yield [
            (mean + LEAD * (place == rivals) - baseline, over_seeds(sampling, [own, of_baseline], luck, 2 / _IMAGES**2))
            for place, (mean, own) in enumerate(methods(rivals + 1, seeds[0], noise.rivals))
        ]


def columns_of_answers(study: Study, trials: int, seed: int, rivals: int = RIVALS) -> Iterator[Column]:
    generator = np.random.default_rng(seed)
    images = images_of(np.repeat(np.arange(study.targets), study.images))
    for _ in range(trials):
        ease = generator.standard_normal((study.targets, 1, study.images), np.float32)
        accuracies = [study.accuracy] * (1 + rivals) + [study.accuracy + LEAD]
        runs = (run_method(study, ease, accuracy, study.seed_noise, generator) for accuracy in accuracies)
        baseline, *others = (estimate(answers_from(images, right)) for right in runs)
        yield [(found.value, found.spread) for found in (difference(other, baseline) for other in others)]


def columns_of_assignments(noises: Sequence[float], trials: int, seed: int, rivals: int = RIVALS) -> Iterator[Column]:
    """Three assignments of each dataset, with no other noise to widen the intervals."""
    generator = np.random.default_rng(seed)
    for _ in range(trials):
        baseline, *others = generator.normal(0, np.array(noises)[:, None], (rivals + 2, len(noises), 3))
        others[-1] += LEAD
        spreads = (between_assignments((own - baseline).tolist()) for own in others)
        yield [((own - baseline).mean(), Uncertainty((of,), (of,))) for own, of in zip(others, spreads, strict=True)]


def mark_rates(columns: Iterator[Column]) -> tuple[float, float]:
    """The shares of columns with a false mark and with the real one, by the first and strictest step of Holm's rule."""
    outcomes = []
    for column in columns:
        level = LEVEL / (len(column) - 1)
        *false, real = (abs(value) > spread.margin(level) for value, spread in column)
        outcomes.append((any(false), real))
    return tuple(np.mean(outcomes, 0))


def _entry(columns: Iterator[Column]) -> str:
    return " / ".join(map(percent, mark_rates(columns)))


def main() -> None:
    grid = [
        [name, *(_entry(columns_of_accuracies(noise, seeds, 1000, seed=100 + row)) for seeds in SEED_COUNTS)]
        for row, (name, noise) in enumerate(NOISES.items())
    ]
    print(plain_table(["seed noise", *(f"{own} and {other}" for own, other in SEED_COUNTS)], grid), flush=True)
    rows = [[name, _entry(columns_of_answers(study, 200, seed=200))] for name, study in STUDIES.items()]
    for name, noises in ASSIGNMENT_NOISES.items():
        rows.append([f"assignments of {name}", _entry(columns_of_assignments(noises, 1000, seed=300))])
    print(plain_table(["study", "false / real marks, %"], rows))


if __name__ == "__main__":
    main()
