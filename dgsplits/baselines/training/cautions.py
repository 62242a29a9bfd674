"""What a user should hear before a run that can go ahead, but whose number may mislead."""

from collections.abc import Iterator

import polars as pl

from dgsplits.baselines.config.spec import RunSpec
from dgsplits.baselines.methods.base import Need
from dgsplits.errors import examples


def cautions(spec: RunSpec) -> Iterator[str]:
    if not spec.method.trains:
        return
    rows = spec.rows
    settings = spec.settings
    if rows.repeated_test_rows:
        yield f"{rows.repeated_test_rows} test image(s) are byte-identical to a training image."
    if unseen := sorted(set(rows.test["label"]) - set(rows.train["label"])):
        yield f"The test rows hold the class {examples(unseen)}, which no training row has."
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
