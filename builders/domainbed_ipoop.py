"""Adopt the IP/OOP split of the paper's authors. `make official` builds our own."""

import argparse
import logging
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))  # so that this also runs as a plain script

import dgsplits
from builders.authors import REPOSITORY, fetch_archives
from builders.common import DOMAINBED_FOLDERS, card, user_errors
from builders.drops import drop_table


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--from-authors", action="store_true", required=True, help=f"fetch and adopt {REPOSITORY}")
    parser.add_argument("--only", action="append", choices=DOMAINBED_FOLDERS, help="take this dataset; repeatable")
    parser.add_argument("--out", default="releases/domainbed-ipoop-authors")
    parser.add_argument("--version", help="as in `dgsplits build`")
    parser.add_argument("--no-images", dest="store_images", action="store_false")
    parser.add_argument("--skip-bad", action="store_true")
    options = parser.parse_args(arguments)
    with user_errors(parser):
        archives = fetch_archives(list(dict.fromkeys(options.only or DOMAINBED_FOLDERS)))
        release = dgsplits.adopt(
            archives.ip,
            archives.oop,
            options.out,
            all=archives.whole,
            store_images=options.store_images,
            skip_bad=options.skip_bad,
            version=options.version,
            description=f"{card('domainbed_ipoop_authors')}\nThe archives are those of commit `{archives.commit}`.",
        )
    print(f"{release.summary()}\n")
    print(drop_table(dict.fromkeys(release.configs, release)))


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    main()
