"""Small generated datasets."""

import io

import numpy as np
from PIL import Image

from dgsplits._utils.files import scratch_dir
from dgsplits._utils.seeding import draw
from dgsplits.sources.listing import SourceOptions
from dgsplits.sources.source import check_sources, list_sources

DOMAINS = ("art", "photo", "toon")
CLASSES = ("blue", "green", "red")


def picture(*key, size=(20, 16), tint=None):
    pixels = np.random.default_rng(draw(*key)).integers(0, 150, (size[1], size[0], 3), np.uint8)
    if tint is not None:
        pixels[..., tint] += 100
    return Image.fromarray(pixels)


def encoded(image, format="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def put(path, content=None):
    """Write a file; by default, an image that depends on its last three path parts."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encoded(picture(*path.parts[-3:])) if content is None else content)
    return path


def make_tree(root, domains=DOMAINS, classes=CLASSES, count=2):
    for domain in domains:
        for index, label in enumerate(classes):
            for number in range(count):
                put(root / domain / label / f"{number}.png", encoded(picture(domain, label, number, tint=index % 3)))
    return root


def read_source(where, skip_bad=False, **options):
    with scratch_dir() as scratch:
        (source,) = check_sources(list_sources(where, SourceOptions(**options), scratch), skip_bad)
    return source


def rows_of(where, **options):
    return read_source(where, **options).rows.select("id", "sha256", "label", "domain").rows()
