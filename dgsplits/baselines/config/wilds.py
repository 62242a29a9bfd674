"""How WILDS trains each of its datasets: the defaults in examples/configs of version 1.2.2, which never augments."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from dgsplits.baselines.methods.objectives.alignment import Coral
from dgsplits.baselines.methods.objectives.dann import Dann
from dgsplits.baselines.methods.objectives.groupdro import GroupDro
from dgsplits.baselines.methods.registry import Method
from dgsplits.errors import DgsplitsError

Blocks = tuple[int | None, int]  # the domains of a batch, where not all, and the rows from each
_DOMAINS_NOT_CELLS = "the method compares domains, not cells"
_NO_RANDAUGMENT = "WILDS 2.0 gives the method RandAugment"


@dataclass(frozen=True)
class Benchmark:
    backbone: str
    image_size: int
    optimizer: str
    lr: float
    weight_decay: float
    epochs: int
    batch_size: int  # in all
    penalty_blocks: Blocks  # for a method that compares domains
    groupdro_blocks: Blocks  # WILDS draws a domain for each row, and these come nearest to that
    groups: str = "domains"  # or cells: what WILDS's Group DRO weighs and its penalties compare
    resize_scale: float = 1.0
    init: str = "pretrained"

    def pixels(self) -> dict[str, Any]:
        return {"image_size": self.image_size, "resize_scale": self.resize_scale, "augment": False}

    def sampling(self, method: Method) -> str:
        if method.hosted or any(part.needs_equal_domains() for part in method.parts):
            return "domains"
        return self.groups if method.objective is GroupDro else "rows"

    def batches(self, method: Method, sampling: str) -> dict[str, Any]:
        values = {"sampling": sampling, "batch_size": self.batch_size, "groupdro.over": self.groups}
        if sampling == "domains" and not method.hosted:
            blocks = self.groupdro_blocks if method.objective is GroupDro else self.penalty_blocks
            values["domains_per_step"], values["batch_size"] = blocks
            values["class_balanced"] = self.groups == "cells"  # so that each cell has an equal share
        return values

    def departures(self, method: Method, settings: Mapping[str, Any]) -> tuple[str, ...]:
        """What WILDS sets otherwise, among the settings that no search would tune."""
        batches = self.batches(method, self.sampling(method))
        own = {key: batches.get(key, False) for key in ("sampling", "class_balanced", "groupdro.over")}
        own["backbone"] = self.backbone
        if settings["backbone"] == self.backbone:
            own["init"] = self.init
        if not settings["frozen"]:
            own |= self.pixels() | {"optimizer": self.optimizer, "batch_norm": "live"}
        # DANN came with version 2.0. CORAL is in both, and only an augmented run of it is meant for the later.
        follows_2_0 = method.objective is Dann or (method.objective is Coral and settings["augment"])
        lacks_randaugment = follows_2_0 and not settings["frozen"]
        if lacks_randaugment:
            del own["augment"]
        differing = [key for key, value in own.items() if settings.get(key, value) != value]
        if lacks_randaugment:
            differing.append(_NO_RANDAUGMENT)
        if self.groups == "cells" and own["sampling"] == "domains" and not method.hosted:
            differing.append(_DOMAINS_NOT_CELLS)
        return tuple(differing)


BENCHMARKS = {
    "camelyon17": Benchmark(
        backbone="torchvision:densenet121",
        init="random",
        image_size=96,
        optimizer="sgd",
        lr=1e-3,
        weight_decay=0.01,
        epochs=10,
        batch_size=32,
        penalty_blocks=(2, 16),
        groupdro_blocks=(None, 11),
    ),
    "iwildcam": Benchmark(
        backbone="torchvision:resnet50",
        image_size=448,
        optimizer="adam",
        lr=3e-5,
        weight_decay=0.0,
        epochs=12,
        batch_size=16,
        penalty_blocks=(2, 8),
        groupdro_blocks=(16, 1),
    ),
    "waterbirds": Benchmark(
        backbone="torchvision:resnet50",
        image_size=224,
        resize_scale=256 / 224,
        optimizer="sgd",
        lr=1e-5,
        weight_decay=1.0,
        epochs=300,
        batch_size=128,
        penalty_blocks=(None, 64),
        groupdro_blocks=(None, 64),
        groups="cells",
    ),
}


def benchmark_of(dataset: str | None) -> Benchmark:
    if dataset not in BENCHMARKS:
        raise DgsplitsError(
            f"--recipe wilds has settings only for {', '.join(BENCHMARKS)}, built from WILDS's own folders. "
            "To draw rows as it does on another dataset, add --set sampling=rows."
        )
    return BENCHMARKS[dataset]
