"""Fine-tune the methods of one published table on PACS, and print their accuracies beside the published ones.

python -m benchmarks.reproduce [resnet50|siglip|cwdg]

The runs call for a GPU. Run it again to resume.
"""

import argparse
import logging
import sys
from dataclasses import dataclass
from pathlib import Path

import yaml

import dgsplits
from benchmarks.common import hardware
from dgsplits._utils.text import plain_table
from dgsplits.baselines.sweeps.dry_run import dry_run
from dgsplits.cli.options import pairs

MEASURED = Path(__file__).parents[1] / "baselines" / "measured"
RELEASE = "pacs-siglip"


@dataclass(frozen=True)
class Published:
    sweep: Path
    accuracies: dict[str, float]
    source: str
    part: str = "all"  # the table of ours that they stand beside


TABLES = {
    "resnet50": Published(
        MEASURED / "pacs_resnet50.yaml",
        {"erm": 85.5, "swad": 88.1},
        'The published ERM is from "In Search of Lost Domain Generalization", and SWAD from "SWAD: Domain '
        'Generalization by Seeking Flat Minima". Both searched their settings. docs/domainbed.md lists the other '
        "differences.",
    ),
    "siglip": Published(
        MEASURED / "pacs_siglip_tuned.yaml",
        {
            "erm": 85.2,
            "swad": 92.4,
            "mpa": 94.3,
            "miro": 96.4,
            "miro+swad": 96.6,
            "miro+mpa": 97.2,
            "clipood": 96.8,
            "zero-shot": 97.0,
        },
        'The published figures are from Table 2 of "Is Large-Scale Pretraining the Secret to Good Domain '
        'Generalization?", which has another checkpoint and split, and trains for 5,000 steps.',
    ),
    "cwdg": Published(
        MEASURED / "pacs_cwdg_tuned.yaml",
        {"erm": 79.6, "grl": 86.2, "idfm": 88.8},
        'The published figures are from Table 4 of "Reappraising Domain Generalization in Neural Networks", which '
        "trains for thirty epochs.",
        part="cwdg",
    ),
}


def beside_published(runs, published, changes):
    tables = dgsplits.baselines.table(runs, only=published.part)
    (grid,) = tables.laid_out()
    rows = [[entry.text for entry in row] for row in grid.rows]
    rows = [[*row, f"{published.accuracies[row[0].split()[0]]:.1f}"] for row in rows]
    notes = [*tables.notes([]), published.source]  # without the grid, since nothing is bold here
    if changes:
        notes.append(f"These runs depart from {published.sweep.name}: {', '.join(changes)}.")
    return "\n".join([plain_table([*grid.header, "Published"], rows), "", *(f"- {note}" for note in notes)])


def sweep_file(published, seeds, folder):
    folder.mkdir(parents=True, exist_ok=True)
    content = yaml.safe_load(published.sweep.read_text()) | {"seeds": list(range(seeds))}
    file = folder / published.sweep.name
    file.write_text(yaml.safe_dump(content, sort_keys=False))
    return file


def reproduce(table, out, seeds, images, release, assignments):
    published = TABLES[table]
    folder = out / table
    runs = folder / "runs"
    changes = assignments + ([f"the release {release}"] if release else [])
    if published.part == "cwdg" and not release:
        release = dgsplits.cwdg(RELEASE, folder / "release", assignments=["paper-1"], store_images=False).folder
    given = {"release": release, "settings": pairs("--set", assignments), "images": images}
    dry_run(published.sweep, runs, **given).raise_refusals()  # so that a fault is named once, and not by every run
    result = dgsplits.baselines.sweep(sweep_file(published, seeds, folder), runs, **given)
    print(result)
    if result.failed:
        sys.exit("Run the command again to retry those that failed.")
    pack = dgsplits.results.pack(runs, folder / "pack.parquet")
    print(f"\n{beside_published(runs, published, changes)}")
    print(f"\nTo share these results, send {pack}. It holds no images or weights.")


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", nargs="?", choices=TABLES, default="resnet50")
    parser.add_argument("--seeds", type=int, default=3, help="how many; the manual's tables have the first")
    parser.add_argument("--images", help="your copy of PACS, which is otherwise fetched")
    parser.add_argument("--out", type=lambda text: Path(text).expanduser(), default="runs/reproduce")
    parser.add_argument("--release", help="in place of the built-in one of PACS")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="for every run; repeatable")
    options = parser.parse_args(arguments)
    print(hardware(), flush=True)
    try:
        reproduce(options.table, options.out, options.seeds, options.images, options.release, options.set)
    except (dgsplits.DgsplitsError, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("dgsplits").setLevel(logging.INFO)
    main()
