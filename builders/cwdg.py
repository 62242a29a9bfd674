"""Build the official CWDG release from a DomainBed data folder."""

import argparse
import logging
from pathlib import Path

import dgsplits

CARD = Path(__file__).parents[1] / "dataset_cards" / "cwdg.md"
FOLDERS = {
    "pacs": "PACS",
    "vlcs": "VLCS",
    "office_home": "office_home",
    "terra_incognita": "terra_incognita",
    "domain_net": "domain_net",
    "rotated_mnist": "MNIST",
    "colored_mnist": "MNIST",
}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("data", type=Path, help="the folder that holds PACS, VLCS and the rest")
    parser.add_argument("--out", default="releases/cwdg")
    parser.add_argument("--version", help="as in `dgsplits cwdg`")
    parser.add_argument("--no-images", dest="store_images", action="store_false")
    parser.add_argument("--skip-bad", action="store_true")
    options = vars(parser.parse_args(arguments))
    data = options.pop("data")
    sources = {name: data / folder for name, folder in FOLDERS.items() if (data / folder).is_dir()}
    if not sources:
        parser.error(f"{data} holds none of {', '.join(dict.fromkeys(FOLDERS.values()))}")
    if absent := sorted({folder for name, folder in FOLDERS.items() if name not in sources}):
        logging.warning("Left out, since %s has no such folder: %s.", data, ", ".join(absent))
    assignments = [f"paper-{number}" for number in range(1, 6)] if "pacs" in sources else []
    seeds = {name: [0, 1, 2] for name in sources if name != "pacs"}
    try:
        print(
            dgsplits.cwdg(
                sources, assignments=assignments, seeds=seeds, description=CARD.read_text(encoding="utf-8"), **options
            ).summary()
        )
    except dgsplits.DgsplitsError as error:
        parser.exit(1, f"error: {error}\n")


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    main()
