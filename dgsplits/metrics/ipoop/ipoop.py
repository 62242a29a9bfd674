"""IP/OOP accuracy as an `evaluate` metric."""

import json
from typing import Any

import datasets
import evaluate

# `evaluate` brings along only the files that this one names, and reads a comment after an import as an address.
# ruff: noqa: F401
from .answers import Answers
from .columns import as_list, check_classes, check_lengths
from .confidence import Guesses
from .counts import Counts
from .estimates import Estimate
from .influence import Influence
from .means import Mean
from .scoring import accuracy
from .spread import Spread

_OPTIONAL = ("subsets", "groups")
_INPUTS = """
Args:
    predictions, references: all class names, or all class indices.
    domains: each row's domain.
    subsets (optional): each row's subset: ip, oop, mislabeled, ocr or dropped.
    groups (optional): each row's group, such as its patient. The intervals then treat the groups as independent.
    cwdg (optional): add `cwdg_accuracy`, pooled over the rows.
Returns:
    ip_accuracy, oop_accuracy, all_accuracy and gap, each a mean over domains, and their detail.
    matched_gap: IP minus OOP within each domain and class, which the mix of classes cannot cause.
    For each of ip, oop and all: PART_majority_accuracy, PART_macro_f1 and PART_worst_group_accuracy.
"""


class Ipoop(evaluate.Metric):
    """Values are stored as JSON text, because `evaluate` would silently truncate 2.7 to class 2."""

    def _info(self) -> evaluate.MetricInfo:
        columns = ("predictions", "references", "domains", *_OPTIONAL)
        return evaluate.MetricInfo(
            description="Accuracy on in-pretraining and out-of-pretraining images, averaged over domains.",
            citation='Teterwak et al., "Is Large-Scale Pretraining the Secret to Good Domain Generalization?"',
            inputs_description=_INPUTS,
            features=datasets.Features({name: datasets.Value("string") for name in columns}),
        )

    def compute(self, *, predictions: Any = None, references: Any = None, **kwargs: Any) -> Any:
        """Score the rows given here and those added before."""
        if predictions is not None:
            kwargs = dict.fromkeys(_OPTIONAL) | kwargs
        return super().compute(predictions=predictions, references=references, **kwargs)

    def add_batch(
        self, *, predictions: Any, references: Any, domains: Any, subsets: Any = None, groups: Any = None
    ) -> None:
        """Add rows."""
        columns = {"predictions": as_list(predictions), "references": as_list(references), "domains": as_list(domains)}
        for name, column in zip(_OPTIONAL, (subsets, groups), strict=True):
            columns[name] = [None] * len(columns["predictions"]) if column is None else as_list(column)
        check_classes(columns["predictions"], columns["references"])
        check_lengths(list(columns.values()))
        stored = {name: [json.dumps(value, default=_item) for value in column] for name, column in columns.items()}
        super().add_batch(**stored)

    def add(self, *, prediction: Any = None, reference: Any = None, **row: Any) -> None:
        """Add one row."""
        row = {"predictions": prediction, "references": reference} | row
        self.add_batch(**{name: [value.item() if hasattr(value, "item") else value] for name, value in row.items()})

    def _compute(self, cwdg: bool = False, **stored: Any) -> dict[str, Any]:
        columns = {name: json.loads(f"[{','.join(values[:])}]") for name, values in stored.items()}
        if all(subset is None for subset in columns["subsets"]):
            columns["subsets"] = None
        return accuracy(**columns, cwdg=cwdg)


def _item(value: Any) -> Any:
    return value.item()
