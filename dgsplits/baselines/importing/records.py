"""An imported run, before it is written."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from dgsplits import __version__
from dgsplits._utils.files import json_digest
from dgsplits._utils.names import slug
from dgsplits.metrics.caveats import Caveat, merged
from dgsplits.metrics.rows import SINGLE_SOURCE, score_rows
from dgsplits.metrics.score_caveats import with_caveats
from dgsplits.release.read import Release
from dgsplits.runs.own_caveats import recorded_caveats
from dgsplits.runs.record import FORMAT_VERSION, TEST_SELECTIONS, Origin, Protocol, RunRecord

_UNKNOWN = "unknown"
_UNSEEN_MODEL: dict[str, Any] = {
    "name": _UNKNOWN,
    "revision": None,
    "weights_digest": None,
    "feature_width": 0,
    "image_size": 0,
    "mean": [],
    "std": [],
    "reload_fault": "It was imported from another code base, and has no weights here.",
}
_UNSEEN_SETTINGS = {
    "recipe": _UNKNOWN,
    "backbone": _UNKNOWN,
    "draw": 0,
    "cells": None,
    "frozen": False,
    "prompt": None,
    "bottleneck": None,
    "track_test": False,
}
_UNSEEN_TRAINING = {"sources": [], "train_rows": 0, "validation_rows": 0, "test_rows_also_in_training": 0}
_CODE = {"dgsplits": __version__, "source_digest": "", "device": _UNKNOWN, "processes": 1}


@dataclass(frozen=True)
class ImportedRun:
    """It has either `rows`, with their predictions, or `totals`."""

    method: str
    seed: int
    protocol: Protocol
    targets: Sequence[str]  # none on CWDG's test rows, or on all the official ones
    data: Mapping[str, Any]
    origin: Origin
    rows: pl.DataFrame | None = None
    totals: Mapping[str, Any] | None = None
    selection: str = _UNKNOWN
    step: int = 0
    selection_score: float | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    labels: Mapping[str, Any] = field(default_factory=dict)
    likeness: Any = None  # whatever, besides its method, sets its row apart
    caveats: Sequence[Caveat] = ()
    logged_as: tuple[str, str] | None = None  # a log's names for its dataset and target, which no release changes

    @property
    def place(self) -> Path:
        """Its folder. A digest keeps apart the names that are alike as file names."""
        row = f"{slug(self.method, 'method')}-{json_digest([self.method, self.likeness])[:8]}"
        rule = [] if self.selection == _UNKNOWN else [f"{self.selection}{'-totals' if self.rows is None else ''}"]
        target = f"{slug('_'.join(self.targets), 'target')}-{json_digest(self.targets)[:4]}"
        dataset, tested = self.logged_as or (self.data["config"], target if self.targets else self.protocol)
        return Path("imported", dataset, row, *rule, tested, f"seed-{self.seed}")

    def result(self) -> dict[str, Any]:
        """The content of result.json, but for its digests."""
        scores = dict(self.totals or {}) if self.rows is None else score_rows(self.rows, self.protocol)
        target = self.targets[0] if len(self.targets) == 1 else list(self.targets) or None
        own_settings: dict[str, Any] = {
            "protocol": self.protocol,
            "seed": self.seed,
            "target": target,
            "selection": self.selection,
        }
        if self.protocol == SINGLE_SOURCE:
            own_settings |= {"target": None, "sources": sorted(set(self.data["domains"]) - set(self.targets))}
        result = {
            "format_version": FORMAT_VERSION,
            "method": self.method,
            **scores,
            "selection": self.selection,
            "selected_on_test": self.selection in TEST_SELECTIONS,
            "frozen": False,
            "selected_step": self.step,
            "selection_score": self.selection_score,
            "history": [],
            "averaging": None,
            "imported": self.origin.model_dump(),
            "settings": {**_UNSEEN_SETTINGS, **self.settings, **own_settings},
            "labels": {"nominal": {}, **self.labels},
            "data": {**self.data, **_UNSEEN_TRAINING, "test_rows": scores["all_rows"]},
            "model": _UNSEEN_MODEL,
            "code": _CODE,
        }
        caveats = merged([*self.caveats, *recorded_caveats(RunRecord.model_validate(result))])
        if self.rows is None:
            return result | {"caveats": [caveat.as_dict() for caveat in caveats]}
        return with_caveats(result, caveats)


def describe_data(release: Release, config: str, protocol: Protocol) -> dict[str, Any]:
    """As a run of ours on that release describes it, so that the two can share a table."""
    info = release.manifest.configs[config]
    dataset = release.dataset(config)
    table = release.table(config)
    scorer = release.manifest.model
    return {
        "kind": release.kind,
        "dataset": info.dataset,
        "config": config,
        "assignment": info.assignment_name,
        "rows_digest": dataset.rows_digest,
        "split_digest": info.digest,
        "official_digest": json_digest(table["source_split"].to_list()) if protocol == "given" else None,
        "groups_digest": json_digest(table["group"].to_list()) if "group" in dataset.columns else None,
        "release": release.name,
        "version": release.version,
        "scored_by": scorer.name if scorer else None,
        "known": dataset.known,
        "classes": dataset.classes,
        "domains": dataset.domains,
    }


def describe_unseen_data(name: str, known: str | None, domains: Sequence[str]) -> dict[str, Any]:
    """A dataset of which we have only the names."""
    unknown = dict.fromkeys(("rows_digest", "split_digest", "release", "version"), "")
    names = {"dataset": name, "config": name, "known": known, "domains": sorted(domains)}
    return unknown | names | {"kind": "ipoop", "assignment": None, "scored_by": None, "classes": []}
