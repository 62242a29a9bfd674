"""Tiny copies of known datasets, laid out as their downloads are."""

import gzip
import json
import struct
from itertools import product

import h5py
import numpy as np

from tests.support.data import encoded, picture, put

DIGITS = 36


def make_traps(root, domains, classes, images="images", file="train_annotations.json", burst=1):
    frames = list(enumerate(product(domains, range(len(classes)))))
    for number, _ in frames:
        put(root / images / f"{number}.png")
    annotations = {
        "images": [
            {"id": n, "file_name": f"{n}.png", "location": site[9:], "seq_id": n // burst} for n, (site, _) in frames
        ],
        "annotations": [{"image_id": n, "category_id": kind} for n, (_, kind) in frames],
        "categories": [{"id": kind, "name": name} for kind, name in enumerate(classes)],
    }
    put(root / file, json.dumps(annotations).encode())
    return root


def make_mnist(root):
    images = np.random.default_rng(0).integers(0, 255, (DIGITS, 28, 28), np.uint8)
    labels = np.resize(np.uint8([0, 9]), DIGITS)
    for part, rows in (("train", slice(30)), ("t10k", slice(30, None))):
        for kind, values in (("images-idx3", images[rows]), ("labels-idx1", labels[rows])):
            header = struct.pack(f">{values.ndim + 1}I", 0x800 + values.ndim, *values.shape)
            put(root / f"{part}-{kind}-ubyte.gz", gzip.compress(header + values.tobytes()))
    return root


def make_digits(root):
    """As in the real one, MNIST-M has an image for each of MNIST's training images."""
    make_mnist(root / "raw")
    labels = np.resize([0, 9], 30)
    for index in range(30):
        put(root / "mnist_m" / "mnist_m_train" / f"{index:08d}.png")
    lines = [f"{index:08d}.png {label}\n" for index, label in enumerate(labels)]
    put(root / "mnist_m" / "mnist_m_train_labels.txt", "".join(lines).encode())
    with h5py.File(root / "usps.h5", "w") as file:
        file["train/data"] = np.random.default_rng(0).random((30, 256), np.float32)
        file["train/target"] = labels
    return root


def make_blood_cells(root):
    for name, header in (("Dataset 1", "class label"), ("Dataset 2", "class")):
        put(root / "segmentation" / f"Class Labels of {name}.csv", f"image ID,{header}\n1,2\n2,1\n".encode())
        for number in ("001", "002"):
            put(root / "segmentation" / name / f"{number}.bmp", encoded(picture(name, number), "BMP"))
            put(root / "segmentation" / name / f"{number}.png")  # its mask
    labels = ["NEUTROPHIL", '"NEUTROPHIL, MONOCYTE"', "", " LYMPHOCYTE", "BASOPHIL"]  # the last has no image
    lines = [",Image,Category", *(f",{number},{label}" for number, label in enumerate(labels))]
    put(root / "wbc" / "labels.csv", "\n".join(lines).encode())
    for number in range(4):
        put(root / "wbc" / "Original_Images" / f"BloodImage_{number:05d}.jpg", encoded(picture(number), "JPEG"))
    put(root / "wbc" / "images" / "TRAIN" / "NEUTROPHIL" / "augmented.png")
    return root
