"""The part of `benchmarks.gpu` that times a ResNet-50 step, and a ViT's beside it."""

import logging
from contextlib import ExitStack, nullcontext
from functools import partial
from itertools import pairwise
from statistics import median
from tempfile import mkdtemp
from unittest.mock import patch

import torch

from benchmarks.gpu_inputs import MEASURED, ON_GPU, random_clip
from benchmarks.gpu_training import interrupted_at
from benchmarks.resnet_step import TARGET, compare, generated_release, now, random_resnet
from dgsplits._utils.text import plain_table
from dgsplits.baselines import train
from dgsplits.baselines.methods.base import Objective
from dgsplits.baselines.modeling.folding import Folds
from dgsplits.baselines.training.learner import Learner
from dgsplits.baselines.training.trainer import MethodTrainer

SIZES = {"batch_size": 32, "image_size": 224} if ON_GPU else {"batch_size": 2, "image_size": 32}
RUN = SIZES | {"protocol": "leave-one-domain-out", "recipe": "domainbed", "target": TARGET}
WARM_STEPS, TIMED_STEPS, SPANS = (12, 50, 3) if ON_GPU else (1, 2, 1)
ROUTES = {
    "Plain, without the folding": ({"compile": False}, partial(patch.object, Folds, "usable", lambda *_: [])),
    "Plain": ({"compile": False}, nullcontext),
}
if ON_GPU:
    ROUTES["Compiled"] = ({"compile": True}, partial(patch.object, Objective, "route", "compiled"))
    ROUTES["Compiled with CUDA graphs, the default"] = ({"compile": "auto"}, nullcontext)
# Each phase lasts from this call to the next phase's.
PHASES = {
    "preparing the batch": (MethodTrainer, "training_step"),
    "forward": (Learner, "forward"),
    "backward": (torch.autograd, "backward"),
    "optimizer": (torch.optim.Adam, "step"),
    "the Trainer and the next batch": (Learner, "zero_grad"),
}


def step_seconds(scratch, backbone, route):
    """The median of three spans of a real run's steps, with its augmentation."""
    settings, patched = ROUTES[route]
    marks = []
    take_step = MethodTrainer.training_step

    def timed_step(trainer, *arguments):
        step = trainer.state.global_step
        if step >= WARM_STEPS and (step - WARM_STEPS) % TIMED_STEPS == 0:
            compiler = trainer.learner.classifier.compiler
            assert settings["compile"] is False or (compiler and compiler.was_used), f"it fell back: {route}"
            marks.append(now())
        return take_step(trainer, *arguments)

    last = WARM_STEPS + SPANS * TIMED_STEPS
    with patched(), patch.object(MethodTrainer, "training_step", timed_step), interrupted_at(last + 1):
        train(generated_release(scratch), "erm", mkdtemp(dir=scratch), backbone=backbone, settings=RUN | settings)
    return median(end - start for start, end in pairwise(marks)) / TIMED_STEPS


def step_times(scratch, resnet):
    """DomainBed's settings are fp32 and a batch that is ready. Ours have our default precision."""
    vit = random_clip(scratch, MEASURED)
    theirs = compare(scratch, resnet, **SIZES)[1].seconds
    rows = [["A loop with DomainBed's settings", f"{1000 * theirs:.1f} ms", "1.0", ""]]
    for route in ROUTES:
        seconds = [step_seconds(scratch, backbone, route) for backbone in (resnet, vit)]
        resnet_time, vit_time = (f"{1000 * own:.1f} ms" for own in seconds)
        rows.append([route, resnet_time, f"{theirs / seconds[0]:.1f}", vit_time])
    header = ["Route", "ResNet-50", "Times as fast", "ViT-B/16" if ON_GPU else "A tiny ViT"]
    return f"\n\n{plain_table(header, rows, 'pipe')}\n\n"


def phase_seconds(scratch, backbone, settings):
    """Of a mean step. The device is waited for after each phase, so they do not overlap as they otherwise would."""
    marks = []

    def marking(phase, function):
        def marked(*arguments, **keywords):
            marks.append((phase, now()))
            return function(*arguments, **keywords)

        return marked

    settings = RUN | settings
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
    logging.getLogger("dgsplits.baselines.training.routes").setLevel(logging.WARNING)
    backbone = random_resnet(scratch)
    yield "the time of a step by each route", partial(step_times, scratch, backbone)
    yield "where a plain ResNet-50 step's time goes", partial(time_by_phase, scratch, backbone, {"compile": False})
    if ON_GPU:
        yield "the same with CUDA graphs", partial(time_by_phase, scratch, backbone, {"compile": True})
