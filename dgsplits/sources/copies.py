"""Get a known dataset from the first of its addresses that has all of it."""

import logging
import os
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TypeVar

from dgsplits._utils.files import scratch_dir
from dgsplits._utils.locks import file_lock
from dgsplits.errors import DgsplitsError, examples
from dgsplits.sources import mnist
from dgsplits.sources.download import (
    MIRROR_VARIABLE,
    PLACED_BY_USER,
    address_to_ask,
    check_on_hub,
    discard,
    download_files,
    folder_of,
    is_fetched,
    origin_of,
    spare_folder_of,
)
from dgsplits.sources.known import Copy, KnownDataset
from dgsplits.sources.listing import Listing, SourceOptions
from dgsplits.sources.tree import list_tree

logger = logging.getLogger(__name__)
T = TypeVar("T")
_GENERATED = (*mnist.GENERATORS, "digits")  # whose readers write the image files


def list_known(known: KnownDataset, options: SourceOptions, scratch: Path) -> Listing:
    """If no copy has the published counts, the one that comes closest."""
    own_folder = f"give a folder that you have as {known.name}=FOLDER"
    if not known.copies:
        raise DgsplitsError(f"{known.title} has no address that a program can fetch. Download it, and {own_folder}.")
    failures = []
    candidates = []
    for copy in _in_order(known):
        try:
            listing = _list_copy(known, copy, options, Path(tempfile.mkdtemp(dir=scratch)))
        except DgsplitsError as error:
            logger.info("%s: %s failed.", known.title, address_to_ask(copy))
            failures.append(f"\n  {error}")
            continue
        miscount = _miscount(known, listing)
        candidates.append((miscount, copy, listing))
        origin = listing.settings["downloaded_from"]
        if not miscount or origin == PLACED_BY_USER:
            break
        logger.info("%s: %s differs from the published counts by %s images.", known.title, origin, miscount)
    if not candidates:
        raise _no_copy(known, failures, own_folder)
    _, copy, listing = min(candidates, key=lambda candidate: candidate[0])
    logger.info("%s comes from %s.", known.title, listing.settings["downloaded_from"])
    if copy.hub_dataset:
        logger.warning(
            "%s is a third party's copy of %s. Its file names, and so its ids, and its bytes may not be the authors'.",
            copy.address,
            known.title,
        )
    return listing


def match_known(known: KnownDataset, options: SourceOptions, match: Callable[[Path], T]) -> T:
    """What `match` makes of the first copy's folder of images that it does not refuse."""
    failures = []
    for copy in _in_order(known):
        for origin, folder in _image_folders(known, copy, options):
            try:
                return match(folder())
            except DgsplitsError as error:
                logger.info("%s: %s failed.", known.title, origin)
                failures.append(f"\n  {error}")
    raise _no_copy(known, failures, "give your own copy with --images FOLDER")


def _image_folders(known: KnownDataset, copy: Copy, options: SourceOptions) -> Iterator[tuple[str, Callable[[], Path]]]:
    """With their names for the log: what the cache holds, and then a new download if that could be another."""
    address = address_to_ask(copy)
    was_cached = is_fetched(known, copy)
    yield PLACED_BY_USER if was_cached else address, partial(_image_folder, known, copy, options)
    if not (was_cached and copy.files) or known.name in _GENERATED:  # digits are checked by their MD5
        return
    spare = spare_folder_of(known, copy)
    cached = [folder_of(known, copy)]
    if (spare / "unpacked").is_dir():
        cached.append(spare)
        yield PLACED_BY_USER, lambda: spare / "unpacked"
    if address == MIRROR_VARIABLE or address not in map(origin_of, cached):  # a mirror may have been mended
        if spare in cached:
            discard(copy, spare)
        yield address, lambda: download_files(known, copy, spare)[0]


def _image_folder(known: KnownDataset, copy: Copy, options: SourceOptions) -> Path:
    is_generated = known.name in _GENERATED
    if copy.files and not is_generated:
        return download_files(known, copy)[0]
    # Listing these writes their images, which are then kept.
    home = folder_of(known, copy)
    folder = home / (f"{known.name}-{options.mnist_seed}" if is_generated else "unpacked")
    with file_lock(home / "images.lock"):
        if not folder.is_dir():
            if copy.hub_dataset:
                check_on_hub(copy.address)
            with scratch_dir(home) as staging:
                _list_copy(known, copy, options, staging)
                staging.rename(folder)
    return folder


def _no_copy(known: KnownDataset, failures: list[str], other_way: str) -> DgsplitsError:
    first = known.copies[0]
    home = folder_of(known, first)
    names = [download.file for download in first.files]
    others = f", with {examples(names[1:], 3)} beside it," if names[1:] else ""
    unfit = f" Delete {home / 'unpacked'}." if (home / "unpacked").is_dir() else ""
    return DgsplitsError(
        f"No address gave {known.title}:{''.join(failures)}\n"
        f"Download {first.address} by other means.{unfit} "
        f"Put a copy at {home / names[0]}{others} and run again, or {other_way}."
    )


def _in_order(known: KnownDataset) -> list[Copy]:
    if os.environ.get(MIRROR_VARIABLE):
        return known.copies[:1]
    return sorted(known.copies, key=lambda copy: not is_fetched(known, copy))


def _list_copy(known: KnownDataset, copy: Copy, options: SourceOptions, scratch: Path) -> Listing:
    if copy.hub_dataset:
        from dgsplits.sources.hf_dataset import load_hub_dataset, read_dataset

        dataset = load_hub_dataset(copy.address)
        if known.name in mnist.GENERATORS:
            listing = mnist.generate(known.name, mnist.digits_of(dataset), options.mnist_seed, scratch)
        else:
            # The user's flags cannot depend on which address happens to answer.
            listing = read_dataset(dataset, SourceOptions(), scratch)
            listing.flags_used.clear()
        origin = copy.address
    else:
        folder, origin = download_files(known, copy)
        listing = list_tree(known.name, folder, options, scratch)
    listing.settings["downloaded_from"] = origin
    return listing


def _miscount(known: KnownDataset, listing: Listing) -> int:
    domains = listing.rows["domain"]
    spelt = domains.replace(known.spell_domains(domains.unique().to_list()))
    return sum(map(abs, known.count_differences(dict(spelt.value_counts().rows())).values()))
