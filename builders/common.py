"""What the builders share."""

import argparse
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import dgsplits

CARDS = Path(__file__).parents[1] / "dataset_cards"
DOMAINBED_FOLDERS = {
    "pacs": "PACS",
    "vlcs": "VLCS",
    "office_home": "office_home",
    "terra_incognita": "terra_incognita",
    "domain_net": "domain_net",
}


def card(name: str) -> str:
    return (CARDS / f"{name}.md").read_text(encoding="utf-8")


def find_sources(data: Path, folders: Mapping[str, str]) -> dict[str, Path]:
    sources = {name: data / folder for name, folder in folders.items() if (data / folder).is_dir()}
    absent = ", ".join(dict.fromkeys(folder for name, folder in folders.items() if name not in sources))
    if not sources:
        raise dgsplits.DgsplitsError(f"{data} holds none of {absent}.")
    if absent:
        logging.warning("Left out, since %s has no such folder: %s.", data, absent)
    return sources


@contextmanager
def user_errors(parser: argparse.ArgumentParser) -> Iterator[None]:
    try:
        yield
    except dgsplits.DgsplitsError as error:
        parser.exit(1, f"error: {error}\n")
