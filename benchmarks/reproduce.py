"""Train ERM and SWAD on PACS with a ResNet-50, and print their accuracies beside the published ones.

python -m benchmarks.reproduce IMAGES

It runs reproduce.yaml: 24 runs of up to 5,000 steps, which call for a GPU. Run it again to resume.
"""

import argparse
import logging
import sys
from pathlib import Path

import dgsplits
from benchmarks.common import hardware
from dgsplits._utils.text import plain_table
from dgsplits.baselines.sweeps.dry_run import dry_run
from dgsplits.cli.options import pairs
from dgsplits.tables.grids import MEAN

SWEEP = Path(__file__).with_suffix(".yaml")
PUBLISHED = {
    "erm": {"art_painting": "84.7", "cartoon": "80.8", "photo": "97.2", "sketch": "79.3", MEAN: "85.5"},
    "swad": {MEAN: "88.1"},
}
SOURCES = (
    'The published ERM is from "In Search of Lost Domain Generalization", and SWAD from "SWAD: Domain Generalization '
    'by Seeking Flat Minima". Both searched their settings. docs/domainbed.md lists the other differences.'
)


def beside_published(runs, changes):
    tables = dgsplits.baselines.table(runs, only="all")
    (grid,) = tables.laid_out()
    rows = []
    for method, *entries in grid.rows:
        rows.append([method.text, *(entry.text for entry in entries)])
        rows.append(["published", *(PUBLISHED[method.text].get(column, "") for column in grid.header[1:])])
    notes = [note for note in tables.notes([grid]) if not note.startswith("Bold")] + [SOURCES]
    if changes:
        notes.append(f"These runs depart from {SWEEP.name}: {', '.join(changes)}.")
    return "\n".join([plain_table(grid.header, rows), "", *(f"- {note}" for note in notes)])


def reproduce(images, out, release, assignments):
    given = {"release": release, "settings": pairs("--set", assignments), "images": images}
    dry_run(SWEEP, out, **given).raise_refusals()  # so that wrong images are named once, and not by every run
    result = dgsplits.baselines.sweep(SWEEP, out, **given)
    print(result)
    if result.failed:
        sys.exit("Run the command again to retry those that failed.")
    pack = dgsplits.results.pack(out, out / "pack.parquet")
    changes = assignments + ([f"the release {release}"] if release else [])
    print(f"\n{beside_published(out, changes)}\n\nTo share these results, send {pack}. It holds no images or weights.")


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", help="your copy of PACS")
    parser.add_argument("--out", type=lambda text: Path(text).expanduser(), default="runs/reproduce")
    parser.add_argument("--release", help="in place of the built-in one of PACS")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="for every run; repeatable")
    options = parser.parse_args(arguments)
    print(hardware(), flush=True)
    try:
        reproduce(options.images, options.out, options.release, options.set)
    except (dgsplits.DgsplitsError, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("dgsplits").setLevel(logging.INFO)
    main()
