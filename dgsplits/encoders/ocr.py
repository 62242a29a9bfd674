"""The text in an image, read by RapidOCR and cached by the image's content."""

from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import Any

import numpy as np
from PIL import Image

from dgsplits._utils.cache import Cache
from dgsplits._utils.files import bytes_digest
from dgsplits._utils.workers import chunks, map_ahead, progress
from dgsplits.errors import import_extra
from dgsplits.images import DECODER_VERSION, decode

_SETTINGS = {
    # Small images are enlarged and large ones shrunk, to this range of their long side.
    "least_side": 384,
    "most_side": 960,
    # Text that touches the border is often missed. A frame of one colour hides text too, so edges are repeated.
    "margin": 16,
    # The detector takes a word across a drawing for part of the drawing, but finds it in a narrow strip.
    "strips": 7,
    "strip_side": 320,
}
_DETECTION_THRESHOLD = 0.2


def require_ocr() -> Any:
    import_extra("onnxruntime", "ocr", "--filter verified")
    return import_extra("rapidocr", "ocr", "--filter verified")


class TextReader:
    def __init__(self) -> None:
        self.settings = {"reader": f"rapidocr {version('rapidocr')}", "threshold": _DETECTION_THRESHOLD, **_SETTINGS}
        self.cache = Cache("text", self.settings | {"decoder": DECODER_VERSION})
        self.engine = require_ocr().RapidOCR(
            params={
                "Global.log_level": "error",
                "Det.limit_type": "max",
                "Det.limit_side_len": _SETTINGS["most_side"] + 2 * _SETTINGS["margin"],
                "Det.thresh": _DETECTION_THRESHOLD,
                "Det.box_thresh": _DETECTION_THRESHOLD,
                "Global.use_cls": False,  # it turns dog into bop more often than it rights a word
                "EngineConfig.onnxruntime.intra_op_num_threads": 1,  # one image to each thread scales better
            }
        )

    def read(self, image: Image.Image) -> str:
        """One line for each piece of text."""
        long_side = min(max(_SETTINGS["least_side"], *image.size), _SETTINGS["most_side"])
        lines = self._lines(image, long_side)
        step = image.height / (_SETTINGS["strips"] + 1)
        for number in range(_SETTINGS["strips"] if step >= 1 else 0):
            strip = image.crop((0, round(number * step), image.width, round((number + 2) * step)))
            lines += [line for line in self._lines(strip, _SETTINGS["strip_side"]) if len(line) > 1]
        return "\n".join(dict.fromkeys(lines))

    def _lines(self, image: Image.Image, long_side: int) -> list[str]:
        width, height = (max(1, round(length * long_side / max(image.size))) for length in image.size)
        pixels = np.asarray(image.resize((width, height), Image.Resampling.BICUBIC))
        margin = _SETTINGS["margin"]
        framed = np.pad(pixels[..., ::-1], ((margin, margin), (margin, margin), (0, 0)), mode="edge")
        return list(getattr(self.engine(framed), "txts", None) or ())

    def read_all(self, digests: Sequence[str], read: Callable[[str], bytes], label: str = "Reading text") -> list[str]:
        texts = {digest: text.decode() for digest, text in self.cache.get(digests).items()}
        absent = [digest for digest in dict.fromkeys(digests) if digest not in texts]

        def read_some(some: Sequence[str]) -> dict[str, str]:
            found = {}
            entries = {}
            for digest in some:
                data = read(digest)
                found[digest] = self.read(decode(data))
                entries[bytes_digest(data)] = found[digest].encode()  # under the digest of what was really read
            self.cache.put(entries)
            return found

        with progress(label, len(absent)) as bar:
            for found in map_ahead(read_some, chunks(absent, 4)):
                texts |= found
                bar.update(len(found))
        return [texts[digest] for digest in digests]
