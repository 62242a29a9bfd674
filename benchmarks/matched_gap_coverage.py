"""How often the matched gap's 95% interval holds the true gap where cells are small.

python -m benchmarks.matched_gap_coverage
"""

from dataclasses import dataclass

import numpy as np

from benchmarks.coverage import answers_from, images_of
from dgsplits._utils.text import percent, plain_table
from dgsplits.metrics.ipoop.estimates import estimate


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


def coverage(layout: Layout, accuracies: tuple[float, float], trials: int, seed: int = 0) -> float:
    """Each trial draws new true accuracies for the cells, and then their answers."""
    generator = np.random.default_rng(seed)
    domain, label, place = np.indices((layout.domains, layout.classes, layout.ip_rows + layout.oop_rows)).reshape(3, -1)
    is_oop = place < layout.oop_rows
    images = images_of(domain, label, is_oop)
    shape = (layout.domains, layout.classes)
    held = 0
    for _ in range(trials):
        true_ip, true_oop = (generator.beta(10 * mean, 10 * (1 - mean), shape) for mean in accuracies)
        chance = np.where(is_oop, true_oop[domain, label], true_ip[domain, label])
        low, high = estimate(
            answers_from(images, generator.random((1, len(chance))) < chance), "matched_gap"
        ).interval()
        held += low <= (true_ip - true_oop).mean() <= high
    return held / trials


def main() -> None:
    rows = []
    for layout in LAYOUTS:
        name = f"{layout.domains} x {layout.classes} cells of {layout.ip_rows} IP, {layout.oop_rows} OOP"
        rows.append([name, *(percent(coverage(layout, accuracies, trials=1000)) for accuracies in ACCURACIES)])
    print(plain_table(["coverage %", *(f"IP {percent(ip)}, OOP {percent(oop)}" for ip, oop in ACCURACIES)], rows))


if __name__ == "__main__":
    main()
