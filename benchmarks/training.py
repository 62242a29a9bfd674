"""ResNet-18: our training steps beside a plain PyTorch loop, and one shared sweep beside six separate runs.

python -m benchmarks.training FOLDER
"""

import sys
import time
from pathlib import Path
from statistics import median
from unittest.mock import patch

import numpy as np
import timm
import torch
import yaml
from torchvision import datasets, transforms

import dgsplits
from benchmarks.build_speed import copy_sample
from benchmarks.common import empty_cache, hardware, timed
from dgsplits.baselines import sweep, train
from dgsplits.baselines.training.trainer import MethodTrainer
from dgsplits.encoders.model import IMAGENET_MEAN, IMAGENET_STD, default_device

BACKBONE, STEPS = "timm/resnet18.a1_in1k", 8
SIX = ["erm", "mpa", "swad", "miro", "miro+mpa", "miro+swad"]


def plain_loop(sources):
    """The start time of each step of DomainBed's recipe, with a loader process for each domain."""
    augment = [
        transforms.RandomResizedCrop(224, (0.7, 1.0)),
        transforms.RandomHorizontalFlip(),
        transforms.ColorJitter(0.3, 0.3, 0.3, 0.3),
    ]
    augment += [transforms.RandomGrayscale(), transforms.ToTensor(), transforms.Normalize(IMAGENET_MEAN, IMAGENET_STD)]
    folders = [datasets.ImageFolder(source, transforms.Compose(augment)) for source in sources]
    # More batches than steps, so that the loaders work during every timed step.
    samplers = [torch.utils.data.RandomSampler(folder, True, 32 * (STEPS + 2)) for folder in folders]
    loaders = [
        torch.utils.data.DataLoader(f, 32, sampler=s, num_workers=1) for f, s in zip(folders, samplers, strict=True)
    ]
    model = timm.create_model(f"hf-hub:{BACKBONE}", pretrained=True, num_classes=len(folders[0].classes))
    model.to(default_device()).eval()  # which freezes BatchNorm
    optimizer, starts = torch.optim.Adam(model.parameters(), 5e-5), []
    for _, batches in zip(range(STEPS), zip(*loaders, strict=True), strict=False):
        starts.append(time.perf_counter())
        images, labels = (torch.cat(parts).to(default_device()) for parts in zip(*batches, strict=True))
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        loss.item()
    return starts


def our_loop(release, out, settings):
    starts, step = [], MethodTrainer.training_step
    with patch.object(
        MethodTrainer, "training_step", lambda *arguments: starts.append(time.perf_counter()) or step(*arguments)
    ):
        train(release, "erm", out, **settings, steps=STEPS, eval_every=STEPS)
    return starts


if __name__ == "__main__":
    print(hardware())
    with empty_cache() as scratch:
        copy_sample(sys.argv[1], 400, scratch / "data")
        release, (*sources, target) = (
            dgsplits.cwdg(scratch / "data", scratch / "release"),
            sorted(Path(scratch, "data").iterdir()),
        )
        settings = {
            "protocol": "leave-one-domain-out",
            "recipe": "domainbed",
            "backbone": BACKBONE,
            "target": target.name,
        }
        plain, ours = (
            32 * len(sources) / median(np.diff(starts[1:]))
            for starts in (plain_loop(sources), our_loop(release, scratch / "run", settings))
        )
        print(f"plain loop {plain:.1f} images/s, ours {ours:.1f}: {ours / plain:.2f} times", flush=True)

        settings |= {"image_size": 64, "batch_size": 16, "steps": 60, "eval_every": 20}
        (scratch / "six.yaml").write_text(
            yaml.safe_dump({"release": release.name, "methods": SIX, "settings": settings})
        )
        apart = sum(timed(train, release, method, scratch / method, **settings)[0] for method in SIX)
        together, _ = timed(sweep, scratch / "six.yaml", scratch / "sweep")
        print(f"six runs {apart:.0f} s, one sweep {together:.0f} s: {together / apart:.2f} times")
