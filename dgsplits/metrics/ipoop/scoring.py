"""All the numbers of one set of predictions: what the function, the command and the `evaluate` module give."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .answers import Answers, Images
from .columns import as_list, check_classes, check_lengths, check_spelling, places
from .confidence import COLUMN_OF, IF_CALIBRATED
from .counts import GAPS, LOSSES, PARTS, REWEIGHTED, Counts, matched_rows
from .estimates import estimate
from .means import SMALL_CELL

# The two gaps disagree if they differ by more than the matched gap's margin of error, held within these bounds.
_GAP_TOLERANCE = (0.02, 0.05)


def accuracy(
    predictions: Sequence[Any],
    references: Sequence[Any],
    domains: Sequence[Any],
    subsets: Sequence[str] | None = None,
    groups: Sequence[Any] | None = None,
    *,
    cwdg: bool = False,
) -> dict[str, Any]:
    """See `dgsplits.accuracy`."""
    predictions = as_list(predictions)
    references = as_list(references)
    domains = [str(domain) for domain in as_list(domains)]
    subsets = None if subsets is None else as_list(subsets)
    groups = None if groups is None else as_list(groups)
    check_lengths([column for column in (predictions, references, domains, subsets, groups) if column is not None])
    check_classes(predictions, references)
    check_spelling(set(predictions), set(references))
    images = Images.of(references, domains, subsets, groups)
    return describe(Answers(images, {0: places(predictions, images.classes)}, is_pooled=cwdg), cwdg)


def describe(answers: Answers, cwdg: bool) -> dict[str, Any]:
    """Of one seed. The top level holds means over domains, and `pooled` the same keys for pooled answers."""
    images = answers.images
    (counts,) = answers.counts.values()
    by_domain = replace(answers, is_pooled=False)
    result = _summary(by_domain)
    for part in PARTS:
        accuracies = counts[part].domain_accuracy[counts[part].domain_rows > 0]
        result[f"{part}_worst_domain_accuracy"] = float(accuracies.min()) if accuracies.size else None
        result[f"{part}_rows"] = int(counts[part].rows.sum())
    result["matched_oop_rows"] = int(matched_rows(counts["ip"], counts["oop"]).sum())
    if answers.is_pooled:
        result["pooled"] = _summary(answers)
    if cwdg:
        result |= _cwdg_keys(result["pooled"], counts["all"], images.classes)
        result["intervals"]["cwdg_accuracy"] = result["pooled"]["intervals"]["all_accuracy"]
    domains = _domains(by_domain)
    return result | {
        "resampled": images.resampled,
        "domains": domains,
        "worst_groups": {part: _worst_group(counts[part], images) for part in PARTS},
        "commonest_classes": {part: _commonest_class(answers, part) for part in PARTS},
        "small_cells": [[name, part] for name, own in domains.items() for part in PARTS if own[part]["small"]],
    }


def _summary(answers: Answers) -> dict[str, Any]:
    images = answers.images
    majority = int(np.bincount(images.label[images.parts["all"]]).argmax())
    constant = _always(answers, majority)  # as released: one answer for every part
    pooled = replace(answers, is_pooled=True)
    estimates = {f"{part}_accuracy": estimate(answers, "accuracy", part) for part in PARTS}
    estimates |= {gap: estimate(answers, gap) for gap in GAPS}
    if answers.is_pooled and images.cell_weights is not None:
        estimates |= {f"{part}_{REWEIGHTED}": estimate(answers, REWEIGHTED, part) for part in PARTS}
    losses = [metric for metric in LOSSES if COLUMN_OF[metric] in answers.probabilities]
    estimates |= {f"{part}_{metric}": estimate(answers, metric, part) for metric in losses for part in PARTS}
    summary: dict[str, Any] = {key: found.value if found else None for key, found in estimates.items()}
    if "ece" in losses:
        summary |= {f"{part}_{IF_CALIBRATED}": answers.mean(IF_CALIBRATED, part).value for part in PARTS}
    for part in PARTS:
        summary[f"{part}_worst_group_accuracy"] = pooled.mean("worst_group_accuracy", part).value
        summary[f"{part}_class_balanced_accuracy"] = answers.mean("class_balanced_accuracy", part).value
        summary[f"{part}_macro_f1"] = answers.mean("macro_f1", part).value
        summary[f"{part}_majority_accuracy"] = constant.mean("accuracy", part).value
    summary["intervals"] = {key: found.interval() if found else None for key, found in estimates.items()}
    summary["support"] = {key: found.support() for key, found in estimates.items() if found}
    for part in ("ip", "oop"):
        if classes := answers.classes_left_out("macro_f1", part):
            keys = (f"{part}_class_balanced_accuracy", f"{part}_macro_f1")
            summary["support"] |= {key: {"classes_left_out": classes} for key in keys}
    summary["gaps_disagree"] = _gaps_disagree(
        summary["gap"], summary["matched_gap"], summary["intervals"]["matched_gap"]
    )
    return summary


def _commonest_class(answers: Answers, part: str) -> dict[str, Any] | None:
    """The best constant answer on the part's own rows, which weigh what they do in the accuracy."""
    images = answers.images
    if not images.parts[part].any():
        return None
    rows = images.parts[part]
    domains = images.domain[rows]
    weights = None if answers.is_pooled else 1 / np.bincount(domains)[domains]
    label = int(np.bincount(images.label[rows], weights).argmax())
    return {"class": str(images.classes[label]), "accuracy": _always(answers, label).mean("accuracy", part).value}


def _always(answers: Answers, label: int) -> Answers:
    return replace(answers, by_seed={0: np.full(len(answers.images.label), label)})


def _gaps_disagree(gap: float | None, matched: float | None, bounds: list[float] | None) -> bool:
    if gap is None:
        return False
    if matched is None or bounds is None:
        return True
    tolerance = np.clip((bounds[1] - bounds[0]) / 2, *_GAP_TOLERANCE)
    return bool(abs(gap - matched) > tolerance)


def _domains(answers: Answers) -> dict[str, dict[str, Any]]:
    names = answers.images.domain_names
    detail: dict[str, dict[str, Any]] = {name: {} for name in names}
    for part in PARTS:
        (scores,) = answers.scores("accuracy", part).values()
        for place, (value, rows) in scores.items():
            detail[names[place]][part] = {"accuracy": value, "rows": rows, "small": 0 < rows < SMALL_CELL}
    return detail


def _worst_group(counts: Counts, images: Images) -> dict[str, Any] | None:
    if not counts.rows.any():
        return None
    domain, label = divmod(int(counts.side_by_side().worst_cells()[0]), len(images.classes))
    rows = int(counts.rows[domain, label])
    names = {"domain": images.domain_names[domain], "class": str(images.classes[label])}
    return names | {"rows": rows, "small": rows < SMALL_CELL}


def _cwdg_keys(pooled: dict[str, Any], counts: Counts, classes: list[Any]) -> dict[str, Any]:
    by_class = zip(classes, counts.hits.sum(0).tolist(), counts.rows.sum(0).tolist(), strict=True)
    return {
        "cwdg_accuracy": pooled["all_accuracy"],
        "cwdg_ip_accuracy": pooled["ip_accuracy"],
        "cwdg_oop_accuracy": pooled["oop_accuracy"],
        "classes": {str(name): {"accuracy": hits / rows, "rows": rows} for name, hits, rows in by_class},
    }
