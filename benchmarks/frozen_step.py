"""A frozen step beside a plain PyTorch loop of the same arithmetic, and the cost of a whole run within a sweep.

With 32 features in place of the embeddings' 768, a step is nearly all overhead.

python -m benchmarks.frozen_step
"""

import time
from statistics import median

import torch
import yaml
from torch import nn
from torch.nn.functional import cross_entropy, normalize

import dgsplits
from benchmarks.common import empty_cache, hardware
from dgsplits.baselines import sweep, train

RELEASE = "pacs-siglip"
SOURCES = ("art_painting", "cartoon", "photo")
STEPS = 500
ROUNDS = 5


class Narrowed(dgsplits.Release):
    def embeddings(self, config=None):
        return super().embeddings(config)[:, :32].copy()


def plain_loop(release, steps):
    """The adapter and the head under fused Adam, on 32 rows from each of three domains."""
    table = release.table()
    embeddings = torch.from_numpy(release.embeddings())
    labels = torch.tensor(table["label"].rank("dense").to_list()) - 1
    pools = [torch.tensor((table["domain"] == name).arg_true().to_list()) for name in SOURCES]
    width = embeddings.shape[1]
    adapter = nn.Sequential(nn.Linear(width, 32), nn.GELU(), nn.Linear(32, width, bias=False))
    head = nn.Linear(width, len(release.classes()))
    optimizer = torch.optim.Adam([*adapter.parameters(), *head.parameters()], 1e-3, fused=True)
    for _ in range(steps):
        rows = torch.cat([pool[torch.randint(len(pool), (32,))] for pool in pools])
        features = width**0.5 * normalize(embeddings[rows], dim=-1)
        features = width**0.5 * normalize(features + 0.02 * adapter(features), dim=-1)
        cross_entropy(head(features), labels[rows]).backward()
        optimizer.step()
        optimizer.zero_grad()


def core_seconds(function, *arguments):
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def step_seconds(loop):
    """A long run less a short one, so that setting up and scoring cancel out."""
    return (core_seconds(loop, 10 + 2 * STEPS) - core_seconds(loop, 10)) / (2 * STEPS)


def compare_steps(release, scratch):
    def our_loop(steps):
        out = scratch / f"run-{time.monotonic_ns()}"
        train(release, "erm", out, target="sketch", frozen=True, steps=steps, eval_every=steps)

    our_loop(10)  # loads the libraries
    rounds = [(step_seconds(lambda steps: plain_loop(release, steps)), step_seconds(our_loop)) for _ in range(ROUNDS)]
    plain, ours = (median(side) for side in zip(*rounds, strict=True))
    width = release.embeddings().shape[1]
    print(f"{width} features: a plain step {1000 * plain:.2f} ms, ours {1000 * ours:.2f} ms: {ours / plain:.2f} times")


def main(scratch):
    release = dgsplits.Release(RELEASE)
    compare_steps(Narrowed(RELEASE), scratch)
    compare_steps(release, scratch)

    settings = {"frozen": True, "steps": STEPS, "eval_every": 50}
    file = scratch / "sweep.yaml"
    file.write_text(yaml.safe_dump({"release": RELEASE, "methods": ["erm"], "settings": settings}))
    whole = core_seconds(sweep, file, scratch / "sweep") / len(release.dataset(None).domains)
    print(f"a run of {STEPS} steps in a sweep: {whole:.2f} core-seconds")


if __name__ == "__main__":
    print(hardware())
    torch.set_num_threads(1)
    with empty_cache() as folder:
        main(folder)
