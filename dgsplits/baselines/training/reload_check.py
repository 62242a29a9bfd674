"""Check, as a run finishes, that its saved form gives the outputs that were scored."""

from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from dgsplits.baselines.config.spec import RunSpec
from dgsplits.baselines.modeling.assembly import Assembly, task_of
from dgsplits.baselines.modeling.classifier import Classifier
from dgsplits.baselines.modeling.network import (
    UnfitWeightsError,
    apply_method,
    blank_classifier,
    load_backbone,
    load_weights,
    probe_outputs,
)
from dgsplits.errors import DgsplitsError
from dgsplits.runs.record import ModelRecord

_ROWS = 8
_ADVICE = (
    "A method that adds, wraps or replaces layers must do so in its `change_network`, "
    "and keep their parameters in the model."
)
_HOSTED_ADVICE = "All that `predict` reads must be a parameter or a buffer, made in `__init__`."


class ReloadCheck:
    def __init__(self, spec: RunSpec, built: Assembly) -> None:
        self.spec = spec
        self.built = built

    def checked_record(self, weights: Path) -> ModelRecord:
        """The model's record, with the outcome. The live network must hold the weights that were saved.

        A fault is recorded and not raised: the scores are true of the network that was trained, and cost its training.
        """
        record = self.built.record
        try:
            outcome = self._check(weights)
        except DgsplitsError as error:
            advice = _HOSTED_ADVICE if self.spec.method.hosted else _ADVICE
            outcome = {"reload_fault": f"{error} {advice}"}
        return record.model_copy(update=outcome)

    def _check(self, weights: Path) -> dict[str, Any]:
        record = self.built.record
        fresh = self._fresh
        try:
            load_weights(fresh, weights)
        except UnfitWeightsError as error:
            raise DgsplitsError(f"Its weights do not fit its network: {error.reason}") from error
        if difference := self._difference(fresh):
            raise DgsplitsError(f"Its saved form gives other outputs than were scored, by up to {difference:.2g}.")
        return {"probe_outputs": probe_outputs(fresh, record, self.spec.settings)} if record.changed_by else {}

    @cached_property
    def _fresh(self) -> Classifier:
        """The network as `load_run` builds it."""
        spec = self.spec
        record = self.built.record
        task = task_of(spec)
        model = None if spec.settings.frozen else load_backbone(record, spec.settings)
        classifier = blank_classifier(model, spec.settings, record, task)
        return apply_method(classifier, spec.method.parts, spec.options, spec.settings, record, task)

    @torch.no_grad()
    def _difference(self, fresh: Classifier) -> float:
        """The largest difference between the logits of a few test rows, or 0 where it is only rounding."""
        live = self.built.classifier.eval()
        inputs = self.built.inputs
        digests = self.spec.rows.test["sha256"].sort().head(_ROWS).to_list()
        batch = inputs.finish(torch.cat(list(inputs.evaluation(digests))).to(live.device))
        scored = live(batch)
        reloaded = fresh.to(live.device).eval()(batch)
        fresh.cpu()
        tolerance = 2e-2 if live.bf16 else 1e-4
        if torch.allclose(reloaded, scored, rtol=tolerance, atol=tolerance):
            return 0
        return (reloaded - scored).abs().max().item()
