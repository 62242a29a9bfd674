"""Time `baselines table` and `compare` on a large sweep, which is made by copying a small one.

python -m benchmarks.many_runs RELEASE RUNS [COUNT...]

RUNS holds one seed of some methods on every target of RELEASE. No copy loses to another in a search, so every one
reaches the table.
"""

import itertools
import json
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import dgsplits
from benchmarks.common import timed
from dgsplits.runs.folder import PREDICTIONS_FILE, RESULT_FILE, SETTINGS_FILE, find_runs
from dgsplits.runs.plans import record_plan

SEEDS = 3
RESCORED_SHARE = 10  # scoring stored predictions anew is slower, so it gets a tenth of the runs


def copy_sweep(small, root, count):
    """Each round of copies is a variant of three seeds, with a learning rate of its own."""
    originals = find_runs(small)
    copies = ((variant, seed, run) for variant in itertools.count() for seed in range(SEEDS) for run in originals)
    names = []
    for variant, seed, original in itertools.islice(copies, count):
        names.append(f"variant-{variant}/{original.relative_to(small).parent}/seed-{seed}")
        folder = root / names[-1]
        folder.mkdir(parents=True)
        result = json.loads((original / RESULT_FILE).read_text())
        rate = {"lr": (variant + 1) / 1000}
        result["settings"] |= rate | {"seed": seed}
        result["labels"]["requested"] |= rate
        result["labels"]["variant"] = f"variant-{variant}"
        (folder / RESULT_FILE).write_text(json.dumps(result, indent=2))
        for name in (SETTINGS_FILE, PREDICTIONS_FILE):
            shutil.copyfile(original / name, folder / name)
    record_plan(root, "copies", "", names)


def print_table(root, **options):
    return dgsplits.baselines.table(root, **options).render()


def compare_two(release, root, rows):
    return dgsplits.compare(release, root, root, method_a=rows[0], method_b=rows[1])


def main(release, small, *counts):
    for count in map(int, counts or (1_200, 12_000)):
        with TemporaryDirectory() as scratch:
            every = Path(scratch, "every")
            copy_sweep(Path(small), every, count)
            print(f"table, {count:,} runs: {timed(print_table, every)[0]:.1f} s", flush=True)

            fewer = count // RESCORED_SHARE
            some = Path(scratch, "some")
            copy_sweep(Path(small), some, fewer)
            print(f"table --release, {fewer:,} runs: {timed(print_table, some, release=release)[0]:.1f} s")
            rows = list(dict.fromkeys(cell.method for cell in dgsplits.baselines.table(some).cells))
            print(f"compare, among {fewer:,} runs: {timed(compare_two, release, some, rows)[0]:.1f} s", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
