"""TerraIncognita from the annotation files of Caltech Camera Traps, cut down as DomainBed does."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from dgsplits._utils.files import read_json
from dgsplits._utils.names import name_key
from dgsplits._utils.walking import walk
from dgsplits.errors import DgsplitsError
from dgsplits.images import SUFFIXES
from dgsplits.sources.known import known_datasets
from dgsplits.sources.listing import Listing

logger = logging.getLogger(__name__)
_SAMPLE_ANNOTATIONS = "verify_test.json"
_SAMPLE_IMAGES = "verification"


class Frame(NamedTuple):
    domain: str
    label: str
    file_name: str
    burst: str  # empty where the file names none


def is_annotation_file(path: Path) -> bool:
    if path.suffix.lower() != ".json" or not path.is_file():
        return False
    data = path.read_bytes()
    return all(key in data for key in (b'"images"', b'"annotations"', b'"categories"', b'"location"'))


def read_annotation_file(path: Path, image_root: str | None) -> Listing:
    frames = _frames(path)
    if not frames:
        raise DgsplitsError(f"{path} has no image of TerraIncognita's classes at its locations 38, 43, 46 and 100.")
    names = sorted(frame.file_name for frame in frames)
    root = Path(image_root).expanduser() if image_root else _find_images(path, names)
    listing = _listing(frames, root, {Path(file).name: file for file in walk(root)})
    listing.flags_used.add("--images")
    return listing


def read_sample(root: Path, files: list[str], scratch: Path) -> Listing | None:
    """The known dataset `traps`. Its repository also holds other images, and annotations of all of Caltech's."""
    annotations = next((root / file for file in files if Path(file).name == _SAMPLE_ANNOTATIONS), None)
    if annotations is None:
        return None
    by_name = {Path(file).name: file for file in files if Path(file).parent.name == _SAMPLE_IMAGES}
    frames = _frames(annotations)
    return _listing(frames, root, {name: by_name.get(name, name) for _, _, name, _ in frames})


def read_annotated_folder(root: Path, annotations: list[Path], images: list[str]) -> Listing | None:
    by_name = {Path(image).name: image for image in images}
    frames: set[Frame] = set()
    for path in annotations:
        listed = _frames(path)
        if any(frame.file_name in by_name for frame in listed):
            frames |= listed
        elif listed:
            logger.warning("Ignored %s: none of its images is under %s.", path, root)
    for frame in frames:
        folder = Path(by_name.get(frame.file_name, "")).parent.name
        if name_key(folder) == frame.label:
            return None  # already sorted into class folders, perhaps by someone who wants other sites and species
    return _listing(frames, root, by_name) if frames else None


def _listing(frames: set[Frame], root: Path, by_name: Mapping[str, str]) -> Listing:
    # Of two files that annotate one frame, only one may name its burst; sorted, that one comes last.
    ordered = list({frame[:3]: frame for frame in sorted(frames)}.values())
    listing = Listing.of(
        (f"{root}/{by_name.get(name, name)}", domain, label, name) for domain, label, name, _ in ordered
    )
    listing.known = "terra_incognita"
    if any(frame.burst for frame in ordered):
        listing.add_column("group", [frame.burst or frame.file_name for frame in ordered])
    unannotated = set(by_name) - {frame.file_name for frame in frames}
    others = sum(Path(name).suffix.lower() in SUFFIXES for name in unannotated)
    if others:
        listing.settings["outside_terra_incognita"] = others
        logger.warning(
            "Read as TerraIncognita: left out %s images that are not annotated with one of its ten classes and four "
            "locations. To keep them, write a manifest.",
            f"{others:,}",
        )
    return listing


def _frames(path: Path) -> set[Frame]:
    """A frame with two kinds of animal is a row of each class; several boxes of one kind are one row."""
    known = known_datasets()["terra_incognita"]
    content = read_json(path)
    frames = set()
    try:
        labels = {category["id"]: category["name"] for category in content["categories"]}
        images = {image["id"]: image for image in content["images"]}
        for annotation in content["annotations"]:
            image = images[annotation["image_id"]]
            burst = "" if image.get("seq_id") is None else str(image["seq_id"])
            domain = f"location_{image['location']}"
            frames.add(Frame(domain, labels[annotation["category_id"]], Path(image["file_name"]).name, burst))
    except (KeyError, TypeError) as error:
        raise DgsplitsError(f"{path} is not in the COCO Camera Traps format: it lacks {error}.") from error
    return {frame for frame in frames if frame.domain in known.domains and frame.label in known.classes}


def _find_images(path: Path, names: list[str]) -> Path:
    """Annotations usually sit a few folders from their images."""
    for parent in path.resolve().parents[:4]:
        for folder in [parent, *sorted(parent.glob("*/"))[:50]]:
            if any((folder / name).is_file() for name in names[:20]):
                return folder
    raise DgsplitsError(f"The images of {path}, such as {names[0]}, are not near it. Name their folder with --images.")
