"""Images per worker-second, beside torchvision's transforms on Pillow images, and what is left for the device.

python -m benchmarks.augmentation FOLDER...
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torchvision.transforms import v2

from benchmarks.common import hardware
from dgsplits._utils.seeding import shuffled
from dgsplits.baselines.config.settings import Settings
from dgsplits.baselines.modeling.inputs import PixelInputs
from dgsplits.encoders.model import IMAGENET_MEAN, IMAGENET_STD
from dgsplits.images import SUFFIXES, decode
from dgsplits.runs.record import ModelRecord

BATCH = 96
BATCHES = 4
SIZES = (224, 96)


def read(path):
    return Path(path).read_bytes()


def torchvision_batch(paths, size):
    """All of the augmentation in the worker, one image at a time."""
    steps = [v2.RandomResizedCrop(size, scale=(0.7, 1.0)), v2.RandomHorizontalFlip()]
    steps += [v2.ColorJitter(0.3, 0.3, 0.3, 0.3), v2.RandomGrayscale(0.1), v2.PILToTensor()]
    augment = v2.Compose(steps)
    return torch.stack([augment(decode(read(path))) for path in paths])


def pixel_inputs(size):
    model = ModelRecord.model_construct(image_size=size, mean=IMAGENET_MEAN, std=IMAGENET_STD)
    return PixelInputs(read, model, Settings(recipe="domainbed", protocol="cwdg", backbone="", workers=0))


def core_seconds(function, *arguments):
    start = time.process_time()
    result = function(*arguments)
    return time.process_time() - start, result


def compare(paths, size, scratch):
    inputs = pixel_inputs(size)
    generator = np.random.default_rng(0)

    def our_batch(keys):
        crops = inputs.training(keys, generator.random((len(keys), inputs.draw_count)))
        np.save(scratch / "pixels.npy", crops.pixels.permute(0, 2, 3, 1).numpy())  # as a worker hands them over
        return crops

    seconds = np.zeros((2, 2))  # theirs and ours, in the worker and on the device
    for keys in np.array_split(inputs.keys(paths), BATCHES):
        for side, (load, *arguments) in enumerate([(torchvision_batch, keys, size), (our_batch, keys)]):
            in_worker, batch = core_seconds(load, *arguments)
            on_device, _ = core_seconds(inputs.finish, batch)
            seconds[side] += in_worker, on_device
    theirs, ours = len(paths) / seconds[:, 0]
    print(f"  {size} pixels: a worker makes {ours:.0f} images/s, and {theirs:.0f} before: {ours / theirs:.2f} times")
    theirs, ours = 1000 * seconds.sum(1) / len(paths)
    print(f"    with the device's part on the CPU too, an image takes {ours:.2f} ms, and {theirs:.2f} ms before")


if __name__ == "__main__":
    print(hardware())
    torch.set_num_threads(1)
    for folder in sys.argv[1:]:
        print(folder)
        files = [str(path) for path in Path(folder).rglob("*") if path.suffix.lower() in SUFFIXES]
        sample = shuffled(files, "sample")[: BATCH * BATCHES]
        for size in SIZES:
            with TemporaryDirectory() as scratch:
                compare(sample, size, Path(scratch))
