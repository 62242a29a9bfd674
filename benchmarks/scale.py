"""Time and peak memory at DomainNet's size, with a tiny model; then scoring and the report at that size.

python -m benchmarks.scale [COUNT...]
"""

import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import polars as pl
import psutil

import dgsplits
from benchmarks.common import empty_cache, hardware, timed
from tests.support.data import encoded, picture
from tests.support.models import save_open_clip


def generate(root, count):
    """Six domains and 345 classes of 11 kB JPEGs. A serial number after each one's end makes every digest differ."""
    pool = [encoded(picture(number, size=(104, 104)), "JPEG", quality=96) for number in range(997)]
    cells = [root / f"domain{domain}" / f"class{label}" for domain in range(6) for label in range(345)]
    for cell in cells:
        cell.mkdir(parents=True)
    return sum((cells[n % len(cells)] / f"{n}.jpg").write_bytes(pool[n % len(pool)] + b"%d" % n) for n in range(count))


def measure(*arguments):
    """Seconds and peak resident bytes of a command and all its children."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, "-m", "dgsplits", *map(str, arguments)], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(member.memory_info().rss for member in [process, *process.children(recursive=True)]))
        time.sleep(0.1)
    assert process.returncode == 0
    return time.perf_counter() - start, peak


if __name__ == "__main__":
    print(hardware())
    for count in map(int, sys.argv[1:] or (60_000, 600_000)):
        with empty_cache() as scratch:
            size, model = generate(scratch / "data", count), save_open_clip(scratch / "model")
            seconds, peak = measure("build", scratch / "data", "--out", scratch / "out", "--model", model)
            print(
                f"{count:,} images, {size / 1e9:.2f} GB: {seconds:.0f} s, "
                f"{1e3 * seconds / count:.2f} ms each, peak {peak / 1e9:.2f} GB"
            )
            table = dgsplits.Release(scratch / "out").table()
            guesses = (
                pl.when(pl.Series(np.random.default_rng(0).random(count) < 0.6))
                .then("label")
                .otherwise("zero_shot_label")
            )
            table.select("id", prediction=guesses).sample(fraction=1, shuffle=True, seed=0).write_csv(
                scratch / "guesses.csv"
            )
            print(
                "  dgsplits evaluate on a CSV, start to end: "
                f"{measure('evaluate', scratch / 'out', scratch / 'guesses.csv')[0]:.1f} s"
            )
            columns = [table[name].to_list() for name in ("zero_shot_label", "label", "domain", "subset")]
            print(f"  dgsplits.accuracy: {timed(dgsplits.accuracy, *columns)[0]:.1f} s")
            seconds, _ = measure("report", scratch / "out", "--out", scratch / "report.html")
            print(f"  report: {(scratch / 'report.html').stat().st_size / 1e6:.1f} MB in {seconds:.0f} s", flush=True)
