"""The result objects have the members that docs/api.md describes."""

from dataclasses import fields

import pytest

import dgsplits
from dgsplits.analysis import Finding
from dgsplits.runs.record import RunRecord
from dgsplits.tables.grids import Statistic
from dgsplits.tables.rendering import Tables
from tests.support.manual import described


@pytest.mark.parametrize(
    ("heading", "kind"),
    [("Member of `Tables`", Tables), ("Field of `Statistic`", Statistic), ("Member of `Finding`", Finding)],
)
def test_the_members_exist(heading, kind):
    assert described(heading) <= {*dir(kind), *(field.name for field in fields(kind))}


def test_the_keys_of_a_run_exist():
    assert described("Key from `train`") <= set(RunRecord.model_fields)


def test_the_keys_of_a_comparison_exist(release):
    right = release.table().select("id", prediction="label")
    zero_shot = release.table().select("id", prediction="zero_shot_label")
    compared = dgsplits.compare(release, right, zero_shot)
    assert described("Key from `compare`") <= set(compared)
    for comparison in (compared["ip"], compared["oop"], compared["all"], *compared["domains"].values()):
        assert {"a", "b", "difference", "interval", "rows"} <= set(comparison)
