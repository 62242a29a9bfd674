"""How far each precision lies from the plain route on real images, and what share of encoding the self-check takes.

python -m benchmarks.self_check FOLDER [COUNT]
"""

import sys
from pathlib import Path

import numpy as np

from benchmarks.build_speed import copy_sample
from benchmarks.common import empty_cache, hardware, timed
from benchmarks.int8 import seconds_in
from dgsplits._utils.workers import chunks
from dgsplits.encoders.engine import Engine
from dgsplits.encoders.load import SIGLIP, load_scorer
from dgsplits.encoders.precision import usable_precisions
from dgsplits.encoders.self_check import STRETCH_ROWS, TOLERANCES, encode_checked, relative_differences


def read(path):
    return Path(path).read_bytes()


def measure(engine, paths, plain):
    with seconds_in("encode_plainly") as checks:
        seconds, stretches = timed(list, encode_checked(engine, paths, read))
    largest = relative_differences(np.concatenate([stretch.vectors for stretch in stretches]), plain).max()
    between_checks = (seconds - sum(checks)) / len(paths) * STRETCH_ROWS[engine.device.type]
    print(
        f"{engine.precision}: differs by at most {largest:.2g}, where {TOLERANCES[engine.precision]} is allowed; "
        f"a check adds {np.mean(checks) / between_checks:.1%} to its stretch",
        flush=True,
    )


def main(folder, count=100):
    model = load_scorer(SIGLIP)
    with empty_cache() as scratch:
        copy_sample(folder, int(count), scratch / "images")
        paths = sorted(map(str, scratch.glob("images/*/*/*")))
        plain = np.concatenate([Engine(model).encode_plainly(some, read) for some in chunks(paths, 4)])
        mixed_up = relative_differences(np.roll(plain, 1, axis=0), plain)
        print(f"another image's embedding differs by {mixed_up.min():.2f} to {mixed_up.max():.2f}")
        for precision in usable_precisions():
            measure(Engine(model, precision), paths, plain)


if __name__ == "__main__":
    print(hardware())
    main(*sys.argv[1:])
