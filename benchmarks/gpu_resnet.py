"""The part of `benchmarks.gpu` that times a ResNet-50 step."""

import logging
from contextlib import ExitStack
from functools import partial
from itertools import pairwise
from tempfile import mkdtemp
from unittest.mock import patch

import torch

from benchmarks.gpu_inputs import ON_GPU, speed_finding
from benchmarks.gpu_training import interrupted_at
from benchmarks.resnet_step import SOURCES, TARGET, compare, generated_release, now, random_resnet
from dgsplits.baselines import train
from dgsplits.baselines.training.trainer import Learner, MethodTrainer

SIZES = {"batch_size": 32, "image_size": 224} if ON_GPU else {"batch_size": 2, "image_size": 32}
WARM_STEPS, TIMED_STEPS = (20, 40) if ON_GPU else (1, 2)
# Each phase lasts from this call to the next phase's.
PHASES = {
    "preparing the batch": (MethodTrainer, "training_step"),
    "forward": (Learner, "forward"),
    "backward": (torch.autograd, "backward"),
    "optimizer": (torch.optim.Adam, "step"),
    "the Trainer and the next batch": (Learner, "zero_grad"),
}


def speed(scratch, backbone, settings):
    """Ours has its default precision and augments its images. The plain loop has fp32 and a batch that is ready."""
    ours, plain = compare(scratch, backbone, **settings)
    images = settings["batch_size"] * len(SOURCES)
    return speed_finding(images / ours.seconds, images / plain.seconds)


def phase_seconds(scratch, backbone, settings):
    """Of a mean step. The device is waited for after each phase, so they do not overlap as they otherwise would."""
    marks = []

    def marking(phase, function):
        def marked(*arguments, **keywords):
            marks.append((phase, now()))
            return function(*arguments, **keywords)

        return marked

    settings = settings | {"protocol": "leave-one-domain-out", "recipe": "domainbed", "target": TARGET}
    with ExitStack() as stack:
        starts = stack.enter_context(interrupted_at(WARM_STEPS + TIMED_STEPS))
        for phase, (owner, name) in PHASES.items():
            stack.enter_context(patch.object(owner, name, marking(phase, getattr(owner, name))))
        train(generated_release(scratch), "erm", mkdtemp(dir=scratch), backbone=backbone, settings=settings)
    seconds = dict.fromkeys(PHASES, 0.0)
    for (phase, start), (_, end) in pairwise(marks):
        if end > starts[WARM_STEPS]:
            seconds[phase] += (end - start) / TIMED_STEPS
    return seconds


def time_by_phase(scratch, backbone, settings):
    seconds = phase_seconds(scratch, backbone, settings)
    assert all(seconds.values()), f"a phase was never reached: {seconds}"
    total = sum(seconds.values())
    return ", ".join(f"{phase} {1000 * part:.1f} ms ({part / total:.0%})" for phase, part in seconds.items())


def checks(scratch):
    logging.getLogger("dgsplits").setLevel(logging.ERROR)  # generated images draw warnings
    backbone = random_resnet(scratch)
    variants = {"a ResNet-50 step": SIZES}
    if ON_GPU:
        variants["a compiled ResNet-50 step"] = SIZES | {"compile": True}
    for name, settings in variants.items():
        yield f"speed of {name}, beside DomainBed's settings", partial(speed, scratch, backbone, settings)
        yield f"where the time of {name} goes", partial(time_by_phase, scratch, backbone, settings)
