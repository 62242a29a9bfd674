"""How often the intervals of `analyze controls` hold the truth, for two learners with real and unequal gaps.

python -m benchmarks.gap_coverage
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from benchmarks.coverage import Study, answers_from, bursts, draw_images
from dgsplits._utils.text import percent, plain_table
from dgsplits.metrics.ipoop.answers import Answers, Images
from dgsplits.metrics.ipoop.counts import GAPS
from dgsplits.metrics.ipoop.estimates import difference, estimate
from dgsplits.metrics.odds import error_odds_ratio


@dataclass(frozen=True)
class Learner:
    ip: float
    oop: float
    seeds: int = 1
    seed_spread: float = 0.0  # of the OOP accuracy, between seeds

    @property
    def odds_ratio(self) -> float:
        return (1 - self.oop) / self.oop / ((1 - self.ip) / self.ip)


STRONG, WEAK = Learner(0.998, 0.9), Learner(0.42, 0.3)
MIDDLING, SEEDED = Learner(0.8, 0.62), Learner(0.8, 0.66, seeds=3, seed_spread=0.03)
CASES = {
    "PACS's sizes, 99.8% against 42%": (Study((2048, 2344, 1670, 3929), 1, oop_share=0.15), STRONG, WEAK),
    "700 rows, 99.8% against 42%": (Study((100, 300, 300), 1, oop_share=0.15), STRONG, WEAK),
    "700 rows, 80% against 42%": (Study((100, 300, 300), 1, oop_share=0.15), MIDDLING, WEAK),
    "60 rows, 99.8% against 80%": (Study((60,), 1, oop_share=0.15), STRONG, MIDDLING),
    "40 patients of 25 images": (Study((20, 20), 25, oop_share=0.15), MIDDLING, WEAK),
    "100 bursts of unequal size": (Study((50, 50), bursts, oop_share=0.15), STRONG, MIDDLING),
    "Three seeds against a probe": (Study((1000, 1000), 1, oop_share=0.15), SEEDED, MIDDLING),
}


def draw_hardness(images: Images, generator: np.random.Generator) -> np.ndarray:
    """Standard normal. Half of its variance is shared by the images of a group that are in the same part."""
    own = generator.normal(size=len(images.label))
    if images.group is None:
        return own
    shared = generator.normal(size=(images.group.max() + 1, 2))[images.group, images.parts["oop"].astype(int)]
    return (own + shared) / 2**0.5


def draw_answers(learner: Learner, images: Images, hardness: np.ndarray, generator: np.random.Generator) -> Answers:
    """Half of what makes an image hard is common to all learners."""
    felt = (hardness + draw_hardness(images, generator)) / 2**0.5
    on_oop = generator.normal(learner.oop, learner.seed_spread, (learner.seeds, 1))
    return answers_from(images, felt < ndtri(np.where(images.parts["oop"], on_oop, learner.ip)))


def coverage(study: Study, a: Learner, b: Learner, trials: int) -> dict[str, float]:
    generator = np.random.default_rng(0)
    held: dict[str, list[bool]] = {name: [] for name in (*GAPS, "odds_ratio")}
    for _ in range(trials):
        images = draw_images(study, generator)
        hardness = draw_hardness(images, generator)
        sides = [draw_answers(learner, images, hardness, generator) for learner in (a, b)]
        if estimate(sides[0], "matched_gap") is None:
            continue
        for metric in GAPS:
            low, high = difference(*(estimate(side, metric) for side in sides)).interval()
            held[metric].append(low <= (a.ip - a.oop) - (b.ip - b.oop) <= high)
        if odds := error_odds_ratio(*(estimate(sides[0], "accuracy", part) for part in ("ip", "oop"))):
            held["odds_ratio"].append(odds.low <= a.odds_ratio <= odds.high)
    return {name: float(np.mean(outcomes)) for name, outcomes in held.items()}


def main(trials: int = 1000) -> None:
    rows = [[name, *map(percent, coverage(*case, trials).values())] for name, case in CASES.items()]
    print(plain_table(["coverage %", "difference of gaps", "of matched gaps", "the first's odds ratio"], rows))


if __name__ == "__main__":
    main()
