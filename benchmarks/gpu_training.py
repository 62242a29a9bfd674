"""The training part of `benchmarks.gpu`."""

import logging
import time
from contextlib import contextmanager, suppress
from functools import cache, partial
from itertools import islice
from unittest.mock import patch

import polars as pl
import torch
from torchvision import datasets, transforms

import dgsplits
from benchmarks.gpu_inputs import CLASSES, DOMAINS, MEASURED, ON_GPU, TINY, image_tree, random_clip, speed_finding
from dgsplits._utils.workers import core_count
from dgsplits.baselines import list_methods, load_run, train
from dgsplits.baselines.training.trainer import MethodTrainer
from dgsplits.encoders.load import load_model
from dgsplits.encoders.model import default_device

TARGET, *SOURCES = DOMAINS
FEW_STEPS = {"target": TARGET, "steps": 4, "eval_every": 4, "batch_size": 4, "lr": 1e-3}
# These methods would otherwise wait for longer than the run lasts.
EARLY_STARTS = {
    "swad": {"swad.start_patience": 1},
    "vl2v-sd": {"swad.start_patience": 1},
    "erm++": {"erm++.probe_steps": 1},
    "coop": {"coop.tokens": 4},  # or not fit into the tiny model's text
}
BATCH_SIZE = 32 if ON_GPU else 4  # for each domain
# Long enough to use up the batches that the workers have made in advance.
WARM_STEPS, TIMED_STEPS = (40, 80) if ON_GPU else (1, 4)


class Interrupted(BaseException):
    """As Ctrl-C is, since `compile=auto` would answer an ordinary error by going on plainly."""


@cache
def tiny_release(scratch):
    model = random_clip(scratch, TINY)
    return dgsplits.build(image_tree(scratch), scratch / "release", model=model, thresholds="matched")


@contextmanager
def interrupted_at(step):
    """Cut a run off. Gives the time at which each step began, by its number."""
    starts = {}
    take_step = MethodTrainer.training_step

    def watched(trainer, *arguments):
        starts[trainer.state.global_step] = time.perf_counter()
        if trainer.state.global_step == step:
            raise Interrupted
        return take_step(trainer, *arguments)

    with patch.object(MethodTrainer, "training_step", watched), suppress(Interrupted):
        yield starts


def few_steps(release, method, out):
    settings = FEW_STEPS | EARLY_STARTS.get(method, {}) | {"workers": 0}
    result = train(release, method, out, settings=settings)
    assert not result["model"].get("reload_fault"), result["model"]["reload_fault"]
    return "frozen" if result["settings"]["frozen"] else result["settings"]["precision"]


def predicts_as_scored(release, images, out):
    train(release, "erm", out, settings=FEW_STEPS | {"precision": "fp32", "workers": 0})
    scored = pl.read_parquet(out / "predictions.parquet")
    assert load_run(out).predict([images / name for name in scored["id"]]) == scored["prediction"].to_list()
    return f"the same answers for {len(scored)} images"


def resumes_exactly(release, out, method="dann+swad", compile=False):
    """Some of CUDA's kernels add in no fixed order, so even two whole runs are equal only without those."""
    settings = FEW_STEPS | {"steps": 8, "eval_every": 2, "dropout": 0.1, "checkpoint_seconds": 0, "compile": compile}
    torch.use_deterministic_algorithms(True)
    try:
        train(release, method, out / "whole", settings=settings)
        with interrupted_at(5):
            train(release, method, out / "cut", settings=settings)
        with interrupted_at(None) as starts:
            train(release, method, out / "cut", settings=settings)
    finally:
        torch.use_deterministic_algorithms(False)
    assert min(starts) == 4, f"it went on from step {min(starts)}"
    whole, cut = ((out / name / "model.safetensors").read_bytes() for name in ("whole", "cut"))
    assert whole == cut, "the weights differ"
    return "the same weights, bit for bit"


def plain_step_starts(images, backbone, precision):
    """DomainBed's augmentation in a DataLoader, with a worker for each spare core."""
    model = load_model(backbone)
    device = default_device()
    augment = transforms.Compose(
        [
            transforms.RandomResizedCrop(model.image_size, (0.7, 1.0)),
            transforms.RandomHorizontalFlip(),
            transforms.ColorJitter(0.3, 0.3, 0.3, 0.3),
            transforms.RandomGrayscale(),
            transforms.ToTensor(),
            transforms.Normalize(model.mean, model.std),
        ]
    )
    rows = torch.utils.data.ConcatDataset([datasets.ImageFolder(images / domain, augment) for domain in SOURCES])
    sampler = torch.utils.data.RandomSampler(rows, replacement=True, num_samples=10**6)
    loader = torch.utils.data.DataLoader(
        rows, BATCH_SIZE * len(SOURCES), sampler=sampler, num_workers=core_count() - 1, pin_memory=ON_GPU
    )
    head = torch.nn.Linear(model.architecture["embed_dim"], len(CLASSES))
    network = torch.nn.Sequential(model.tower, head).to(device).train()
    optimizer = torch.optim.Adam(network.parameters(), 5e-5)
    starts = []
    for pixels, labels in islice(loader, WARM_STEPS + TIMED_STEPS + 1):
        starts.append(time.perf_counter())
        optimizer.zero_grad()
        with torch.autocast(device.type, torch.bfloat16, enabled=precision == "bf16"):
            loss = torch.nn.functional.cross_entropy(network(pixels.to(device)), labels.to(device))
        loss.backward()
        optimizer.step()
        loss.item()
    return starts


def speed(release, images, backbone, precision, out):
    last = WARM_STEPS + TIMED_STEPS
    settings = {"target": TARGET, "backbone": backbone, "precision": precision, "batch_size": BATCH_SIZE}
    with interrupted_at(last) as starts:
        train(release, "erm", out, settings=settings, steps=1000, eval_every=1000)
    ours, plain = (
        TIMED_STEPS * BATCH_SIZE * len(SOURCES) / (side[last] - side[WARM_STEPS])
        for side in (starts, plain_step_starts(images, backbone, precision))
    )
    return speed_finding(ours, plain)


def checks(scratch):
    logging.getLogger("dgsplits").setLevel(logging.ERROR)  # random weights and short runs draw many warnings
    images = image_tree(scratch)
    release = tiny_release(scratch)
    for method in (entry["name"] for entry in list_methods()):
        yield f"a few steps of {method}", partial(few_steps, release, method, scratch / "methods" / method)
    yield "a run loaded again", partial(predicts_as_scored, release, images, scratch / "loaded")
    yield "a resumed run", partial(resumes_exactly, release, scratch / "resume")
    if ON_GPU:
        yield "one resumed with graphs", partial(resumes_exactly, release, scratch / "resume-graphs", "swad", True)
    backbone = random_clip(scratch, MEASURED)
    for precision in ("bf16", "fp32"):
        out = scratch / f"speed-{precision}"
        yield f"speed of a training step in {precision}", partial(speed, release, images, backbone, precision, out)
