"""From JPEG files to scores with a random ViT-B/16: our path beside a plain fp16 DataLoader loop.

python -m benchmarks.gpu [COUNT]

It needs neither a network, datasets nor polars. Without CUDA it runs in bf16, only to show that it runs.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from benchmarks.common import empty_cache, hardware, timed
from dgsplits._utils.workers import chunks, core_count
from dgsplits.encoders.embed import unit
from dgsplits.encoders.engine import Engine
from dgsplits.encoders.load import DEFAULT_MODEL, load_model
from dgsplits.encoders.model import default_device


class Files(torch.utils.data.Dataset):
    def __init__(self, paths, preprocess):
        self.paths, self.preprocess = paths, preprocess

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return self.preprocess(Image.open(self.paths[index]).convert("RGB"))


@torch.inference_mode()
def plain_loop(model, paths, text):
    device = default_device()
    loader = torch.utils.data.DataLoader(
        Files(paths, model.preprocess), 128, num_workers=min(8, core_count()), pin_memory=device.type == "cuda"
    )
    with torch.autocast(device.type):
        return np.concatenate([unit(model.tower(batch.to(device)).float().cpu().numpy()) @ text for batch in loader])


def ours(engine, paths, text):
    return np.concatenate(
        [unit(batch) @ text for batch in engine.encode(chunks(paths, engine.batch_size), Path.read_bytes)]
    )


if __name__ == "__main__":
    on_cuda, generator = torch.cuda.is_available(), np.random.default_rng(0)
    count, model = (
        int(sys.argv[1]) if sys.argv[1:] else 20_000 if on_cuda else 8,
        load_model(DEFAULT_MODEL, pretrained=False),
    )
    model.tower.to(default_device())
    text = unit(generator.normal(size=512))
    with empty_cache() as scratch:
        pool = [scratch / f"{number}.jpg" for number in range(min(count, 500))]
        for path in pool:
            size = tuple(generator.integers(300, 640, 2).tolist())
            Image.fromarray(generator.integers(0, 256, (48, 48, 3), np.uint8)).resize(
                size, Image.Resampling.BICUBIC
            ).save(path, quality=90)
        paths = [pool[number % len(pool)] for number in range(count)]
        plain_loop(model, paths[:256], text)
        baseline, expected = timed(plain_loop, model, paths, text)
        print(f"{hardware()}\nplain loop: {count / baseline:.0f} images/s")
        for compiled in (False, True) if on_cuda else (False,):
            engine = Engine(model, "fp16" if on_cuda else "bf16", compiled, on_device=True)
            ours(engine, paths[:256], text)
            seconds, scores = timed(ours, engine, paths, text)
            error = np.abs(scores - expected).max()
            print(
                f"ours, compiled {compiled}: {count / seconds:.0f} images/s, "
                f"{baseline / seconds:.2f} times, largest difference {error:.4f}"
            )
