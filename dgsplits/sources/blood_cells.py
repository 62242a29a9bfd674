"""White blood cells from three sources, each with the label file that its repository has."""

from collections.abc import Iterator
from pathlib import Path

from dgsplits._utils.tables import read_table
from dgsplits.errors import DgsplitsError
from dgsplits.sources.listing import Listing, Row

_NUMBERED_CLASSES = {"1": "neutrophil", "2": "lymphocyte", "3": "monocyte", "4": "eosinophil", "5": "basophil"}
_NUMBERED_SETS = {"jtsc": "Dataset 1", "cellavision": "Dataset 2"}
_BCCD_IMAGES = "Original_Images"


def read_blood_cells(root: Path, files: list[str], scratch: Path) -> Listing | None:
    """None for a folder without any of the three sources."""
    folders = {path.name: root / path for path in {Path(file).parent for file in files}}
    names = [*_NUMBERED_SETS.values(), _BCCD_IMAGES]
    lacking = [name for name in names if name not in folders]
    if lacking == names:
        return None
    if lacking:
        raise DgsplitsError(f"The blood cells need the folder {lacking[0]!r}, which is not under {root}.")
    rows = [row for domain, name in _NUMBERED_SETS.items() for row in _numbered_set(domain, folders[name])]
    return Listing.of([*rows, *_bccd(folders[_BCCD_IMAGES])])


def _numbered_set(domain: str, folder: Path) -> Iterator[Row]:
    """The PNG beside each image is its mask."""
    path = folder.with_name(f"Class Labels of {folder.name}.csv")
    table = read_table(path, ["image ID", ("class label", "class")])
    for number, code, line in table.iter_rows():
        if number is None or code not in _NUMBERED_CLASSES:
            raise DgsplitsError(f"{path}: line {line} needs an image's number and a class from 1 to 5.")
        name = f"{number:0>3}.bmp"
        yield str(folder / name), domain, _NUMBERED_CLASSES[code], name


def _bccd(folder: Path) -> Iterator[Row]:
    """Its file also labels images that it does not have, and images with several white cells or none."""
    table = read_table(folder.with_name("labels.csv"), ["Image", "Category"]).drop_nulls()
    for number, category, _ in table.iter_rows():
        image = folder / f"BloodImage_{number:0>5}.jpg"
        if category.lower() in _NUMBERED_CLASSES.values() and image.is_file():
            yield str(image), "bccd", category.lower(), image.name
