"""How often `compare` calls a method different from itself, and how often it finds a real difference.

python -m benchmarks.false_alarms

A run gets an image right if the image's ease, plus the run's quality, plus chance, is above 0.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from benchmarks.coverage import answers_from, images_of
from dgsplits._utils.text import percent, plain_table
from dgsplits.metrics.ipoop.estimates import difference, estimate


@dataclass(frozen=True)
class Study:
    seeds: int = 3
    targets: int = 4
    images: int = 1000  # of each target
    accuracy: float = 0.8
    seed_noise: float = 0.01  # the standard deviation of a run's true accuracy
    b_noise_factor: float = 1.0
    seeds_share_luck: bool = False  # a seed is as good or bad on every target
    chance: float = 0.3  # the share of an image's variance that each run draws anew
    taste: float = 0.0  # the share that each method draws anew: equally good methods that err on other images


USUAL = Study()
STUDIES = {
    "the usual": USUAL,
    "1 target": replace(USUAL, targets=1),
    "12 targets": replace(USUAL, targets=12, images=300),
    "2 seeds": replace(USUAL, seeds=2),
    "5 seeds": replace(USUAL, seeds=5),
    "10 seeds": replace(USUAL, seeds=10),
    "no seed noise": replace(USUAL, seed_noise=0),
    "seed noise of 4 points": replace(USUAL, seed_noise=0.04),
    "B five times as noisy": replace(USUAL, b_noise_factor=5),
    "a seed's luck holds on every target": replace(USUAL, seeds_share_luck=True),
    "runs mostly agree on each image": replace(USUAL, chance=0.02),
    "runs mostly disagree": replace(USUAL, chance=0.9),
    "30 images": replace(USUAL, images=30),
    "1 target of 30 images": replace(USUAL, targets=1, images=30),
    "98% accuracy, seed noise 0.3": replace(USUAL, accuracy=0.98, seed_noise=0.003),
    "equal methods that err on other images": replace(USUAL, taste=0.4),
}


def alarm_rate(study: Study, trials: int, lead: float = 0.0, seed: int = 0) -> float:
    """The share of trials whose interval excludes 0, when A's true accuracy is `lead` above B's."""
    generator = np.random.default_rng(seed)
    images = images_of(np.repeat(np.arange(study.targets), study.images))
    alarms = 0
    for _ in range(trials):
        ease = generator.standard_normal((study.targets, 1, study.images), np.float32)
        a = run_method(study, ease, study.accuracy, study.seed_noise, generator)
        b = run_method(study, ease, study.accuracy - lead, study.seed_noise * study.b_noise_factor, generator)
        alarms += difference(*(estimate(answers_from(images, own)) for own in (a, b))).p_value < 0.05
    return alarms / trials


def run_method(
    study: Study, ease: np.ndarray, accuracy: float, seed_noise: float, generator: np.random.Generator
) -> np.ndarray:
    """Whether each seed got each image right."""
    runs = (1 if study.seeds_share_luck else study.targets, study.seeds, 1)
    quality = ndtri(generator.normal(accuracy, seed_noise, runs).clip(0.001, 0.999))
    taste = generator.standard_normal(ease.shape, np.float32)
    chance = generator.standard_normal((study.targets, study.seeds, study.images), np.float32)
    fixed_share = 1 - study.taste - study.chance
    noise = fixed_share**0.5 * ease + study.taste**0.5 * taste + study.chance**0.5 * chance
    return np.concatenate(quality + noise > 0, axis=1)


def main() -> None:
    rows = []
    for name, study in STUDIES.items():
        rates = [
            alarm_rate(study, trials=1000, seed=1),
            alarm_rate(replace(study, seeds=1), trials=200, seed=2),
            alarm_rate(study, trials=200, lead=0.02, seed=3),
            alarm_rate(study, trials=200, lead=0.05, seed=4),
        ]
        rows.append([name, *map(percent, rates)])
    print(plain_table(["% of trials", "false alarms", "with one seed", "finds 2 points", "finds 5 points"], rows))


if __name__ == "__main__":
    main()
