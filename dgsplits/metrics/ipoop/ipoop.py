"""IP/OOP accuracy as an `evaluate` metric."""

import json
from typing import Any

import datasets
import evaluate

from .scoring import accuracy, as_list, check_classes, check_lengths

_INPUTS = """
Args:
    predictions, references: all class names, or all class indices.
    domains: each row's domain.
    subsets (optional): each row's subset: ip, oop, mislabeled, ocr or dropped.
    cwdg (optional): add `cwdg_accuracy`, pooled over the rows.
    seed (optional): of the bootstrap.
Returns:
    ip_accuracy, oop_accuracy, all_accuracy and gap, each a mean over domains, and their detail.
    matched_gap: IP minus OOP within each domain and class, which the mix of classes cannot cause.
    For each of ip, oop and all: PART_majority_accuracy, PART_macro_f1 and PART_worst_group_accuracy.
"""


class Ipoop(evaluate.Metric):
    """Values are stored as JSON text, because `evaluate` would silently truncate 2.7 to class 2."""

    def _info(self) -> evaluate.MetricInfo:
        columns = ("predictions", "references", "domains", "subsets")
        return evaluate.MetricInfo(
            description="Accuracy on in-pretraining and out-of-pretraining images, averaged over domains.",
            citation='Teterwak et al., "Is Large-Scale Pretraining the Secret to Good Domain Generalization?"',
            inputs_description=_INPUTS,
            features=datasets.Features({name: datasets.Value("string") for name in columns}),
        )

    def compute(self, *, predictions: Any = None, references: Any = None, **kwargs: Any) -> Any:
        """Score the rows given here and those added before."""
        if predictions is not None:
            kwargs.setdefault("subsets", None)
        return super().compute(predictions=predictions, references=references, **kwargs)

    def add_batch(self, *, predictions: Any, references: Any, domains: Any, subsets: Any = None) -> None:
        """Add rows."""
        columns = {"predictions": as_list(predictions), "references": as_list(references), "domains": as_list(domains)}
        columns["subsets"] = [None] * len(columns["predictions"]) if subsets is None else as_list(subsets)
        check_classes(columns["predictions"], columns["references"])
        check_lengths(list(columns.values()))
        stored = {name: [json.dumps(value, default=_item) for value in column] for name, column in columns.items()}
        super().add_batch(**stored)

    def add(self, *, prediction: Any = None, reference: Any = None, **row: Any) -> None:
        """Add one row."""
        row = {"predictions": prediction, "references": reference} | row
        self.add_batch(**{name: [value.item() if hasattr(value, "item") else value] for name, value in row.items()})

    def _compute(self, cwdg: bool = False, seed: int = 0, **stored: Any) -> dict[str, Any]:
        columns = {name: json.loads(f"[{','.join(values[:])}]") for name, values in stored.items()}
        if all(subset is None for subset in columns["subsets"]):
            columns["subsets"] = None
        return accuracy(**columns, cwdg=cwdg, seed=seed)


def _item(value: Any) -> Any:
    return value.item()
