"""TerraIncognita from the annotation files of Caltech Camera Traps, cut down as DomainBed does."""

import logging
from collections.abc import Mapping
from pathlib import Path

from dgsplits._utils.files import read_json
from dgsplits._utils.names import name_key
from dgsplits._utils.walking import walk
from dgsplits.errors import DgsplitsError
from dgsplits.images import SUFFIXES
from dgsplits.sources.known import known_datasets
from dgsplits.sources.listing import Listing

logger = logging.getLogger(__name__)
Frame = tuple[str, str, str]  # domain, class, file name


def is_annotation_file(path: Path) -> bool:
    if path.suffix.lower() != ".json" or not path.is_file():
        return False
    data = path.read_bytes()
    return all(key in data for key in (b'"images"', b'"annotations"', b'"categories"', b'"location"'))


def read_annotation_file(path: Path, image_root: Path | None) -> Listing:
    frames = _frames(path)
    if not frames:
        raise DgsplitsError(f"{path} has no image of TerraIncognita's classes at its locations 38, 43, 46 and 100.")
    root = image_root or _find_images(path, sorted(name for _, _, name in frames))
    return _listing(frames, root, {Path(file).name: file for file in walk(root)})


def read_annotated_folder(root: Path, annotations: list[Path], images: list[str]) -> Listing | None:
    by_name = {Path(image).name: image for image in images}
    frames: set[Frame] = set()
    for path in annotations:
        listed = _frames(path)
        if any(name in by_name for _, _, name in listed):
            frames |= listed
        elif listed:
            logger.warning("Ignored %s: none of its images is under %s.", path, root)
    if any(name_key(Path(by_name.get(name, name)).parent.name) == label for _, label, name in frames):
        return None  # already sorted into class folders, perhaps by someone who wants other sites and species
    return _listing(frames, root, by_name) if frames else None


def _listing(frames: set[Frame], root: Path, by_name: Mapping[str, str]) -> Listing:
    listing = Listing.of(
        (f"{root}/{by_name.get(name, name)}", domain, label, name) for domain, label, name in sorted(frames)
    )
    listing.known = "terra_incognita"
    if others := sum(Path(name).suffix.lower() in SUFFIXES for name in set(by_name) - {name for *_, name in frames}):
        listing.settings["outside_terra_incognita"] = others
        logger.warning(
            "Read as TerraIncognita: left out %s images that are not annotated with one of its ten classes and four "
            "locations. To keep them, write a manifest.",
            f"{others:,}",
        )
    return listing


def _frames(path: Path) -> set[Frame]:
    """A frame with two kinds of animal is a row of each class; several boxes of one kind are one row."""
    known, content = known_datasets()["terra_incognita"], read_json(path)
    try:
        labels = {category["id"]: category["name"] for category in content["categories"]}
        images = {image["id"]: (f"location_{image['location']}", image["file_name"]) for image in content["images"]}
        found = [(*images[note["image_id"]], labels[note["category_id"]]) for note in content["annotations"]]
    except (KeyError, TypeError) as error:
        raise DgsplitsError(f"{path} is not in the COCO Camera Traps format: it lacks {error}.") from error
    return {
        (domain, label, Path(name).name)
        for domain, name, label in found
        if domain in known.domains and label in known.classes
    }


def _find_images(path: Path, names: list[str]) -> Path:
    """Annotations usually sit a few folders from their images."""
    for parent in path.resolve().parents[:4]:
        for folder in [parent, *sorted(parent.glob("*/"))[:50]]:
            if any((folder / name).is_file() for name in names[:20]):
                return folder
    raise DgsplitsError(f"The images of {path}, such as {names[0]}, are not near it. Name their folder with --images.")
