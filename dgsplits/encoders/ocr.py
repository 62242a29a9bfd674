"""The text in an image, read by RapidOCR and cached by the image's content."""

from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from dgsplits.cache import Cache
from dgsplits.errors import import_extra
from dgsplits.files import bytes_digest
from dgsplits.images import DECODER_VERSION, decode
from dgsplits.workers import chunks, map_ahead, progress

# Small images are enlarged and large ones shrunk, to this range of their long side.
_LONG_SIDE = (384, 960)
# Text that touches the border is often missed.
_MARGIN = 16


def require_ocr() -> Any:
    import_extra("onnxruntime", "ocr", "--filter verified")
    return import_extra("rapidocr", "ocr", "--filter verified")


class TextReader:
    def __init__(self) -> None:
        self.settings = {"reader": f"rapidocr {version('rapidocr')}", "long_side": list(_LONG_SIDE), "margin": _MARGIN}
        self.cache = Cache("text", self.settings | {"decoder": DECODER_VERSION})
        self.engine = require_ocr().RapidOCR(
            params={
                "Global.log_level": "error",
                "Det.limit_type": "max",
                "Det.limit_side_len": _LONG_SIDE[1] + 2 * _MARGIN,
                "EngineConfig.onnxruntime.intra_op_num_threads": 1,  # one image to each thread scales better
            }
        )

    def read(self, image: Image.Image) -> str:
        """One line for each piece of text."""
        side = min(max(_LONG_SIDE[0], *image.size), _LONG_SIDE[1])
        size = [max(1, round(length * side / max(image.size))) for length in image.size]
        framed = ImageOps.expand(image.resize((size[0], size[1]), Image.Resampling.BICUBIC), _MARGIN, "gray")
        found = self.engine(np.ascontiguousarray(np.asarray(framed)[..., ::-1]))
        return "\n".join(getattr(found, "txts", None) or ())

    def read_all(self, digests: Sequence[str], read: Callable[[str], bytes], label: str = "Reading text") -> list[str]:
        texts = {digest: text.decode() for digest, text in self.cache.get(digests).items()}
        absent = [digest for digest in dict.fromkeys(digests) if digest not in texts]

        def read_some(some: Sequence[str]) -> dict[str, str]:
            found = {digest: (bytes_digest(data := read(digest)), self.read(decode(data))) for digest in some}
            self.cache.put({real: text.encode() for real, text in found.values()})
            return {digest: text for digest, (_, text) in found.items()}

        with progress(label, len(absent)) as bar:
            for found in map_ahead(read_some, chunks(absent, 4)):
                texts |= found
                bar.update(len(found))
        return [texts[digest] for digest in digests]
