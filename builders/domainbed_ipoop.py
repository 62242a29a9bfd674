"""Build the official IP/OOP release from a DomainBed data folder, or adopt the split of the paper's authors."""

import argparse
import logging
import sys
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[1]))  # so that this also runs as a plain script

import dgsplits
from builders.authors import REPOSITORY, fetch_archives
from builders.common import DOMAINBED_FOLDERS, card, find_sources, user_errors
from dgsplits._utils.text import plain_table

# The percent dropped as mislabelled and as OCR in Table 1 of the paper.
PAPER_DROPS = {
    "pacs": (3.05, 0.00),
    "vlcs": (12.41, 0.00),
    "office_home": (0.92, 0.15),
    "terra_incognita": (0.22, 0.00),
    "domain_net": (7.64, 0.03),
}
MODEL_OPTIONS = ("model", "precision", "ray")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    origin = parser.add_mutually_exclusive_group(required=True)
    origin.add_argument("data", type=Path, nargs="?", default=None, help="the folder that holds PACS and the rest")
    origin.add_argument("--from-authors", action="store_true", default=False, help=f"fetch and adopt {REPOSITORY}")
    parser.add_argument("--only", action="append", choices=DOMAINBED_FOLDERS, help="take this dataset; repeatable")
    parser.add_argument("--out", help="default: releases/domainbed-ipoop, or releases/domainbed-ipoop-authors")
    for name in ("version", *MODEL_OPTIONS):
        parser.add_argument(f"--{name}", help="as in `dgsplits build`")
    parser.add_argument("--no-images", dest="store_images", action="store_false")
    parser.add_argument("--skip-bad", action="store_true")
    options = vars(parser.parse_args(arguments))
    data = options.pop("data")
    from_authors = options.pop("from_authors")
    if from_authors and any(name in options for name in MODEL_OPTIONS):
        parser.error("--from-authors uses no model, so --model, --precision and --ray do not apply")
    folders = {name: DOMAINBED_FOLDERS[name] for name in options.pop("only", DOMAINBED_FOLDERS)}
    with user_errors(parser):
        release = adopt_authors(list(folders), **options) if from_authors else build(data, folders, **options)
    print(f"{release.summary()}\n")
    print_drops(release)


def build(
    data: Path, folders: dict[str, str], out: str = "releases/domainbed-ipoop", **options: Any
) -> dgsplits.Release:
    sources = find_sources(data, folders)
    return dgsplits.build(sources, out, embeddings=True, description=card("domainbed_ipoop"), **options)


def adopt_authors(
    datasets: list[str], out: str = "releases/domainbed-ipoop-authors", **options: Any
) -> dgsplits.Release:
    archives = fetch_archives(datasets)
    description = f"{card('domainbed_ipoop_authors')}\nThe archives are those of commit `{archives.commit}`."
    return dgsplits.adopt(archives.ip, archives.oop, out, all=archives.whole, description=description, **options)


def print_drops(release: dgsplits.Release) -> None:
    """Beside the paper's. An adopted split does not say why a row was dropped, so it has the sum only."""
    kinds = ["mislabeled", "ocr"] if release.manifest.model else ["dropped"]
    rows = []
    for name in release.configs:
        wrong, written = PAPER_DROPS[name]
        paper = {"mislabeled": wrong, "ocr": written, "dropped": wrong + written}
        row = [name]
        for kind in kinds:
            share = (release.table(name)["subset"] == kind).mean()
            row += [f"{100 * share:.2f}", f"{paper[kind]:.2f}"]
        rows.append(row)
    print(plain_table(["percent", *(title for kind in kinds for title in (kind, "paper"))], rows))


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    main()
