"""Core-seconds, quality and peak memory of the wrong-label check, on generated embeddings with 5% of labels flipped.

OMP_NUM_THREADS=1 python -m benchmarks.wrong_labels_speed [COUNT...]
"""

import resource
import sys
import time

import numpy as np
import polars as pl

from benchmarks.generated import generate
from dgsplits._utils.files import bytes_digest
from dgsplits.splits.thresholds import WRONG_LABEL_CUT
from dgsplits.splits.wrong_labels import weigh_evidence

CLASSES = [f"class{index:03}" for index in range(345)]
DOMAIN_COUNT = 6
FLIP_RATE = 0.05
LOGIT_SCALE = 50


def flipped_dataset(count):
    """The arguments of `weigh_evidence`, and which labels are wrong."""
    data = generate(count, len(CLASSES), DOMAIN_COUNT)
    generator = np.random.default_rng(1)
    is_wrong = generator.random(count) < FLIP_RATE
    labels = (data.labels + is_wrong * generator.integers(1, len(CLASSES), count)) % len(CLASSES)
    table = pl.DataFrame({"sha256": [bytes_digest(b"%d" % row) for row in range(count)], "domain": data.domains})
    return (table, data.images, labels, LOGIT_SCALE * data.texts, CLASSES), is_wrong


def measure(count):
    arguments, is_wrong = flipped_dataset(count)
    start = time.process_time()
    evidence = weigh_evidence(*arguments)
    seconds = time.process_time() - start
    is_dropped = evidence["wrong_label_probability"].to_numpy() > WRONG_LABEL_CUT
    quality = f"precision {is_wrong[is_dropped].mean():.3f}, recall {is_dropped[is_wrong].mean():.3f}"
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9  # Linux counts in KiB
    print(f"{count:,} rows: {seconds:.1f} core-seconds, {quality}, at most {gigabytes:.1f} GB so far", flush=True)


if __name__ == "__main__":
    for count in map(int, sys.argv[1:] or (3_000, 30_000)):
        measure(count)
