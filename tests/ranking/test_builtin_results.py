"""The built-in results are what this code gives. If not, remake them with `python -m benchmarks.builtin_results`."""

import json

import polars as pl
import pytest

import dgsplits
from benchmarks.builtin_results import FIRST_STEPS, PACK, RELEASE, first_steps
from dgsplits._utils.files import file_digest
from dgsplits.metrics.rows import HELD_OUT
from dgsplits.ranking.entries import describe_sweep
from dgsplits.ranking.reuse import builtin_rows, find_reuse
from dgsplits.runs.folder import read_record
from dgsplits.runs.packs.builtin import describe_builtin_results
from dgsplits.runs.packs.reading import record_of
from dgsplits.runs.versions import are_of_one_version

pytestmark = pytest.mark.xdist_group("builtin results")


@pytest.fixture(scope="module")
def pacs():
    release = dgsplits.Release(RELEASE)
    return release, describe_sweep(release, "pacs", [], {}), builtin_rows(release)[HELD_OUT]


def test_they_are_small_and_listed():
    assert PACK.stat().st_size < 3_000_000
    assert describe_builtin_results().startswith("pacs-siglip-results: ")


def test_they_hold_every_frozen_method_at_its_present_defaults(pacs, tmp_path):
    release, sweep, rows = pacs
    assert set(find_reuse(tmp_path, rows, sweep, release).rows) == set(sweep.methods)


def test_each_method_still_takes_the_same_first_steps(tmp_path):
    stored = json.loads(FIRST_STEPS.read_text())
    assert stored["pack"] == file_digest(PACK)
    found = first_steps(tmp_path)
    assert found.keys() == stored["traces"].keys()
    assert [name for name, trace in found.items() if trace != pytest.approx(stored["traces"][name], rel=1e-4)] == []


def test_a_whole_run_gives_the_stored_predictions_and_joins_them_unremarked(pacs, tmp_path):
    release, sweep, rows = pacs
    run = "pacs/sketch/erm/seed-0"
    dgsplits.baselines.train(release, "erm", tmp_path, target="sketch", settings=sweep.settings)
    packed = pl.scan_parquet(PACK).filter(run=f"{HELD_OUT}/{run}").select("predictions").collect()
    stored = packed.item().struct.unnest()
    both = pl.read_parquet(tmp_path / "predictions.parquet").join(stored, on="id")
    assert len(both) == 3929
    assert (both["prediction"] != both["prediction_right"]).sum() <= 2  # another CPU rounds otherwise
    assert are_of_one_version([read_record(tmp_path), *(record_of(row) for row in rows if row.run == run)])
