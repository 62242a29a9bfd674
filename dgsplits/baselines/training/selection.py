"""Score the weights as they train, and keep those that the selection rule picks."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from dgsplits.baselines import processes
from dgsplits.baselines.config.spec import RunSpec
from dgsplits.baselines.methods.averaging.base import Averager, load_state, save_state
from dgsplits.baselines.modeling.classifier import Classifier, Weights, copy_weights
from dgsplits.baselines.modeling.inputs import Inputs
from dgsplits.errors import DgsplitsError
from dgsplits.splits.scores import class_indices


class Scorer:
    def __init__(self, model: Classifier, inputs: Inputs, spec: RunSpec) -> None:
        self.model, self.inputs, self.spec = model, inputs, spec
        self.classes = spec.release.classes(spec.config)

    @torch.no_grad()
    def features(self, rows: pl.DataFrame) -> Tensor:
        """What the head sees. Each process takes a stretch of the rows."""
        self.model.eval()
        device, share = self.model.head.weight.device, -(-len(rows) // processes.world_size())
        batches = self.inputs.evaluation(rows["sha256"].slice(processes.rank() * share, share).to_list())
        own = [self.model.features(self.inputs.finish(batch.to(device))).cpu() for batch in batches]
        features = torch.cat([batch for gathered in processes.gather(own) for batch in gathered]).to(device)
        if not features.isfinite().all() or not self.model.head.weight.isfinite().all():
            raise DgsplitsError("The model's outputs are not finite. Try a lower --set lr=VALUE, in a new folder.")
        return features

    @torch.no_grad()
    def measure(self, rows: pl.DataFrame, pooled: bool = False) -> dict[str, float]:
        """Loss and accuracy, as means over domains unless `pooled`."""
        logits = self.model.head(self.features(rows)).cpu()
        labels = torch.tensor(class_indices(rows["label"], self.classes))
        scores = rows.select("domain").with_columns(
            loss=pl.Series(cross_entropy(logits, labels, reduction="none").double().numpy()),
            accuracy=pl.Series((logits.argmax(1) == labels).double().numpy()),
        )
        scores = scores if pooled else scores.group_by("domain").mean().sort("domain")
        return scores.drop("domain").mean().row(0, named=True)

    def validation(self) -> dict[str, float]:
        rows = self.spec.rows.validation
        return {} if rows.is_empty() else {f"validation_{key}": value for key, value in self.measure(rows).items()}

    def test_accuracy(self, rows: pl.DataFrame) -> float:
        return self.measure(rows, pooled=self.spec.settings.protocol == "cwdg")["accuracy"]

    @contextmanager
    def using(self, weights: Weights | None) -> Iterator[None]:
        """Swap `weights` in for a while. None keeps the live ones."""
        if weights is None:
            yield
            return
        live = copy_weights(self.model)
        self.model.load_state_dict(live | weights)
        try:
            yield
        finally:
            self.model.load_state_dict(live)


class Candidate:
    """One result of a training run: its live weights or one average of them."""

    def __init__(self, spec: RunSpec, averager: Averager | None) -> None:
        self.spec, self.averager = spec, averager
        self.history: list[dict[str, Any]] = []
        self.best: dict[str, Any] = {}
        self.weights: Weights = {}

    @property
    def picks_own_step(self) -> bool:
        return bool(self.averager and self.averager.picks_own_step)

    def consider(self, scorer: Scorer, step: int, live_validation: dict[str, float] | None) -> None:
        if self.picks_own_step or (self.averager and step <= self.averager.starts_after(self.averager.options)):
            return  # before its burn-in, an average is just the live weights under another name
        with scorer.using(self.averager.weights() if self.averager else None):
            self.record(scorer, step, None if self.averager else live_validation)

    def record(self, scorer: Scorer, step: int, validation: dict[str, float] | None = None) -> None:
        """Add the model as it stands to the history, and keep it if the rule prefers it. Later wins a tie."""
        settings = self.spec.settings
        entry = {"step": step, **(validation or scorer.validation())}
        if settings.track_test or settings.selection == "test":
            entry["test_accuracy"] = scorer.test_accuracy(self.spec.rows.test)
        self.history.append(entry)
        key = f"{settings.selection}_accuracy"
        is_better = (
            entry[key] >= self.best.get(key, 0) if key in entry else step == (settings.select_step or settings.steps)
        )
        if is_better or self.picks_own_step:
            self.best, self.weights = entry, copy_weights(scorer.model)

    def save(self, checkpoint: Path) -> None:
        save_state(self.path(checkpoint), {"best": self.weights}, {"history": self.history, "best": self.best})

    def load(self, checkpoint: Path) -> None:
        stored, notes = load_state(self.path(checkpoint))
        self.weights, self.history, self.best = stored.get("best", {}), notes["history"], notes["best"]

    def path(self, checkpoint: Path) -> Path:
        return checkpoint / f"selected-{self.spec.method.name}.safetensors"
