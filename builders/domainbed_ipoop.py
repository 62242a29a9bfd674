"""Build the official IP/OOP release from a DomainBed data folder."""

import argparse
import logging
from pathlib import Path

import dgsplits

CARD = Path(__file__).parents[1] / "dataset_cards" / "domainbed_ipoop.md"
# DomainBed's folder, and the percent dropped as mislabelled and as OCR in Table 1 of the paper.
DATASETS = {
    "pacs": ("PACS", 3.05, 0.00),
    "vlcs": ("VLCS", 12.41, 0.00),
    "office_home": ("office_home", 0.92, 0.15),
    "terra_incognita": ("terra_incognita", 0.22, 0.00),
    "domain_net": ("domain_net", 7.64, 0.03),
}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("data", type=Path, help="the folder that holds PACS, VLCS and the rest")
    parser.add_argument("--out", default="releases/domainbed-ipoop")
    for flag in ("--model", "--version", "--precision", "--ray"):
        parser.add_argument(flag, help="as in `dgsplits build`")
    parser.add_argument("--no-images", dest="store_images", action="store_false")
    parser.add_argument("--skip-bad", action="store_true")
    options = vars(parser.parse_args(arguments))
    data = options.pop("data")
    sources = {name: data / folder for name, (folder, *_) in DATASETS.items() if (data / folder).is_dir()}
    if not sources:
        parser.error(f"{data} holds none of {', '.join(folder for folder, *_ in DATASETS.values())}")
    if absent := [folder for name, (folder, *_) in DATASETS.items() if name not in sources]:
        logging.warning("Left out, since %s has no such folder: %s.", data, ", ".join(absent))
    try:
        release = dgsplits.build(sources, description=CARD.read_text(encoding="utf-8"), **options)
    except dgsplits.DgsplitsError as error:
        parser.exit(1, f"error: {error}\n")
    print(f"{release.summary()}\n\n{'dropped (%)':<16} mislabeled  paper    ocr  paper")
    for name in sources:
        wrong, written = (100 * (release.table(name)["subset"] == subset).mean() for subset in ("mislabeled", "ocr"))
        print(f"{name:<16} {wrong:10.2f} {DATASETS[name][1]:6.2f} {written:6.2f} {DATASETS[name][2]:6.2f}")


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    main()
