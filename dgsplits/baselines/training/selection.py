"""Score the weights as they train, and keep those that the selection rule picks."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import polars as pl
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from dgsplits.baselines import processes
from dgsplits.baselines.config.spec import RunSpec
from dgsplits.baselines.hosting.network import HostedClassifier
from dgsplits.baselines.hosting.scoring import hosted_logits
from dgsplits.baselines.methods.adaptation.base import adapted_logits
from dgsplits.baselines.methods.averaging.base import Averager, load_state, save_state
from dgsplits.baselines.methods.base import RowFeatures
from dgsplits.baselines.modeling.classifier import Classifier, Weights, copy_weights
from dgsplits.baselines.modeling.inputs import Inputs
from dgsplits.errors import DgsplitsError
from dgsplits.metrics.caveats import Caveat
from dgsplits.metrics.rows import HELD_OUT, answers_of
from dgsplits.splits.scores import class_indices


class Evaluator:
    def __init__(self, model: Classifier, inputs: Inputs, spec: RunSpec) -> None:
        self.model = model
        self.inputs = inputs
        self.spec = spec
        self.classes = spec.release.classes(spec.config)

    def logits(self, rows: pl.DataFrame) -> Tensor:
        if isinstance(self.model, HostedClassifier):
            logits = hosted_logits(self.model, self.inputs, rows)
        else:
            logits = self._outputs(self.model, rows)
        return _finite(logits)

    def test_logits(self, spec: RunSpec) -> Tensor:
        """What a run is scored by. Selection never calls this, so nothing is chosen by how the target adapts."""
        kind = spec.method.adaptation
        rows = spec.rows.test
        if kind is None:
            return self.logits(rows)

        def batches(digests: list[str], size: int) -> Iterator[Tensor]:
            return (self.inputs.finish(batch.to(self.model.device)) for batch in self.inputs.evaluation(digests, size))

        logits = torch.empty(len(rows), len(self.classes))
        for own in rows.select("domain", "sha256").with_row_index().partition_by("domain"):
            logits[own["index"].to_list()] = adapted_logits(
                kind,
                spec.options[kind.name],
                self.model,
                own["sha256"].to_list(),
                batches,
                spec.settings.seed,
                len(self.classes),
            )
        return _finite(logits)

    def features(self, rows: pl.DataFrame) -> Tensor:
        """What the head sees."""
        return self._outputs(self.model.features, rows)

    def source_features(self, role: Literal["train", "validation"]) -> RowFeatures:
        rows = {"train": self.spec.rows.train, "validation": self.spec.rows.validation}[role]
        domains = rows["domain"].rank("dense").to_numpy().astype(int) - 1
        return RowFeatures(self.features(rows).numpy(), class_indices(rows["label"], self.classes), domains)

    def measure(self, rows: pl.DataFrame, pooled: bool) -> dict[str, float]:
        """Loss, accuracy and the selection's metric, as means over domains unless `pooled`."""
        logits = self.logits(rows)
        labels = torch.tensor(class_indices(rows["label"], self.classes))
        guesses = logits.argmax(1)
        scores = rows.select("domain").with_columns(
            loss=pl.Series(cross_entropy(logits, labels, reduction="none").double().numpy()),
            accuracy=pl.Series((guesses == labels).double().numpy()),
        )
        if not pooled:
            scores = scores.group_by("domain").mean().sort("domain")
        measured = scores.drop("domain").mean().row(0, named=True)
        metric = self.spec.settings.selection_metric
        if metric not in measured:
            named = rows.select("label", "domain", prediction=pl.Series(self.classes).gather(guesses.numpy()))
            measured[metric] = _metric(named, metric, pooled)
        return measured

    def validation(self) -> dict[str, float]:
        rows = self.spec.rows.validation
        if rows.is_empty():
            return {}
        measured = self.measure(rows, pooled=self.spec.settings.protocol == "given")
        return {f"validation_{key}": value for key, value in measured.items()}

    def test(self, rows: pl.DataFrame) -> dict[str, float]:
        measured = self.measure(rows, pooled=self.spec.settings.protocol in ("cwdg", "given"))
        return {f"test_{key}": value for key, value in measured.items() if key != "loss"}

    @torch.no_grad()
    def _outputs(self, network: Callable[[Tensor], Tensor], rows: pl.DataFrame) -> Tensor:
        """On the CPU. Each process takes a stretch of the rows."""
        self.model.eval()
        share = math.ceil(len(rows) / processes.world_size())
        digests = rows["sha256"].slice(processes.rank() * share, share).to_list()
        batches = (batch.to(self.model.device, non_blocking=True) for batch in self.inputs.evaluation(digests))
        outputs = [network(self.inputs.finish(batch)) for batch in batches]
        own = [output.cpu() for output in outputs]  # only now, so that the device is never left idle
        return torch.cat([batch for gathered in processes.gather(own) for batch in gathered])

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
    """One result of a training run: its live weights or one average of them, under one selection rule."""

    def __init__(self, spec: RunSpec, averager: Averager | None) -> None:
        self.spec = spec
        self.averager = averager
        self.history: list[dict[str, Any]] = []
        self.best: dict[str, Any] = {}
        self.weights: Weights = {}
        self.caveats: list[Caveat] = []  # those that only training shows
        self.fitted: dict[str, Any] | None = None  # what a refit or a retraining did with the validation rows

    @property
    def picks_own_step(self) -> bool:
        return bool(self.averager and self.averager.picks_own_step)

    @property
    def needs_live_validation(self) -> bool:
        return self.averager is None or self.averager.reads_validation

    def consider(self, evaluator: Evaluator, step: int, validations: dict[Averager | None, dict[str, float]]) -> None:
        """`validations` holds this step's metrics so far, of the live weights and of each average."""
        averager = self.averager
        if averager is None:
            self.record(evaluator, step, validations[None])
        # Before its burn-in, an average is just the live weights under another name.
        elif not averager.picks_own_step and step > averager.starts_after(averager.options):
            with evaluator.using(averager.weights()):
                if averager not in validations:
                    validations[averager] = evaluator.validation()
                self.record(evaluator, step, validations[averager])

    def record(self, evaluator: Evaluator, step: int, validation: dict[str, float] | None = None) -> None:
        """Add the model as it stands to the history, and keep it if the rule prefers it."""
        settings = self.spec.settings
        entry = {"step": step, **(validation or evaluator.validation())}
        if settings.track_test or settings.selection == "test":
            entry |= evaluator.test(self.spec.rows.test)
        self.history.append(entry)
        if self.picks_own_step or self._prefers(entry):
            self.best = entry
            self.weights = copy_weights(evaluator.model)

    def selection_score(self, evaluator: Evaluator) -> float | None:
        """What a search ranks its draws by. The selected weights must be in use."""
        settings = self.spec.settings
        if settings.selection == "oracle":
            return evaluator.test(self.spec.rows.selection)[f"test_{settings.selection_metric}"]
        rows = "test" if settings.selection == "test" else "validation"
        return self.best.get(f"{rows}_{settings.selection_metric}")

    def _prefers(self, entry: dict[str, Any]) -> bool:
        settings = self.spec.settings
        if settings.selection in ("validation", "test"):
            key = f"{settings.selection}_{settings.selection_metric}"
            return entry[key] >= self.best.get(key, 0)  # the later step wins a tie
        return entry["step"] == (settings.select_step or settings.steps)

    def save(self, checkpoint: Path) -> None:
        save_state(self.path(checkpoint), {"best": self.weights}, {"history": self.history, "best": self.best})

    def load(self, checkpoint: Path) -> None:
        stored, notes = load_state(self.path(checkpoint))
        self.weights = stored.get("best", {})
        self.history = notes["history"]
        self.best = notes["best"]

    def path(self, checkpoint: Path) -> Path:
        return checkpoint / f"selected-{self.spec.file_stem()}.safetensors"


def _finite(logits: Tensor) -> Tensor:
    if not logits.isfinite().all():
        raise DgsplitsError("The model's outputs are not finite. Try a lower learning rate, with --set.")
    return logits


def _metric(rows: pl.DataFrame, metric: str, pooled: bool) -> float | None:
    """The worst group is the worst of all the domains' cells, under any protocol."""
    return answers_of(rows, "given" if pooled or metric == "worst_group_accuracy" else HELD_OUT).mean(metric).value
