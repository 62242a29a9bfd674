"""DomainNet's cleaned lists, which leave out the duplicates that its archives still hold."""

import logging
from pathlib import Path

import polars as pl

from dgsplits._utils.tables import read_text
from dgsplits.sources.known import known_datasets
from dgsplits.sources.listing import Listing

logger = logging.getLogger(__name__)


def keep_listed(listing: Listing, root: Path, other_files: list[str]) -> None:
    by_name = {Path(file).name: root / file for file in other_files}
    key = pl.concat_str("domain", "label", "file_name", separator="/")
    for domain in known_datasets()["domain_net"].domains:
        lists = [by_name[name] for name in (f"{domain}_train.txt", f"{domain}_test.txt") if name in by_name]
        on_disk = set(listing.rows.filter(domain=domain).select(key).to_series()) if lists else set()
        if len(lists) == 1:
            logger.warning("%s has no partner, so it is ignored and all of %s is read.", lists[0], domain)
        if len(lists) < 2 or not on_disk:
            continue
        lines = [line.strip() for path in lists for line in read_text(path).splitlines() if line.strip()]
        listed = {line.rsplit(" ", 1)[0].removeprefix("./") for line in lines}
        listing.problems += [(f"{root}/{file}", "in a cleaned list, but missing") for file in sorted(listed - on_disk)]
        if unlisted := on_disk - listed:
            logger.warning("%s: left out %s images that its cleaned lists omit.", domain, f"{len(unlisted):,}")
            listing.settings[f"unlisted_{domain}"] = len(unlisted)
            listing.rows = listing.rows.filter(~key.is_in(unlisted))
