"""What the builders share."""

import argparse
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dgsplits
from dgsplits.encoders.load import SIGLIP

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


def build_builtin(dataset: str, arguments: list[str] | None, **choices: Any) -> None:
    """`choices` are the arguments of `dgsplits.build` in which the built-in releases differ."""
    logging.basicConfig(format="%(message)s")
    parser = argparse.ArgumentParser(description=f"Build the built-in release `{dataset}-siglip`.")
    parser.add_argument("copy", nargs="?", default=dataset, help="a folder or an archive; by default, it is fetched")
    parser.add_argument("--out", default=f"releases/{dataset}-siglip")
    parser.add_argument("--version", help="as in `dgsplits build`")
    options = parser.parse_args(arguments)
    with user_errors(parser):
        release = dgsplits.build(
            {dataset: options.copy},
            options.out,
            model=SIGLIP,
            embeddings=True,
            store_images=False,
            version=options.version,
            description=card(f"{dataset}_siglip"),
            **choices,
        )
        dgsplits.verify(release)
    print(release.summary())
