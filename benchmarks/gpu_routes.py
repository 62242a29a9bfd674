"""The part of `benchmarks.gpu` that compares each fast route with its plain one."""

import logging
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from safetensors.torch import load_file

from benchmarks.gpu_inputs import ON_GPU
from benchmarks.gpu_training import EARLY_STARTS, FEW_STEPS, tiny_release
from dgsplits.baselines import list_methods, train
from dgsplits.baselines.config.resolving import resolve
from dgsplits.baselines.modeling import compiling, image_sources
from dgsplits.baselines.training import routes
from dgsplits.encoders.model import default_device
from dgsplits.images.crops import CROP_DRAWS
from dgsplits.release.pixels import decoded
from dgsplits.release.pixels.lookup import ReleasePixels

# SGD in fp32, under which rounding hardly moves a run and a wrong gradient shows in the weights.
STEADY = FEW_STEPS | {"steps": 8, "eval_every": 4, "optimizer": "sgd", "precision": "fp32", "workers": 0}
MOST_DIFFERENCE = 0.2  # as a share of the distance that the backbone has moved
CPU_METHODS = ("erm", "miro", "sagm")
STAND_IN_DOMAINBED = Path(__file__).parents[1] / "tests" / "support" / "checkout"


@contextmanager
def as_in_a_long_run():
    """`auto` takes its fast route however few the steps. A CPU traces the passes, and generates no code for them."""
    with ExitStack() as patches:
        patches.enter_context(patch.object(routes, "_STEPS_THAT_REPAY", {"graphs": 0, "compiled": 0}))
        if not ON_GPU:
            planned = routes.planned_route
            traced = cache(lambda forward, _: torch.compile(forward, dynamic=False, backend="aot_eager"))
            patches.enter_context(patch.object(routes, "planned_route", lambda spec, *_: planned(spec, "cuda")))
            patches.enter_context(patch.object(compiling, "_compiled", traced))
        yield


def weights_of(out):
    return load_file(out / "model.safetensors")


def automatic_against_plain(release, method, scratch):
    settings = STEADY | EARLY_STARTS.get(method, {})
    with as_in_a_long_run():
        planned = routes.planned_route(resolve(release, None, method, settings), "cuda")
        if planned == "plain":
            return "it has only the plain route"
        cost = train(release, method, scratch / method / "auto", settings=settings)["cost"]
    assert cost["route"] == planned, f"it took the route {cost['route']}, and fell back on: {cost['fell_back']}"
    train(release, method, scratch / method / "plain", settings=settings, compile=False)
    train(release, "erm", scratch / "start", settings=STEADY | {"lr": 1e-30, "steps": 1})
    fast, plain, start = map(weights_of, (scratch / method / "auto", scratch / method / "plain", scratch / "start"))
    error = sum((fast[name] - plain[name]).square().sum() for name in plain).sqrt()
    shared = [name for name in plain if name.startswith("backbone.") and name in start]
    moved = sum((plain[name] - start[name]).square().sum() for name in shared) ** 0.5
    if moved < 1e-12:  # it trains only layers of its own, as lora does
        moved = sum(plain[name].square().sum() for name in plain.keys() - start.keys()) ** 0.5
    assert error <= MOST_DIFFERENCE * moved, f"the weights differ by {error / moved:.2g} of their change"
    return f"{planned}, and the weights differ by {error / moved:.1g} of their change"


def crops_on_the_device(release):
    files = ReleasePixels(release, release.configs[0], None).open()
    digests = files.digests()[:96]
    draws = np.random.default_rng(0).random((len(digests), CROP_DRAWS))
    sources = (image_sources.image_source(files, device, 0) for device in (default_device(), torch.device("cpu")))
    there, here = (source.crops(digests, draws, 224).cpu().int() for source in sources)
    largest = int((there - here).abs().max())
    assert largest <= 1, f"a pixel differs by {largest} levels"
    return f"{len(digests)} crops differ by at most {largest} level(s)"


def hosted(release, out):
    result = train(release, "domainbed:ERM", out, domainbed=STAND_IN_DOMAINBED, settings=FEW_STEPS)
    assert not result["model"].get("reload_fault"), result["model"]["reload_fault"]
    return f"it trained on {result['cost']['device']}"


def large_dataset(release, owner, limit, out):
    """With that limit at 0, these few images are handled as a large dataset is."""
    with patch.object(owner, limit, 0):
        train(release, "erm", out / "plain", settings=STEADY, compile=False)
        with as_in_a_long_run():
            cost = train(release, "erm", out / "auto", settings=STEADY | {"workers": 2})["cost"]
    assert cost["route"] == "graphs", f"it fell back on: {cost['fell_back']}"
    torch.testing.assert_close(weights_of(out / "auto"), weights_of(out / "plain"), rtol=1e-3, atol=1e-4)
    return "workers and the fast route give the plain weights"


def checks(scratch):
    logging.getLogger("dgsplits").setLevel(logging.ERROR)  # random weights and short runs draw many warnings
    routes.logger.setLevel(logging.WARNING)  # but this one says why a route was given up
    release = tiny_release(scratch)
    out = scratch / "routes"
    yield "crops on the device against the CPU's", partial(crops_on_the_device, release)
    for method in [entry["name"] for entry in list_methods()] if ON_GPU else CPU_METHODS:
        yield f"{method} by its automatic route", partial(automatic_against_plain, release, method, out)
    yield "a hosted algorithm", partial(hosted, release, out / "hosted")
    yield "a dataset too large to decode once", partial(large_dataset, release, decoded, "MOST_BYTES", out / "files")
    yield "one too large for the card", partial(large_dataset, release, image_sources, "_SHARE_OF_GPU", out / "host")
