"""The built-in results are what this code gives. `python -m benchmarks.builtin_results` records that."""

import pytest

import dgsplits
from benchmarks.builtin_results import COMMAND, PACK, RELEASE, files_behind, whole_run_fault
from dgsplits.analysis.ranking.entries import describe_sweep
from dgsplits.analysis.ranking.first_steps import agreeing_methods, first_steps
from dgsplits.analysis.ranking.reuse import builtin_rows, find_reuse
from dgsplits.baselines.sweeps.planning import plan_runs
from dgsplits.metrics.rows import HELD_OUT
from dgsplits.runs.folder import read_record
from dgsplits.runs.packs.builtin import describe_builtin_results
from dgsplits.runs.packs.reading import record_of
from dgsplits.runs.packs.receipts import changed_files, read_receipt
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


def test_their_receipt_is_for_this_code():
    receipt = read_receipt(PACK)
    shared, own = files_behind(receipt.methods)
    changed = changed_files(receipt.files) + [file for m in receipt.methods.values() for file in changed_files(m.files)]
    assert not changed, f"Run `{COMMAND}` and commit the receipt, since these changed: {sorted(set(changed))}"
    assert (shared, own) == (receipt.files, {name: m.files for name, m in receipt.methods.items()}), f"Run `{COMMAND}`."


def test_they_rest_on_the_trainer_and_each_on_its_own_method_but_not_on_what_shows_them():
    shared, own = files_behind(["sd", "coral"])
    names = {file.rpartition("/")[2] for file in shared}
    assert {"trainer.py", "defaults.py", "release.json", "ip-00000.parquet"} <= names
    assert not {"sd.py", "alignment.py", "tabulate.py"} & names
    assert not {"cli", "pages", "tables", "analysis"} & {file.partition("/")[0] for file in shared}
    assert [name for name, files in own.items() if any(file.endswith("/sd.py") for file in files)] == ["sd"]


def test_each_method_still_takes_the_same_first_steps(pacs):
    release, sweep, _ = pacs
    assert set(agreeing_methods(read_receipt(PACK), first_steps(release, sweep.methods))) == set(sweep.methods)


def test_a_whole_run_gives_the_stored_predictions_and_joins_them_unremarked(pacs, tmp_path):
    release, sweep, rows = pacs
    stored = {row.run: row for row in rows}
    run = next(run for run in plan_runs(sweep, release) if run.folder == "pacs/sketch/erm/seed-0")
    assert whole_run_fault(release, run, stored[run.folder], tmp_path) is None
    assert whole_run_fault(release, run, stored["pacs/sketch/erm/seed-1"], tmp_path)
    assert are_of_one_version([read_record(tmp_path), record_of(stored[run.folder])]), f"Run `{COMMAND}`."
