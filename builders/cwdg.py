"""Build the official CWDG release from a DomainBed data folder."""

import argparse
import logging
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))  # so that this also runs as a plain script

import dgsplits
from builders.common import DOMAINBED_FOLDERS, card, find_sources, user_errors
from dgsplits._utils.files import scratch_dir
from dgsplits.release.staging import check_out
from dgsplits.release.versions import choose_version

FOLDERS = DOMAINBED_FOLDERS | {"rotated_mnist": "MNIST", "colored_mnist": "MNIST"}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("data", type=Path, help="the folder that holds PACS, VLCS and the rest")
    parser.add_argument("--out", default="releases/cwdg")
    parser.add_argument("--version", default=None, help="as in `dgsplits cwdg`")
    for flag in ("--model", "--precision", "--ray"):
        parser.add_argument(flag, help="as in `dgsplits build`")
    parser.add_argument("--no-images", dest="store_images", action="store_false")
    parser.add_argument("--skip-bad", action="store_true")
    options = vars(parser.parse_args(arguments))
    out = options.pop("out")
    version = options.pop("version")
    with user_errors(parser), scratch_dir() as scratch:
        sources = find_sources(options.pop("data"), FOLDERS)
        assignments = [f"paper-{number}" for number in range(1, 6)] if "pacs" in sources else []
        seeds = {name: [0, 1, 2] for name in sources if name != "pacs"}
        choose_version(version)  # fail before the long work
        check_out(out)
        scored = dgsplits.build(sources, scratch / "scored", thresholds="matched", embeddings=True, **options)
        release = dgsplits.cwdg(
            scored, out, assignments=assignments, seeds=seeds, version=version, description=card("cwdg")
        )
    print(release.summary())


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    main()
