"""Images per CPU-second of a worker that feeds a build in fp16 or bf16, beside a plain DataLoader worker.

python -m benchmarks.scoring_worker FOLDER...

Ours includes what the main process spends on fetching the worker's pixels. The plain one's does not.
"""

import sys
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from PIL import Image
from torchvision import transforms

from benchmarks.common import hardware
from dgsplits._utils.image_workers import save_result
from dgsplits._utils.seeding import shuffled
from dgsplits._utils.workers import chunks
from dgsplits.images import SUFFIXES
from dgsplits.images.geometry import Geometry

SIZE = 224
IMAGES = 384
TASK = 16
GEOMETRY = Geometry((SIZE, SIZE), (SIZE, SIZE), "bicubic", rounds_crop=True)  # SigLIP's
PLAIN = transforms.Compose(
    [
        transforms.Resize((SIZE, SIZE), transforms.InterpolationMode.BICUBIC),
        transforms.ToTensor(),
        transforms.Normalize([0.5] * 3, [0.5] * 3),
    ]
)


def plain_worker(paths, scratch):
    """A worker hands its batch over in shared memory."""
    images = [PLAIN(Image.open(path).convert("RGB")) for path in paths]
    torch.stack(images, out=torch.empty(len(paths), 3, SIZE, SIZE).share_memory_())


def our_worker(paths, scratch):
    save_result(scratch / "pixels", GEOMETRY.pixels, [Path(path).read_bytes() for path in paths])
    np.fromfile(scratch / "pixels", np.uint8).copy()
    (scratch / "pixels").unlink()


def rates(paths, scratch):
    """The two take turns, and only CPU time counts, so that other work on the machine matters little."""
    seconds = Counter()
    for some in chunks(paths, TASK):
        for worker in (our_worker, plain_worker):
            start = time.process_time()
            worker(some, scratch)
            seconds[worker] += time.process_time() - start
    return len(paths) / seconds[our_worker], len(paths) / seconds[plain_worker]


if __name__ == "__main__":
    print(hardware())
    torch.set_num_threads(1)
    for folder in sys.argv[1:]:
        files = [str(path) for path in Path(folder).rglob("*") if path.suffix.lower() in SUFFIXES]
        sample = shuffled(files, "sample")[:IMAGES]
        width, height = np.median([Image.open(path).size for path in sample], axis=0)
        with TemporaryDirectory() as scratch:
            ours, plain = rates(sample, Path(scratch))
        print(f"{folder}, {len(sample)} images of median size {width:.0f} by {height:.0f}:")
        print(f"  a worker makes {ours:.0f} images/s, a plain one {plain:.0f}: {ours / plain:.2f} times")
