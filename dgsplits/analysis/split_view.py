"""A release as an analysis sees it: under its own rule, or under other thresholds."""

from dataclasses import dataclass, field, replace

import polars as pl

from dgsplits.evaluation.predictions import own_columns
from dgsplits.release.other_rule import rule_under
from dgsplits.release.read import Release, ReleaseLike, as_release
from dgsplits.runs.predictions import Result
from dgsplits.splits.rule import Rule
from dgsplits.splits.thresholds import Thresholds


@dataclass(frozen=True)
class SplitView:
    release: Release
    other_rule: Rule | None = None
    _tables: dict[str | None, pl.DataFrame] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def of(cls, release: ReleaseLike, thresholds: Thresholds = None) -> "SplitView":
        opened = as_release(release)
        return cls(opened, None if thresholds is None else rule_under(opened, thresholds))

    @property
    def rule(self) -> Rule | None:
        """None for a release without scores."""
        return self.other_rule or self.release.manifest.thresholds

    def table(self, config: str | None) -> pl.DataFrame:
        if config not in self._tables:
            table = own_columns(self.release.table(config))
            self._tables[config] = self.other_rule.apply(table) if self.other_rule else table
        return self._tables[config]

    def on_this_split(self, result: Result) -> Result:
        """For a result that was joined to the release."""
        if self.other_rule is None:
            return result
        rows = result.read_rows().update(self.table(result.config).select("id", "subset"), on="id")
        return replace(result, read_rows=lambda: rows)
