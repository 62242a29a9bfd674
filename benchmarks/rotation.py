"""Does the way RotatedMNIST is resampled move ERM's accuracy on the upright digits, which are never resampled?

python -m benchmarks.rotation MNIST OUT
"""

import sys
from pathlib import Path

from PIL import Image

import dgsplits
from dgsplits._utils.seeding import shuffled
from dgsplits.baselines import train
from dgsplits.sources.mnist import Digits, find_mnist

ANGLES = (0, 15, 30, 45, 60, 75)
DIGITS = 24_000
SEEDS = (0, 1, 2)
# Small batches and a falling rate, so that a short run ends near a minimum and not wherever its last step lands.
SETTINGS = {
    "recipe": "domainbed",
    "protocol": "leave-one-domain-out",
    "target": "0",
    "backbone": "mnist-cnn",
    "augment": False,
    "lr": 1e-3,
    "lr_schedule": "cosine",
    "batch_size": 4,
    "steps": 1000,
    "eval_every": 1000,
    "validation_fraction": 0.05,
    "workers": 0,
}


def build(digits: Digits, resampling: str, out: Path) -> Path:
    """Either release has the same digits under the same ids, so a seed gives both the same weights and batches."""
    if (out / "release").exists():
        return out / "release"
    for place, index in enumerate(shuffled(digits, "mnist", 0)[:DIGITS]):
        pixels, digit = digits[index]
        angle = ANGLES[place % len(ANGLES)]
        file = out / "images" / str(angle) / str(digit) / f"{index:05d}.png"
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).rotate(angle, Image.Resampling[resampling.upper()]).save(file)
    dgsplits.cwdg({"digits": out / "images"}, out=out / "release")
    return out / "release"


def main(mnist: Path, out: Path) -> None:
    digits = find_mnist(mnist, [str(path.relative_to(mnist)) for path in mnist.rglob("*")])
    assert digits, f"{mnist} does not hold MNIST"
    releases = {resampling: build(digits, resampling, out / resampling) for resampling in ("bilinear", "bicubic")}
    print("seed,resampling,validation,upright")
    for seed in SEEDS:
        for resampling, release in releases.items():
            result = train(release, "erm", out / resampling / f"seed-{seed}", seed=seed, **SETTINGS)
            print(f"{seed},{resampling},{result['selection_score']:.4f},{result['all_accuracy']:.4f}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
