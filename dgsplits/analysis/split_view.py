"""A release as an analysis sees it: under its own rule, or under other thresholds."""

from dataclasses import dataclass

import polars as pl

from dgsplits.evaluation.predictions import own_columns
from dgsplits.release.other_rule import rule_under
from dgsplits.release.read import Release, ReleaseLike, as_release
from dgsplits.splits.rule import Rule
from dgsplits.splits.thresholds import Thresholds


@dataclass(frozen=True)
class SplitView:
    release: Release
    other_rule: Rule | None = None

    @classmethod
    def of(cls, release: ReleaseLike, thresholds: Thresholds = None) -> "SplitView":
        opened = as_release(release)
        return cls(opened, None if thresholds is None else rule_under(opened, thresholds))

    @property
    def rule(self) -> Rule | None:
        """None for a release without scores."""
        return self.other_rule or self.release.manifest.thresholds

    def table(self, config: str | None) -> pl.DataFrame:
        table = own_columns(self.release.table(config))
        return self.other_rule.apply(table) if self.other_rule else table

    def as_release(self) -> Release:
        """For code that takes its subsets from a release's table."""
        return _ReleaseUnderRule(self.release, self.other_rule) if self.other_rule else self.release


class _ReleaseUnderRule(Release):
    def __init__(self, release: Release, rule: Rule) -> None:
        vars(self).update(vars(release))
        self.name = f"{release.name} under --thresholds"
        self._rule = rule
        self._resplit: dict[str, pl.DataFrame] = {}

    def table(self, config: str | None = None) -> pl.DataFrame:
        config = self.config_name(config)
        if config not in self._resplit:
            self._resplit[config] = self._rule.apply(super().table(config))
        return self._resplit[config].clone()
