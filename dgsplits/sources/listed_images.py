"""Join lists of `path index` to the images on disk."""

import logging
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path

import polars as pl

from dgsplits._utils.names import match_names, name_key
from dgsplits.errors import DgsplitsError
from dgsplits.sources.image_paths import resolve
from dgsplits.sources.known import known_datasets
from dgsplits.sources.listing import Listing, SourceOptions
from dgsplits.sources.official_splits import add_splits_from_names, divide_file_name
from dgsplits.sources.path_lists import Entry, check_indices, is_path_list, one_split_each, read_entries

logger = logging.getLogger(__name__)
_SAMPLE_SIZE = 20


def read_path_lists(lists: Sequence[Path], options: SourceOptions) -> Listing:
    """The listed images, each once."""
    splits_by_row = defaultdict(set)
    for path in lists:
        entries = read_entries(path)
        check_indices(path, entries)
        find = _finder(path, entries, options)
        for entry in entries:
            label = "-1" if entry.index == -1 else entry.label
            splits_by_row[find(entry), entry.domain, label, entry.parts[-1]].add(entry.split)
    listing = Listing.of(splits_by_row)
    add_splits_from_names(listing, one_split_each(os.path.commonpath(lists), list(splits_by_row.values())))
    listing.flags_used.add("--images")
    return listing


def apply_lists(listing: Listing, root: Path, other_files: list[str]) -> None:
    """Give a folder's images the splits of the `<domain>_<split>.txt` lists that lie with them."""
    lists_by_domain = _lists_by_domain(root, other_files, listing.rows["domain"].unique().to_list())
    if not lists_by_domain:
        return
    class_key = cache(name_key)
    listed = defaultdict(set)
    for domain, lists in lists_by_domain.items():
        for path in lists:
            for entry in read_entries(path):
                listed[domain, class_key(entry.label), entry.parts[-1]].add(entry.split)

    def keys_on_disk() -> list[tuple[str, str, str]]:
        rows = listing.rows.select("domain", "label", "file_name").iter_rows()
        return [(domain, class_key(label), file_name) for domain, label, file_name in rows]

    cleaned = [domain for domain, lists in lists_by_domain.items() if _are_cleaned_lists(domain, lists)]
    if cleaned:
        on_disk = keys_on_disk()
        missing = sorted(key for key in listed.keys() - set(on_disk) if key[0] in cleaned)
        folders = {class_key(label): label for label in listing.rows["label"].unique()}
        for domain, label, name in missing:
            path_text = f"{root}/{domain}/{folders.get(label, label)}/{name}"
            listing.problems.append((path_text, "in a cleaned list, but missing"))
        _leave_out(listing, pl.Series([key[0] in cleaned and key not in listed for key in on_disk]))
    add_splits_from_names(listing, one_split_each(root, [listed.get(key, set()) for key in keys_on_disk()]))


def _lists_by_domain(root: Path, other_files: list[str], domains: list[str]) -> dict[str, list[Path]]:
    by_folder: dict[Path, dict[Path, str]] = defaultdict(dict)
    for file in other_files:
        name, split = divide_file_name(Path(Path(file).name))
        if split and file.endswith(".txt"):
            domain = match_names([name], domains).get(name)
            if domain and is_path_list(root / file):
                by_folder[(root / file).parent][root / file] = domain
    if not by_folder:
        return {}
    # DomainNet is often kept with the lists of miniDomainNet as well as its own.
    fullest = max(by_folder, key=lambda folder: sum(path.stat().st_size for path in by_folder[folder]))
    if len(by_folder) > 1:
        logger.warning("Several folders hold lists; those in %s are used. For others, give their folder.", fullest)
    by_domain = defaultdict(list)
    for path, domain in by_folder[fullest].items():
        by_domain[domain].append(path)
    return by_domain


def _are_cleaned_lists(domain: str, lists: list[Path]) -> bool:
    """DomainNet's lists leave out the duplicates that its archives still hold."""
    if domain not in known_datasets()["domain_net"].domains:
        return False
    names = {path.name for path in lists}
    pair = {f"{domain}_train.txt", f"{domain}_test.txt"}
    if len(names & pair) == 1:
        logger.warning("%s has no partner, so all of %s is read.", min(names & pair), domain)
    return pair <= names


def _leave_out(listing: Listing, is_unlisted: pl.Series) -> None:
    for domain, count in sorted(listing.rows["domain"].filter(is_unlisted).value_counts().rows()):
        logger.warning("%s: left out %s images that its cleaned lists omit.", domain, f"{count:,}")
        listing.settings[f"unlisted_{domain}"] = count
    listing.rows = listing.rows.filter(~is_unlisted)


def _finder(path: Path, entries: list[Entry], options: SourceOptions) -> Callable[[Entry], str]:
    """Lists often start with folders of their author's computer, so the start of their paths may have to go."""
    find_folder = cache(_find_folder)

    def locate(root: Path, dropped: int, entry: Entry) -> str:
        folders = entry.parts[min(dropped, entry.prefix_length) : -1]
        return resolve(find_folder(root, folders), entry.parts[-1])

    sample = entries[:: len(entries) // _SAMPLE_SIZE + 1]
    longest_prefix = max(entry.prefix_length for entry in sample)
    hits = {
        (root, dropped): sum(os.path.isfile(locate(root, dropped, entry)) for entry in sample)
        for dropped in range(longest_prefix + 1)
        for root in _roots(path, entries[0], options)
    }
    root, dropped = max(hits, key=hits.__getitem__)
    if not hits[root, dropped]:
        place = f"under {options.image_root}" if options.image_root else "near it"
        raise DgsplitsError(
            f"The images of {path}, such as {'/'.join(entries[0].parts)}, are not {place}. "
            "Name the folder that holds the domains with --images."
        )
    return lambda entry: locate(root, dropped, entry)


def _roots(path: Path, entry: Entry, options: SourceOptions) -> Iterator[Path]:
    if options.image_root:
        roots = [Path(options.image_root).expanduser()]
    else:
        nearby = path.absolute().parents[:3]
        roots = [folder / inner for folder in nearby for inner in ("", "images", "kfold")]
        if not entry.parts[0] or entry.parts[0].endswith(":"):  # an absolute path may be right as it stands
            yield Path(f"{entry.parts[0]}/")
    for root in roots:
        if entry.domain not in entry.parts:  # the list is named for the domain, and starts inside its folder
            yield root / entry.domain
        yield root
        if entry.domain in entry.parts:  # its archive may have been unpacked into a folder of the same name
            yield root / entry.domain


def _find_folder(root: Path, names: tuple[str, ...]) -> str:
    """Lists that cannot hold a space write `Real_World` for the folder `Real World`."""
    folder = root
    for name in names:
        if os.path.isdir(folder) and not os.path.exists(folder / name):
            name = match_names([name], [child.name for child in folder.glob("*/")]).get(name, name)
        folder /= name
    return str(folder)
