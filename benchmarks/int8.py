"""int8 beside fp32: the speed of a build, and how many of 2,000 random rows change subset.

python -m benchmarks.int8 FOLDER FP32_RELEASE
"""

import sys

import dgsplits
from benchmarks.build_speed import copy_sample
from benchmarks.common import empty_cache, hardware, timed
from dgsplits.encoders.load import SIGLIP, load_scorer

TIMED_ROWS, COMPARED_ROWS = 256, 2000

if __name__ == "__main__":
    build, exact = dgsplits.build, dgsplits.Release(sys.argv[2]).table()
    with empty_cache() as scratch:
        copy_sample(sys.argv[1], TIMED_ROWS, scratch / "few")
        seconds = {}
        load_scorer(SIGLIP)  # so that neither side pays for imports or a cold disk
        for precision in ("fp32", "int8"):
            seconds[precision], _ = timed(build, scratch / "few", scratch / "out", model=SIGLIP, precision=precision)
            print(f"{precision}: {TIMED_ROWS / seconds[precision]:.2f} images/s", flush=True)
        print(f"{hardware()}\nint8 is {seconds['fp32'] / seconds['int8']:.2f} times fp32", flush=True)
        copy_sample(sys.argv[1], COMPARED_ROWS, scratch / "many")
        both = build(scratch / "many", scratch / "out", model=SIGLIP, precision="int8").table().join(exact, on="id")
    errors = (both["alignment_score"] - both["alignment_score_right"]).abs()
    print(f"{100 * (both['subset'] != both['subset_right']).mean():.2f}% of {len(both)} rows change subset")
    print(f"score error: mean {errors.mean():.4f}, largest {errors.max():.4f}")
