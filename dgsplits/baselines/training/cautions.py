"""What a user should hear before a run that can go ahead, but whose number may mislead."""

from collections.abc import Iterator

import polars as pl

from dgsplits.baselines.config.spec import RunSpec
from dgsplits.baselines.methods.base import Need
from dgsplits.baselines.methods.objectives.cad import CondCad
from dgsplits.errors import examples

_LARGE_BATCH = 1024
_FEW_DOMAINS = 8


def cautions(spec: RunSpec) -> Iterator[str]:
    if not spec.method.trains:
        return
    rows = spec.rows
    settings = spec.settings
    domain_count = settings.domains_in_batch(len(rows.sources))
    if domain_count > _FEW_DOMAINS and domain_count * settings.batch_size > _LARGE_BATCH:
        yield (
            f"Each batch holds {domain_count * settings.batch_size:,} images, {settings.batch_size} from each of "
            f"{domain_count:,} domains, which is slow and may not fit in memory. "
            f"To draw a few domains at each step, add --set domains_per_step={_FEW_DOMAINS}."
        )
    if spec.method.objective is CondCad and rows.train.select("label", "domain").unique()["label"].is_unique().all():
        yield "No class has training rows in two domains, so condcad has nothing to match and trains just as erm does."
    objective = spec.method.objective
    learns_from_validation = objective.retrains(spec.options[objective.name]) or spec.method.needs(Need.VALIDATION)
    learnt = spec.on_all_source_rows(settings.steps).rows if learns_from_validation else rows
    if learnt.repeated_test_rows:
        yield f"{learnt.repeated_test_rows} test image(s) are byte-identical to a training image."
    if rows.untrained_classes:
        yield f"The test rows hold the class {examples(rows.untrained_classes)}, which no training row has."
    has_own_validation = settings.protocol == "given" and "validation" in rows.validation["source_split"]
    if has_own_validation and "validation_fraction" in spec.labels["requested"]:
        yield "The dataset has validation rows of its own, so validation_fraction has no effect."
    unvalidated = sorted(set(rows.sources) - set(rows.validation["domain"]))
    if unvalidated and not rows.validation.is_empty() and not has_own_validation:
        yield f"No validation row comes from {examples(unvalidated)}, which has too few rows or groups to spare one."
    seen = pl.concat([rows.train, rows.validation])
    if "source_split" in seen and (official := len(seen.filter(source_split="test"))):
        yield (
            f"{official:,} of the dataset's official test rows are used for training or validation. "
            "To keep the official splits, add --set protocol=given."
        )
    if "group" in seen and len(shared := rows.test.join(seen, on="group", how="semi")):
        groups = examples(shared["group"].unique().sort(), 3)
        yield f"{len(shared):,} test rows share a group with training or validation rows: {groups}."
    shapes_features = spec.method.needs(Need.FEATURES) or spec.method.needs(Need.BACKBONE)
    if shapes_features and settings.adapter and settings.optimizer == "sgd":
        yield (
            f"Under SGD the adapter hardly moves, so {shapes_features} may score just as erm does. "
            "Consider --set optimizer=adam."
        )
