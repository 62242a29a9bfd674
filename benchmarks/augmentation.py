"""Images per worker-second, beside torchvision's transforms on Pillow images, and what is left for the device.

python -m benchmarks.augmentation FOLDER...
"""

import sys
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torchvision.transforms import v2

from benchmarks.common import hardware
from dgsplits._utils.image_workers import save_result
from dgsplits._utils.seeding import shuffled
from dgsplits.baselines.config.settings import Settings
from dgsplits.baselines.modeling.image_sources import ImageFiles
from dgsplits.baselines.modeling.inputs import PixelInputs
from dgsplits.encoders.model import IMAGENET_MEAN, IMAGENET_STD
from dgsplits.images import SUFFIXES, decode
from dgsplits.images.crops import CROP_DRAWS, random_crops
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
    source = ImageFiles(read, torch.device("cpu"))
    return PixelInputs(source, model, Settings(recipe="domainbed", protocol="cwdg", backbone=""))


def compare(paths, size, scratch):
    inputs = pixel_inputs(size)
    generator = np.random.default_rng(0)

    def our_worker(keys, draws):
        """With the reading of the files, and the handing over of the crops."""
        save_result(scratch / "pixels", random_crops, list(map(read, keys)), draws, size)
        (scratch / "pixels").unlink()

    seconds = Counter()

    def time_as(name, function, *arguments):
        start = time.process_time()
        result = function(*arguments)
        seconds[name] += time.process_time() - start
        return result

    for keys in np.array_split(inputs.keys(paths), BATCHES):
        draws = generator.random((len(keys), inputs.draw_count))
        time_as("their device", inputs.finish, time_as("their worker", torchvision_batch, keys, size))
        time_as("our worker", our_worker, keys, draws[:, :CROP_DRAWS])
        time_as("our whole", lambda *batch: inputs.finish(inputs.training(*batch)), keys, draws)
    theirs = len(paths) / seconds["their worker"]
    ours = len(paths) / seconds["our worker"]
    print(f"  {size} pixels: a worker makes {ours:.0f} images/s, torchvision {theirs:.0f}: {ours / theirs:.2f} times")
    theirs = 1000 * (seconds["their worker"] + seconds["their device"]) / len(paths)
    ours = 1000 * seconds["our whole"] / len(paths)
    print(f"    with the device's part on the CPU too, an image takes {ours:.2f} ms, with torchvision {theirs:.2f} ms")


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
