"""The encoding part of `benchmarks.gpu`. It needs neither datasets, polars nor pydantic."""

from functools import partial
from itertools import cycle, islice
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from PIL import Image

from benchmarks.common import timed
from benchmarks.gpu_inputs import MEASURED, ON_GPU, image_tree, random_clip, speed_finding
from dgsplits._utils.workers import chunks, core_count
from dgsplits.encoders.engine import Engine
from dgsplits.encoders.load import load_model
from dgsplits.encoders.precision import usable_precisions
from dgsplits.encoders.self_check import TOLERANCES, encode_checked, relative_differences

FAST = "fp16" if ON_GPU else "bf16"
DISTINCT_IMAGES = 61  # a prime, so that no two batches in a row are alike
COMPARED_IMAGES = 4000 if ON_GPU else 300  # many batches, since a race needs work in the queue
TIMED_IMAGES = 32_768 if ON_GPU else 512
WORKERS = min(core_count(), 32)


class Files(torch.utils.data.Dataset):
    def __init__(self, paths, preprocess):
        self.paths = paths
        self.preprocess = preprocess

    def __getitem__(self, index):
        return self.preprocess(Image.open(self.paths[index]).convert("RGB"))


def repeated(items, count):
    return list(islice(cycle(items), count))


def read(path):
    return Path(path).read_bytes()


def encode(engine, paths):
    """As a build does, with its self-check."""
    stretches = encode_checked(engine, paths, read)
    return np.concatenate([stretch.vectors for stretch in stretches])


def against_the_cpu(engine, paths, expected):
    count = COMPARED_IMAGES if engine.precision != "int8" else len(paths)
    places = repeated(range(len(paths)), count)
    vectors = encode(engine, [paths[place] for place in places])
    largest = relative_differences(vectors, expected[places]).max()
    assert largest <= TOLERANCES[engine.precision], f"an embedding differs by {largest:.3g} of its length"
    # Random weights put different images close together, so a mix-up could be within the tolerance.
    nearest = torch.cdist(torch.from_numpy(vectors).double(), torch.from_numpy(expected).double()).argmin(1)
    assert nearest.tolist() == places, "an embedding is nearer to that of another image"
    return f"{count:,} embeddings differ by at most {largest:.2g} of their length"


@torch.inference_mode()
def plain_rate(engine, paths):
    """A DataLoader with as many workers as ours. They are started beforehand, as ours are."""
    model = engine.model
    order = repeated(range(len(paths)), 256)
    files = Files(paths, model.preprocess)
    loader = torch.utils.data.DataLoader(
        files, 128, sampler=order, num_workers=WORKERS, pin_memory=ON_GPU, persistent_workers=True
    )
    tower = model.tower.to(engine.device)

    def loop():
        with torch.autocast(engine.device.type):
            return [tower(batch.to(engine.device)).float().cpu() for batch in loader]

    loop()
    order[:] = repeated(range(len(paths)), TIMED_IMAGES)
    return TIMED_IMAGES / timed(loop)[0]


def speed(engine, paths):
    plain = plain_rate(engine, paths)
    encode(engine, repeated(paths, 256))
    seconds, _ = timed(encode, engine, repeated(paths, TIMED_IMAGES))
    return speed_finding(TIMED_IMAGES / seconds, plain)


def feeding_rate(engine, paths):
    """With no model to wait for. Unless it is far above the whole rate, the workers are the limit."""
    with patch.object(engine, "_tower", lambda pixels: pixels[:, :, 0, 0]):
        batches = engine.encode(chunks(repeated(paths, TIMED_IMAGES), engine.batch_size), read)
        return f"{TIMED_IMAGES / timed(list, batches)[0]:,.0f} images/s"


def checks(scratch):
    model = load_model(random_clip(scratch, MEASURED))
    paths = sorted(map(str, image_tree(scratch).glob("*/*/*")))[:DISTINCT_IMAGES]
    files = Files(paths, model.preprocess)
    with torch.inference_mode():  # the model is still on the CPU
        expected = model.tower(torch.stack([files[place] for place in range(len(paths))])).numpy()
    engines = {precision: Engine(model, precision, processes=WORKERS) for precision in usable_precisions()}
    if ON_GPU:
        engines[f"{FAST}, compiled"] = Engine(model, FAST, compile=True, processes=WORKERS)
    for name, engine in engines.items():
        yield f"{name} on {engine.device.type} against the CPU", partial(against_the_cpu, engine, paths, expected)
        if engine.precision == FAST:
            yield f"speed of encoding in {name}", partial(speed, engine, paths)
        if name == FAST:
            yield "speed of the workers alone", partial(feeding_rate, engine, paths)
