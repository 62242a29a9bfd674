"""Everything that is settled about a run before it starts."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from dgsplits.baselines import processes
from dgsplits.baselines.config.settings import Settings
from dgsplits.baselines.hosting.names import file_name, settings_prefix
from dgsplits.baselines.methods.base import Options
from dgsplits.baselines.methods.registry import Method
from dgsplits.release.read import Release
from dgsplits.runs.migrate import without_implied
from dgsplits.runs.record import EXECUTION_KEYS
from dgsplits.splits.roles import Partition

CODE_KEY = "its code"  # no option can have this name, so it can stand beside a part's options


@dataclass(frozen=True)
class RunSpec:
    release: Release
    config: str
    method: Method
    settings: Settings
    options: dict[str, Any]  # by part name
    rows: Partition
    labels: dict[str, Any] = field(default_factory=dict)  # how a table names this run

    def flat_settings(self) -> dict[str, Any]:
        return flatten(self.settings, self.options)

    def settings_in_effect(self) -> dict[str, Any]:
        """A run that has no overlap to drop is the run that keeps it."""
        settings = self.flat_settings()
        del settings["outer_target"]  # it acts only through the rows that are dropped
        return settings | {"overlap": "drop" if self.rows.dropped else "keep"}

    def file_stem(self) -> str:
        """What tells it apart from the runs that share its training."""
        rule = self.settings.selection
        return file_name(self.method.name) + ("" if rule == "validation" else f"-by-{rule}")

    def on_all_source_rows(self, steps: int) -> "RunSpec":
        """The run that trains on the validation rows too, for a length that they have already chosen."""
        every_row = pl.concat([self.rows.train, self.rows.validation]).sort("id")
        rows = replace(self.rows, train=every_row, validation=every_row.clear())
        changes = {"steps": steps, "selection": "last", "select_step": None, "track_test": False}
        return replace(self, settings=self.settings.model_copy(update=changes), rows=rows)

    def data(self) -> dict[str, Any]:
        config = self.release.manifest.configs[self.config]
        dataset = self.release.dataset(self.config)
        return {
            "kind": self.release.kind,
            "dataset": config.dataset,
            "config": self.config,
            "assignment": config.assignment_name,
            "rows_digest": dataset.rows_digest,
            "split_digest": config.digest,
            "wording": dataset.wording if self.settings.head == "text" else {},
        }

    def stored_embeddings(self) -> str | None:
        """The precision of the release's own embeddings, if they are what this run trains on."""
        manifest = self.release.manifest
        is_scorer = manifest.model is not None and self.settings.backbone == manifest.model.name
        if self.settings.frozen and is_scorer and self.release.has_embeddings:
            return manifest.precision
        return None

    def identity(self) -> dict[str, Any]:
        """All that must stay the same for a folder to be resumed or skipped."""
        settings = without_implied(self.settings_in_effect())
        return {
            "method": self.method.name,
            "processes": processes.world_size(),
            **{key: value for key, value in settings.items() if key not in EXECUTION_KEYS},
            **{f"{name}.{CODE_KEY}": digest for name, digest in self.method.plugins.items()},
            **{f"data.{key}": value for key, value in self.data().items()},
            "data.roles_digest": self.rows.digest,
            "data.stored_embeddings": self.stored_embeddings(),
        }

    def identity_under_any_rule(self) -> dict[str, Any]:
        """The same for runs that differ only in their selection rule."""
        rows = self.rows.with_whole_target()
        return self.identity() | {"selection": "validation", "select_step": None, "data.roles_digest": rows.digest}

    def plain(self) -> "RunSpec":
        """Without its test-time adaptation, which has no say in training."""
        method = self.method.plain
        return replace(self, method=method, options={part.name: self.options[part.name] for part in method.parts})

    def path_identity(self) -> dict[str, Any]:
        """The same for runs that differ only in averaging, selection and adaptation, which can share their training."""
        if self.method.adaptation:
            return self.plain().path_identity()
        identity = self.identity_under_any_rule()
        averager = self.method.averager
        if averager is None or not averager.changes_network():
            identity["method"] = [part.name for part in self.method.parts if part is not averager]
            if averager:
                for key in (*averager.options_type.model_fields, CODE_KEY):
                    identity.pop(f"{averager.name}.{key}", None)
        return identity


def flatten(settings: Settings, options: Mapping[str, Options]) -> dict[str, Any]:
    """As JSON holds them, so that a tuple equals the list that a run's folder gives back."""
    flat = settings.model_dump(mode="json")
    for name, own in options.items():
        flat |= {f"{settings_prefix(name)}.{key}": value for key, value in own.model_dump(mode="json").items()}
    return flat
