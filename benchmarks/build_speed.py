"""A whole SigLIP build beside a plain transformers loop, model loading included in both.

python -m benchmarks.build_speed FOLDER [COUNT]
"""

import shutil
import sys
from pathlib import Path

import torch
from PIL import Image
from transformers import AutoModel, AutoProcessor

import dgsplits
from benchmarks.common import empty_cache, hardware, timed
from dgsplits._utils.seeding import shuffled
from dgsplits._utils.workers import chunks
from dgsplits.encoders.load import SIGLIP


@torch.inference_mode()
def plain_loop(paths):
    model, processor = AutoModel.from_pretrained(SIGLIP).eval(), AutoProcessor.from_pretrained(SIGLIP)
    for batch in chunks(paths, 32):
        model.get_image_features(
            **processor(images=[Image.open(path).convert("RGB") for path in batch], return_tensors="pt")
        )


def copy_sample(source, count, destination):
    """`count` random images of a <domain>/<class>/<image> folder."""
    names = shuffled([path.relative_to(source).as_posix() for path in Path(source).glob("*/*/*")], "sample")[:count]
    for name in names:
        (destination / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(Path(source, name), destination / name)
    return [destination / name for name in names]


if __name__ == "__main__":
    build = dgsplits.build
    with empty_cache() as scratch:
        paths = copy_sample(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 192, scratch / "data")
        plain_loop(paths[:2])  # so that neither side pays for imports or a cold disk
        loop, _ = timed(plain_loop, paths)
        ours, _ = timed(build, scratch / "data", scratch / "out", model=SIGLIP)
    print(
        f"{hardware()}\nloop {len(paths) / loop:.2f} images/s, build {len(paths) / ours:.2f}: {loop / ours:.2f} times"
    )
