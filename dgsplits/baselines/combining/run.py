"""Combine finished runs into one, which is scored, saved and loaded as any other."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike as OsPathLike
from pathlib import Path
from typing import Any, cast, get_args

import polars as pl
import torch

from dgsplits._utils.files import PathLike
from dgsplits.baselines import processes
from dgsplits.baselines.combining.description import describe_combination, joint_model, joint_spec
from dgsplits.baselines.combining.members import MemberRun, open_members
from dgsplits.baselines.combining.soups import greedy_soup, uniform_soup
from dgsplits.baselines.methods.registry import load_plugins
from dgsplits.baselines.modeling.assembly import Memo, assemble
from dgsplits.baselines.modeling.classifier import Weights, save_weights
from dgsplits.baselines.modeling.network import check_probe, load_weights, member_prefix, probe_outputs
from dgsplits.baselines.training.claims import check_folder, claim_folder, locked, needs_training
from dgsplits.baselines.training.saving import describe_code, predict, with_predictions, write_run
from dgsplits.baselines.training.selection import Evaluator
from dgsplits.encoders.model import default_device
from dgsplits.encoders.precision import full_fp32
from dgsplits.errors import DgsplitsError, check_choice
from dgsplits.metrics.caveats import merged, warn
from dgsplits.release.read import ReleaseLike
from dgsplits.runs.folder import WEIGHTS_FILE, read_record
from dgsplits.runs.record import Combining, Member, ModelRecord

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Combined:
    weights: Weights
    rows: pl.DataFrame  # the test rows, with their predictions
    kept: Sequence[int]
    model: ModelRecord
    validation: dict[str, float]


def combine(
    runs: Sequence[PathLike] | PathLike,
    how: str,
    out: PathLike,
    *,
    release: ReleaseLike | None = None,
    images: PathLike | None = None,
    plugins: Sequence[PathLike] = (),
    domainbed: PathLike | None = None,
) -> dict[str, Any]:
    """Make one run out of several that have the same test rows. The same call only reads a finished result.

    Args:
        runs: The runs' folders, or folders that hold them.
        how: `soup` averages their weights, and `greedy-soup` those that validation accepts; both need runs of one
            seed and network. `ensemble` averages their logits.
        out: The new run's folder.
        release: The release to score on. It is needed if theirs has moved or been split again, or if they ran on
            different splits of the same images.
        images: Your copy of the images, for fine-tuned runs on a release without pixels.
        plugins: Python files that register your own methods among them.
        domainbed: Your DomainBed checkout, for runs of `domainbed:NAME`.

    Returns:
        The content of the new result.json, whose `combination` lists the members.

    Example:
        >>> result = dgsplits.baselines.combine(["runs/a", "runs/b", "runs/c"], "greedy-soup", "runs/soup")
        >>> [member["is_kept"] for member in result["combination"]["members"]]
        [True, False, True]
    """
    check_choice("--how", how, get_args(Combining))
    how = cast(Combining, how)
    if processes.world_size() > 1:
        raise DgsplitsError("Combining trains nothing. Start it without torchrun, or unset WORLD_SIZE.")
    load_plugins(plugins, domainbed)
    folder = Path(out).expanduser()
    members = open_members([runs] if isinstance(runs, str | OsPathLike) else runs, how, folder, release)
    described = describe_combination(members, how)
    identity = {
        "method": described["method"],
        "members": [member.digest[:12] for member in members],
        "data.split_digest": members[0].spec.data()["split_digest"],
    }
    check_folder(folder, identity)
    if not needs_training(folder):
        logger.info("%s is already finished.", folder)
        return read_record(folder).as_dict()
    with full_fp32():
        combined = _ensemble(members, images) if how == "ensemble" else _soup(members, how, images)
    kept = [members[place] for place in combined.kept]
    inherited = merged(caveat for member in kept for caveat in member.record.own_caveats())
    warn(inherited)
    outcome = described | _outcome(members, how, combined, described)
    with locked([folder]):
        claim_folder(folder, identity)
        save_weights(combined.weights, folder / WEIGHTS_FILE)
        write_run(folder, joint_spec(kept), combined.rows, outcome, inherited)
    return read_record(folder).as_dict()


def _soup(members: Sequence[MemberRun], how: Combining, images: PathLike | None) -> _Combined:
    first = members[0]
    evaluator = _evaluator(first, images, Memo())

    def score(weights: Weights) -> float:
        evaluator.model.load_state_dict(weights)
        return evaluator.validation()[f"validation_{first.spec.settings.selection_metric}"]

    loads = [member.weights for member in members]
    weights, kept = greedy_soup(loads, score) if how == "greedy-soup" else (uniform_soup(loads), range(len(members)))
    evaluator.model.load_state_dict(weights)
    rows = predict(evaluator, first.spec)
    are_held_out = all(member.record.fitted is None for member in members)
    validation = evaluator.validation() if are_held_out else {}
    model = first.record.model
    if model.changed_by:
        outputs = probe_outputs(evaluator.model.cpu(), model, first.spec.settings)
        model = model.model_copy(update={"probe_outputs": outputs})
    return _Combined(weights, rows, kept, model, validation)


def _ensemble(members: Sequence[MemberRun], images: PathLike | None) -> _Combined:
    """It has no validation score, since one member may have trained on another's validation rows."""
    spec = members[0].spec
    memo = Memo()
    logits = torch.stack([_evaluator(member, images, memo).logits(spec.rows.test) for member in members]).mean(0)
    rows = with_predictions(spec.rows.test, logits, spec.release.classes(spec.config))
    weights: Weights = {}
    for place, member in enumerate(members):
        weights |= {member_prefix(place) + name: tensor for name, tensor in member.weights().items()}
    return _Combined(weights, rows, range(len(members)), joint_model(members), {})


def _evaluator(member: MemberRun, images: PathLike | None, memo: Memo) -> Evaluator:
    """Of the member's own network, with its weights."""
    recorded = member.record.model
    built = assemble(member.spec, images, torch.device("cpu"), memo)
    if built.record.weights_digest != recorded.weights_digest:
        raise DgsplitsError(f"{recorded.name} does not have the weights that {member.folder} was trained on.")
    load_weights(built.classifier, member.folder / WEIGHTS_FILE)
    check_probe(built.classifier, recorded, member.spec.settings, member.folder)
    return Evaluator(built.classifier.to(default_device()), built.inputs, member.spec)


def _outcome(
    members: Sequence[MemberRun], how: Combining, combined: _Combined, described: dict[str, Any]
) -> dict[str, Any]:
    listed = [
        Member(
            folder=str(member.folder),
            method=member.record.method,
            weights_digest=member.digest,
            is_kept=place in combined.kept,
            settings=member.record.settings,
            model=member.record.model,
        )
        for place, member in enumerate(members)
    ]
    plugins = {name: digest for member in members for name, digest in member.record.code.plugins.items()}
    metric, *other_metrics = {member.spec.settings.selection_metric for member in members}
    return {
        "selection_score": None if other_metrics else combined.validation.get(f"validation_{metric}"),
        "history": [{"step": described["selected_step"], **combined.validation}],
        "averaging": None,
        "combination": {"how": how, "members": [member.model_dump(exclude_unset=True) for member in listed]},
        "model": combined.model.model_dump(exclude_unset=True),
        "code": describe_code(plugins, default_device()),
    }
