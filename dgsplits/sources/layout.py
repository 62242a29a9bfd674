"""Which levels of a tree of folders are its domains, its classes and its splits."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from dgsplits._utils.names import name_key
from dgsplits.errors import DgsplitsError
from dgsplits.sources.official_splits import MIDDLE_FOLDERS

LAYOUT = "<domain>/<class>/<image>"
Names = tuple[str, ...]


class Place(NamedTuple):
    """Where the images of one folder belong."""

    domain: PurePosixPath
    label: PurePosixPath
    split_folder: str
    is_nested: bool  # deeper than the layout goes


class Layout(NamedTuple):
    wrapper: str
    places: dict[str, Place | None]  # by folder; None where it lies outside the layout


class _Levels(NamedTuple):
    wrapper: Names
    domain: int
    label: int
    split: int | None
    depth: int


def find_layout(root: Path, images: Sequence[str]) -> Layout:
    counts = Counter(image.rpartition("/")[0] for image in images)
    chains = _chains_of_folders(counts)
    depths: Counter[int] = Counter()
    for folder, count in counts.items():
        depths[len(chains[folder])] += count
    depth = depths.most_common(1)[0][0]
    levels = _find_levels([_names(chain) for chain in chains.values() if len(chain) == depth], depth)
    if levels is None:
        example = next(image for image in images if len(chains[image.rpartition("/")[0]]) == depth)
        raise DgsplitsError(f"{root} is not laid out as {LAYOUT}: it holds {example!r}. {_advice(depth)}")
    wrapper = "".join(f"{name}/" for name in levels.wrapper)
    return Layout(wrapper, {folder: _place(chain, levels) for folder, chain in chains.items()})


def _chains_of_folders(folders: Collection[str]) -> dict[str, list[PurePosixPath]]:
    """Each folder's ancestors and itself. Unpacking `art.zip` into `art` gives `art/art`, which counts once."""
    chains = {folder: [*reversed(PurePosixPath(folder).parents), PurePosixPath(folder)][1:] for folder in folders}
    children: Mapping[PurePosixPath, set[PurePosixPath]] = defaultdict(set)
    for chain in chains.values():
        for folder in chain:
            children[folder.parent].add(folder)
    doubles = {
        child
        for parent, (child, *others) in children.items()
        if not others and name_key(child.name) == name_key(parent.name) and str(child) not in folders
    }
    return {folder: [own for own in chain if own not in doubles] for folder, chain in chains.items()}


def _names(chain: Sequence[PurePosixPath]) -> Names:
    return tuple(folder.name for folder in chain)


def _find_levels(typical: list[Names], depth: int) -> _Levels | None:
    end = depth - 1 if depth > 2 and all(names[-1].lower() == "images" for names in typical) else depth
    if end < 2:
        return None
    above = zip(*(names[: end - 2] for names in typical), strict=True)
    wrapper = tuple(level[0] for level in takewhile(lambda level: len(set(level)) == 1, above))
    named = list(range(len(wrapper), end))
    split = None
    # Between a domain and its classes is the likeliest place for a further level.
    for level in [*named[1:-1], named[0], named[-1]]:
        found = {names[level].lower() for names in typical}
        is_filler = len(found) == 1 or all(level and names[level] == names[level - 1] for names in typical)
        if len(named) > 2 and (is_filler or found <= MIDDLE_FOLDERS):
            named.remove(level)
            if found <= MIDDLE_FOLDERS and (split is None or len(found) > 1):
                split = level
    return _Levels(wrapper, named[0], named[1], split, depth) if len(named) == 2 else None


def _place(chain: list[PurePosixPath], levels: _Levels) -> Place | None:
    names = _names(chain)
    if names[: len(levels.wrapper)] != levels.wrapper or len(names) <= max(levels.label, levels.split or 0):
        return None
    split_folder = "" if levels.split is None else names[levels.split].lower()
    return Place(chain[levels.domain], chain[levels.label], split_folder, len(names) > levels.depth)


def _advice(depth: int) -> str:
    if depth < 2:
        return "Give the folder that holds the domains, or write a manifest."
    return (
        "That is a level too many. If the top folders are datasets, give one of them. If the classes have folders "
        "below them, such as patients or videos, write a manifest, in which --group-column can keep each together."
    )
