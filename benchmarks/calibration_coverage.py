"""How often the 95% interval of an ECE, an NLL or an AURC holds the truth, on generated answers.

python -m benchmarks.calibration_coverage
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from benchmarks.coverage import answers_from, images_of
from dgsplits._utils.text import percent, plain_table
from dgsplits.metrics.ipoop.answers import Answers
from dgsplits.metrics.ipoop.counts import LOSSES
from dgsplits.metrics.ipoop.estimates import difference, estimate

MANY_ROWS = 1_000_000  # on which a metric is taken to have its true value


@dataclass(frozen=True)
class Study:
    """An answer has true log-odds of being right, which the model multiplies by its `sharpness`."""

    groups: tuple[int, ...]  # in each domain
    sharpness: float  # 1 is calibrated
    size: int = 1  # of a group, whose images share half the variance of their log-odds and half of their luck
    log_odds: float = 2.5


STUDIES = {
    "50 rows, calibrated": Study((50,), 1),
    "50 rows, too sure": Study((50,), 3),
    "200 rows, a little too sure": Study((200,), 1.4),
    "200 rows at 98%, too sure": Study((200,), 2, log_odds=5.5),
    "2,000 rows, calibrated": Study((2000,), 1),
    "2,000 rows, too sure": Study((2000,), 3),
    "Domains of 17, 300, 400 and 700 rows, too sure": Study((17, 300, 400, 700), 2),
    "40 patients of 25 images, calibrated": Study((20, 20), 1, 25),
    "40 patients of 25 images, too sure": Study((20, 20), 3, 25),
}


def draw(study: Study, generator: np.random.Generator) -> Answers:
    count = sum(study.groups)
    group = np.repeat(np.arange(count), study.size)
    domain = np.repeat(np.arange(len(study.groups)), study.groups)[group]
    noise = generator.normal(size=count)[group] + generator.normal(size=len(group))
    log_odds = np.abs(study.log_odds + 1.4 * noise)
    luck = np.where(generator.random(len(group)) < 0.5, generator.random(count)[group], generator.random(len(group)))
    is_right = luck < expit(log_odds)
    stated = study.sharpness * log_odds
    probabilities = {
        "confidence": {0: expit(stated)},
        "label_probability": {0: expit(np.where(is_right, stated, -stated))},
    }
    answers = answers_from(images_of(domain, group=None if study.size == 1 else group), is_right[None])
    return replace(answers, probabilities=probabilities)


def coverage(study: Study, trials: int, many_rows: int = MANY_ROWS) -> dict[str, float]:
    """Of each metric, and of its difference from that of a calibrated model, whose ECE noise raises the most."""
    generator = np.random.default_rng(1)
    sides = (study, replace(study, sharpness=1))
    whole = [draw(replace(side, groups=(many_rows,), size=1), generator) for side in sides]
    truths = {metric: [side.mean(metric).value for side in whole] for metric in LOSSES}
    truths["ece"] = [0 if side.sharpness == 1 else own for side, own in zip(sides, truths["ece"], strict=True)]
    held: dict[str, list[bool]] = {}
    for _ in range(trials):
        drawn = [draw(side, generator) for side in sides]
        for metric, (true_a, true_b) in truths.items():
            a, b = (estimate(side, metric) for side in drawn)
            for name, found, truth in ((metric, a, true_a), (f"{metric}, A - B", difference(a, b), true_a - true_b)):
                low, high = found.interval()
                held.setdefault(name, []).append(low <= truth <= high)
    return {name: float(np.mean(outcomes)) for name, outcomes in held.items()}


def main(trials: int = 1000) -> None:
    found = {name: coverage(study, trials) for name, study in STUDIES.items()}
    rows = [[name, *map(percent, own.values())] for name, own in found.items()]
    print(plain_table(["coverage %", *next(iter(found.values()))], rows))


if __name__ == "__main__":
    main()
