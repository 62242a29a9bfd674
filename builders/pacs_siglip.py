"""Build the built-in release `pacs-siglip` from a copy of PACS."""

import argparse
import logging
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))  # so that this also runs as a plain script

import dgsplits
from builders.common import card, user_errors
from dgsplits.encoders.load import SIGLIP


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pacs", help="PACS, as a folder or an archive")
    parser.add_argument("--out", default="releases/pacs-siglip")
    parser.add_argument("--version", help="as in `dgsplits build`")
    options = parser.parse_args(arguments)
    with user_errors(parser):
        release = dgsplits.build(
            {"pacs": options.pacs},
            options.out,
            model=SIGLIP,
            thresholds="preset",
            embeddings=True,
            store_images=False,
            version=options.version,
            description=card("pacs_siglip"),
        )
        dgsplits.verify(release)
    print(release.summary())


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    main()
