"""What the builders share."""

import argparse
from collections.abc import Iterator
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


@contextmanager
def user_errors(parser: argparse.ArgumentParser) -> Iterator[None]:
    try:
        yield
    except dgsplits.DgsplitsError as error:
        parser.exit(1, f"error: {error}\n")
