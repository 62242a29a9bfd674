"""`shift` between many domains, beside measuring each pair from scratch, on generated embeddings.

python -m benchmarks.shift [DOMAINS...]
"""

import sys
from itertools import combinations, islice
from math import comb

import numpy as np

from benchmarks.common import hardware, timed
from benchmarks.generated import generate
from dgsplits.analysis import frechet_distance, mmd
from dgsplits.analysis.domain_shift import compare_groups

ROWS_IN_A_DOMAIN = 100
CLASS_COUNT = 10
TIMED_PAIRS = 200  # of the baseline, which would take too long for all


def from_scratch(pairs):
    return [(frechet_distance(*pair), mmd(*pair, bandwidth=1.0)) for pair in pairs]


def measure(domain_count):
    data = generate(ROWS_IN_A_DOMAIN * domain_count, CLASS_COUNT, domain_count)
    groups = [data.images[data.domains == domain] for domain in range(domain_count)]
    sizes = {f"domain {number}": len(rows) for number, rows in enumerate(groups)}
    ours, _ = timed(compare_groups, np.concatenate(groups), sizes, "generated")
    pair_count = comb(domain_count, 2)
    seconds, measured = timed(from_scratch, islice(combinations(groups, 2), TIMED_PAIRS))
    plain = seconds / len(measured) * pair_count
    print(f"{domain_count} domains, {pair_count:,} pairs: {ours:.1f} s; from scratch, about {plain:.1f} s", flush=True)


if __name__ == "__main__":
    print(hardware())
    for count in map(int, sys.argv[1:] or (30, 300)):
        measure(count)
