"""How often the matched gap's 95% interval holds the true gap, beside a bootstrap within each cell.

python -m benchmarks.matched_gap_coverage
"""

from dataclasses import dataclass

import numpy as np

from dgsplits._utils.text import percent, plain_table
from dgsplits.metrics.ipoop.scoring import Counts, interval, matched_gap


@dataclass(frozen=True)
class Layout:
    domains: int
    classes: int
    ip_rows: int  # of each cell
    oop_rows: int


LAYOUTS = [
    Layout(4, 65, 6, 1),
    Layout(4, 7, 11, 2),
    Layout(4, 7, 1, 1),
    Layout(1, 7, 11, 2),
    Layout(30, 1, 6, 1),
    Layout(4, 7, 2, 20),
    Layout(4, 7, 300, 50),
]
ACCURACIES = [(0.7, 0.5), (0.99, 0.95)]  # on IP and OOP rows


def coverage(layout: Layout, accuracies: tuple[float, float], trials: int, seed: int = 0) -> dict[str, float]:
    """Each trial draws new true accuracies for the cells, and then their answers."""
    generator = np.random.default_rng(seed)
    shape = (layout.domains, layout.classes)
    held = {"ours": 0, "within cells": 0}
    for _ in range(trials):
        true_ip, true_oop = (generator.beta(10 * mean, 10 * (1 - mean), shape) for mean in accuracies)
        ip = _answer(layout.ip_rows, true_ip, generator)
        oop = _answer(layout.oop_rows, true_oop, generator)
        resampled = _resample_cells(ip, generator) - _resample_cells(oop, generator)
        for name, (low, high) in {"ours": matched_gap(ip, oop)[1], "within cells": interval(resampled)}.items():
            held[name] += low <= (true_ip - true_oop).mean() <= high
    return {name: count / trials for name, count in held.items()}


def _answer(rows: int, accuracy: np.ndarray, generator: np.random.Generator) -> Counts:
    hits = generator.binomial(rows, accuracy)
    return Counts(rows=np.full(accuracy.shape, rows), hits=hits)


def _resample_cells(counts: Counts, generator: np.random.Generator) -> np.ndarray:
    rows = counts.rows.ravel()
    return generator.binomial(rows, counts.cell_accuracy.ravel(), (200, len(rows))) / rows


def main() -> None:
    rows = []
    for layout in LAYOUTS:
        found = [coverage(layout, accuracies, trials=2000) for accuracies in ACCURACIES]
        name = f"{layout.domains} x {layout.classes} cells of {layout.ip_rows} IP, {layout.oop_rows} OOP"
        rows.append([name, *(f"{percent(own['ours'])} ({percent(own['within cells'])})" for own in found)])
    header = [f"IP {percent(ip)}, OOP {percent(oop)}" for ip, oop in ACCURACIES]
    print(plain_table(["coverage % (bootstrap within cells)", *header], rows))


if __name__ == "__main__":
    main()
