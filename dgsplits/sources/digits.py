"""Three domains of digits, sampled from MNIST, MNIST-M and USPS. An image's file name is its index there."""

import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from PIL import Image

from dgsplits._utils.seeding import shuffled
from dgsplits._utils.tables import read_text
from dgsplits.errors import DgsplitsError, first_line
from dgsplits.sources.listing import Listing, Row
from dgsplits.sources.mnist import Digits, find_mnist, save_png

PER_CLASS = 200
MNIST_TRAINING_IMAGES = 60_000
_MNIST_M_LABELS = "mnist_m_train_labels.txt"
_USPS = "usps.h5"
_USPS_SIDE = 16


def read_digits(root: Path, files: list[str], scratch: Path) -> Listing | None:
    """None for a folder without these datasets' own files. All the chosen images are written to `scratch`."""
    by_name = {Path(file).name: root / file for file in files}
    if _MNIST_M_LABELS not in by_name and _USPS not in by_name:
        return None
    for name in (_MNIST_M_LABELS, _USPS):
        if name not in by_name:
            raise DgsplitsError(f"The digits need {name}, which is not under {root}.")
    mnist = find_mnist(root, files)
    if not mnist:
        raise DgsplitsError(f"The digits need MNIST's four IDX files, which are not under {root}.")
    # MNIST-M's training images are drawn from MNIST's, so only MNIST's test images are of other handwriting.
    mnist_test = {index: digit for index, digit in mnist.items() if index >= MNIST_TRAINING_IMAGES}
    rows = [
        *_from_arrays("mnist", mnist_test, scratch),
        *_from_mnist_m(by_name[_MNIST_M_LABELS], scratch),
        *_from_arrays("usps", _read_usps(by_name[_USPS]), scratch),
    ]
    return Listing.of(rows)


def _chosen(domain: str, labels: Mapping[int, int]) -> list[int]:
    by_class = defaultdict(list)
    for index in shuffled(labels, "digits", domain):
        by_class[labels[index]].append(index)
    return sorted(index for indices in by_class.values() for index in indices[:PER_CLASS])


def _from_arrays(domain: str, digits: Digits, scratch: Path) -> Iterator[Row]:
    for index in _chosen(domain, {index: label for index, (_, label) in digits.items()}):
        pixels, label = digits[index]
        file = scratch / f"{domain}-{index:05d}.png"
        save_png(Image.fromarray(pixels), file)
        yield str(file), domain, str(label), f"{index:05d}.png"


def _from_mnist_m(label_file: Path, scratch: Path) -> Iterator[Row]:
    try:
        pairs = [line.split() for line in read_text(label_file).splitlines() if line.strip()]
        labels = {int(name.removesuffix(".png")): int(label) for name, label in pairs}
    except ValueError as error:
        raise DgsplitsError(f"Each line of {label_file} must be as `00000000.png 5`.") from error
    for index in _chosen("mnist_m", labels):
        original = label_file.with_name("mnist_m_train") / f"{index:08d}.png"
        if not original.is_file():
            raise DgsplitsError(f"{label_file} lists {original}, which does not exist.")
        file = shutil.copyfile(original, scratch / f"mnist_m-{index:05d}.png")
        yield str(file), "mnist_m", str(labels[index]), f"{index:05d}.png"


def _read_usps(path: Path) -> Digits:
    import h5py

    try:
        with h5py.File(path, "r") as file:
            brightness = file["train/data"][:].reshape(-1, _USPS_SIDE, _USPS_SIDE)
            labels = file["train/target"][:].tolist()
    except (OSError, KeyError, ValueError) as error:
        raise DgsplitsError(f"{path} is not a whole copy of USPS: {first_line(error)}") from error
    return dict(enumerate(zip(np.rint(255 * brightness).astype(np.uint8), labels, strict=True)))
