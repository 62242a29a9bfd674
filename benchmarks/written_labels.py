"""Stamp class names, and other words, on real images in varied fonts, sizes, colours and places.

python -m benchmarks.written_labels FOLDER [COUNT]
"""

import random
import sys
from pathlib import Path

import matplotlib
from PIL import ImageDraw, ImageFont

from benchmarks.common import hardware, timed
from dgsplits._utils.workers import map_ahead
from dgsplits.encoders.ocr import TextReader
from dgsplits.images import decode
from dgsplits.splits.written_labels import is_legible

FONTS = Path(matplotlib.get_data_path(), "fonts", "ttf")
FACES = "DejaVuSans DejaVuSans-Bold DejaVuSansMono DejaVuSerif DejaVuSerif-Italic STIXGeneral STIXGeneralBolIta cmr10"
OTHER_WORDS = (
    "shutterstock copyright location photo gallery dogma hotdogs horseradish warehouse personal guitarist elegant"
)


def stamp(path, word, generator):
    image, size = decode(path.read_bytes()), generator.randint(14, 44)
    word, face = generator.choice([word, word.upper(), word.title()]), FONTS / f"{generator.choice(FACES.split())}.ttf"
    while (font := ImageFont.truetype(face, size)).getlength(word) > image.width - 8:
        size -= 1
    _, _, width, height = font.getbbox(word)
    left, top = generator.randint(2, max(2, image.width - width - 2)), generator.randint(2, image.height - height - 2)
    is_dark = image.crop((left, top, left + width, top + height)).convert("L").resize((1, 1)).getpixel((0, 0)) < 128
    colour = generator.choice(["white", "yellow"] if is_dark else ["black", "navy", "darkred"])
    ImageDraw.Draw(image).text(
        (left, top),
        word,
        colour,
        font,
        stroke_width=generator.choice([0, 1, 2]),
        stroke_fill="black" if is_dark else "white",
    )
    return image


if __name__ == "__main__":
    generator, reader, count = random.Random(0), TextReader(), int(sys.argv[2]) if sys.argv[2:] else 300
    paths = generator.sample(sorted(Path(sys.argv[1]).glob("*/*/*")), count)
    labels = [path.parent.name for path in paths]
    print(hardware())
    for title, words in {
        "its class name": [label.replace("_", " ") for label in labels],
        "another word": [generator.choice(OTHER_WORDS.split() + sorted(set(labels) - {label})) for label in labels],
    }.items():
        images = [stamp(path, word, generator) for path, word in zip(paths, words, strict=True)]
        seconds, texts = timed(list, map_ahead(reader.read, images))
        flagged = sum(map(is_legible, labels, texts))
        print(
            f"stamped with {title}: {flagged} of {count} flagged ({100 * flagged / count:.1f}%), "
            f"{count / seconds:.1f} images/s",
            flush=True,
        )
