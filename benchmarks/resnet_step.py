"""Our ResNet-50 training step beside DomainBed's own ERM: its time, and the bytes saved for the backward pass.

python -m benchmarks.resnet_step DOMAINBED_CHECKOUT

Both sides have the same weights, batch size and frozen BatchNorm, and take their steps in turns. Ours is a step of a
real run, with its augmentation. DomainBed's is `ERM.update` alone, on a batch that is ready on the device.
"""

import argparse
import logging
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from statistics import median
from unittest.mock import patch

import numpy as np
import timm
import torch
import torchvision
from PIL import Image
from timm.models._hub import save_for_hf

import dgsplits
from benchmarks.common import empty_cache, hardware
from dgsplits.baselines import train
from dgsplits.baselines.hosting.checkout import open_checkout
from dgsplits.baselines.training.trainer import MethodTrainer
from dgsplits.encoders.load import load_model
from dgsplits.encoders.model import default_device

BACKBONE = "timm/resnet50.tv_in1k"
TARGET, *SOURCES = ("art", "cartoon", "photo", "sketch")
CLASSES = 7
ON_GPU = torch.cuda.is_available()
TURNS = 5 if ON_GPU else 2  # after one that warms up
STEPS_IN_A_TURN = 20 if ON_GPU else 1  # a GPU is waited for only between turns


class Finished(BaseException):
    pass


@dataclass
class Side:
    turns: list[float] = field(default_factory=list)
    saved_bytes: int = 0

    @property
    def seconds(self):
        """Of one step."""
        return median(self.turns[1:]) / STEPS_IN_A_TURN


def now():
    if ON_GPU:
        torch.cuda.synchronize()
    return time.perf_counter()


@contextmanager
def counting_saved_bytes(side, network):
    """Each block of memory once, and not the parameters, which are there anyway."""
    blocks = {}

    def note(tensor):
        blocks[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        yield
    for parameter in network.parameters():
        blocks.pop(parameter.untyped_storage().data_ptr(), None)
    side.saved_bytes = sum(blocks.values())


class PlainErm(torch.nn.Module):
    """A loop with DomainBed's settings, for whoever has no checkout."""

    def __init__(self, resnet):
        super().__init__()
        resnet.fc = torch.nn.Linear(resnet.fc.in_features, CLASSES)
        self.network = resnet
        self.optimizer = torch.optim.Adam(resnet.parameters(), 5e-5)

    def update(self, minibatches):
        images, labels = map(torch.cat, zip(*minibatches, strict=True))
        loss = torch.nn.functional.cross_entropy(self.network.eval()(images), labels)
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return loss.item()


def their_erm(domainbed, backbone):
    resnet = torchvision.models.resnet50()
    weights = load_model(backbone).tower.network.state_dict()
    resnet.load_state_dict(weights | resnet.fc.state_dict(prefix="fc."))
    if domainbed is None:
        return PlainErm(resnet)
    checkout = open_checkout(domainbed)
    hparams = checkout.hparams_registry.default_hparams("ERM", "PACS")
    hparams |= {"resnet50_augmix": False, "freeze_bn": True}  # as in its published table
    with patch.object(torchvision.models, "resnet50", lambda **_: resnet):  # in place of its download
        return checkout.algorithm("ERM")((3, 224, 224), CLASSES, len(SOURCES), hparams)


def random_resnet(scratch):
    """A backbone that needs no download."""
    torch.manual_seed(0)
    save_for_hf(timm.create_model("resnet50.tv_in1k"), scratch / "resnet50", safe_serialization=True)
    return str(scratch / "resnet50")


def generated_release(scratch):
    """Its images have the size of PACS's."""
    generator = np.random.default_rng(0)
    for domain in (TARGET, *SOURCES):
        for label in range(CLASSES):
            folder = scratch / "step-images" / domain / f"class{label}"
            folder.mkdir(parents=True, exist_ok=True)
            for number in range(5):
                picture = Image.fromarray(generator.integers(256, size=(28, 28, 3), dtype=np.uint8))
                picture.resize((227, 227)).save(folder / f"{number}.jpg")
    return dgsplits.cwdg(scratch / "step-images", scratch / "step-release")


def compare(scratch, backbone=BACKBONE, domainbed=None, batch_size=32, image_size=224, **settings):
    """Our side and theirs. `settings` are further ones of our run."""
    ours, theirs = Side(), Side()
    device = default_device()
    erm = their_erm(domainbed, backbone).to(device)
    erm.train()
    images = torch.randn(len(SOURCES), batch_size, 3, image_size, image_size, device=device)
    minibatches = list(zip(images, torch.randint(CLASSES, images.shape[:2], device=device), strict=True))
    their_convolutions = torch.backends.cudnn.conv.fp32_precision  # TF32, which our run turns off
    settings.setdefault("compile", False)
    take_step = MethodTrainer.training_step
    counted_step = int(bool(settings["compile"]))  # a compiled run's first step holds its self-check
    start = now()

    def their_turn():
        start = now()
        torch.backends.cudnn.conv.fp32_precision = their_convolutions
        torch.backends.cudnn.benchmark = False  # as in DomainBed's script
        for _ in range(STEPS_IN_A_TURN):
            if theirs.saved_bytes:
                erm.update(minibatches)
            else:
                with counting_saved_bytes(theirs, erm):
                    erm.update(minibatches)
        torch.backends.cudnn.conv.fp32_precision = "ieee"
        torch.backends.cudnn.benchmark = True
        theirs.turns.append(now() - start)

    def our_step(trainer, *arguments):
        nonlocal start
        step = trainer.state.global_step
        if step and step % STEPS_IN_A_TURN == 0:
            ours.turns.append(now() - start)
            their_turn()
            if len(ours.turns) > TURNS:
                raise Finished
            start = now()
        if step != counted_step:
            return take_step(trainer, *arguments)
        with counting_saved_bytes(ours, trainer.learner):
            return take_step(trainer, *arguments)

    settings |= {"protocol": "leave-one-domain-out", "recipe": "domainbed", "target": TARGET}
    settings |= {"backbone": backbone, "batch_size": batch_size, "image_size": image_size}
    with patch.object(MethodTrainer, "training_step", our_step), suppress(Finished):
        train(generated_release(scratch), "erm", scratch / f"step-{time.time_ns()}", settings=settings)
    return ours, theirs


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("domainbed", help="a checkout of DomainBed")
    parser.add_argument("--batch-size", type=int, default=32, help="for each of three domains")
    parser.add_argument("--compile", action="store_true")
    logging.getLogger("dgsplits").setLevel(logging.ERROR)  # generated images draw warnings
    options = vars(parser.parse_args())
    print(hardware(), flush=True)
    with empty_cache() as scratch:
        ours, theirs = compare(scratch, **options)
    for name, side in {"DomainBed": theirs, "dgsplits": ours}.items():
        print(f"{name}: {side.seconds:.3f} s a step, {side.saved_bytes / 1e9:.2f} GB saved for the backward pass")
    speed, size = theirs.seconds / ours.seconds, ours.saved_bytes / theirs.saved_bytes
    print(f"Ours is {speed:.2f} times as fast, and saves {size:.2f} times as many bytes.")
