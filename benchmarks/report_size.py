"""The report's size at 600,000 rows, on generated tables.

    python -m benchmarks.report_size [IMAGES]

With a folder of IMAGES, the rows borrow its pictures, and the larger report is also made with pixels.
"""

import json
import re
import sys
from pathlib import Path

import numpy as np
import polars as pl

import dgsplits
from benchmarks.common import empty_cache, timed
from dgsplits._utils.files import file_digest
from dgsplits.release.embeddings import Embeddings
from tests.support.generated import generated_predictions, generated_release, generated_table

ROWS = 600_000
TABLES_OF_PREDICTIONS = 3
EMBEDDING_WIDTH = 8


def make_release(out, class_count, domain_count, digests):
    classes = [f"class_number_{number}" for number in range(class_count)]
    table = generated_table(ROWS, classes, [f"domain_{number}" for number in range(domain_count)])
    if digests:
        table = table.with_columns(sha256=pl.Series(digests).gather(np.arange(ROWS) % len(digests)))
    generator = np.random.default_rng(0)
    vectors = [generator.normal(size=(count, EMBEDDING_WIDTH)).astype(np.float32) for count in (ROWS, class_count)]
    return generated_release(out, {"generated": table}, {"generated": Embeddings(*vectors, 100.0)})


def make_results(release, folder):
    """A short frozen run for each target, and some tables of predictions."""
    for domain in release.dataset(None).domains:
        dgsplits.baselines.train(release, "erm", folder / domain, target=domain, frozen=True, steps=2, eval_every=2)
    tables = [folder.with_name(f"method-{seed}.parquet") for seed in range(TABLES_OF_PREDICTIONS)]
    for seed, path in enumerate(tables):
        generated_predictions(release.table(), seed).write_parquet(path)
    return [folder, *tables]


def measure(title, release, out, **options):
    seconds, page = timed(dgsplits.analysis.report, release, out, **options)
    section, shared = map(json.loads, re.findall(r'application/json"[^>]*>(.*?)</script>', page.read_text()))
    rows = len(section["listing"]["rows"])
    size = page.stat().st_size / 1e6
    print(f"{title}: {size:.1f} MB, {rows:,} rows listed, {len(shared['pictures']):,} pictures, {seconds:.0f} s")


def main(images=None):
    digests = [file_digest(path) for path in sorted(Path(images).rglob("*.jpg"))] if images else []
    with empty_cache() as scratch:
        page = scratch / "report.html"
        measure("7 classes by 4 domains", make_release(scratch / "few", 7, 4, digests), page)
        release = make_release(scratch / "many", 345, 6, digests)
        runs = make_results(release, scratch / "runs")
        measure("345 classes by 6 domains, with runs", release, page, runs=runs)
        if images:
            measure("The same with pixels", release, page, runs=runs, images=images)


if __name__ == "__main__":
    main(*sys.argv[1:])
