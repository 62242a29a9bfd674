"""int8 beside fp32: the speed of a build and of its model alone, and the cost of the self-check.

python -m benchmarks.int8 FOLDER [FP32_RELEASE] [--count N]

With a release of that folder, it also counts how many of 2,000 random rows change subset.
"""

import argparse
from contextlib import contextmanager
from unittest.mock import patch

import dgsplits
from benchmarks.build_speed import copy_sample
from benchmarks.common import empty_cache, hardware, timed
from dgsplits.encoders.engine import Engine
from dgsplits.encoders.load import SIGLIP, load_scorer

COMPARED_ROWS = 2000


@contextmanager
def seconds_in(name):
    """The length of each call of one of the engine's methods."""
    method = getattr(Engine, name)
    lengths = []

    def watched(*arguments):
        seconds, result = timed(method, *arguments)
        lengths.append(seconds)
        return result

    with patch.object(Engine, name, watched):
        yield lengths


def compare_speed(folder, count, scratch):
    copy_sample(folder, count, scratch / "few")
    build = dgsplits.build
    load_scorer(SIGLIP)  # so that neither side pays for imports or a cold disk
    whole = {}
    model = {}
    for precision in ("fp32", "int8"):
        with seconds_in("_forward") as batches, seconds_in("encode_plainly") as checks:
            whole[precision], _ = timed(build, scratch / "few", scratch / "out", model=SIGLIP, precision=precision)
        model[precision] = sum(batches)
        print(
            f"{precision}: a build {count / whole[precision]:.2f} images/s, the model alone "
            f"{count / model[precision]:.2f}; a self-check takes {sum(checks) / len(checks):.2f} s",
            flush=True,
        )
    print(
        f"int8 is {whole['fp32'] / whole['int8']:.2f} times fp32; the model alone, {model['fp32'] / model['int8']:.2f}"
    )


def compare_subsets(folder, exact, scratch):
    copy_sample(folder, COMPARED_ROWS, scratch / "many")
    release = dgsplits.build(scratch / "many", scratch / "out", model=SIGLIP, precision="int8")
    both = release.table().join(exact.table(), on="id")
    errors = (both["alignment_score"] - both["alignment_score_right"]).abs()
    print(f"{100 * (both['subset'] != both['subset_right']).mean():.2f}% of {len(both)} rows change subset")
    print(f"score error: mean {errors.mean():.4f}, largest {errors.max():.4f}\n{release.manifest.self_check}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("release", nargs="?", type=dgsplits.Release)
    parser.add_argument("--count", type=int, default=256, help="the number of timed images")
    given = parser.parse_args()
    print(hardware())
    with empty_cache() as scratch:
        compare_speed(given.folder, given.count, scratch)
        if given.release:
            compare_subsets(given.folder, given.release, scratch)
