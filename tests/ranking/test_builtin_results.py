"""The built-in results are what this code gives. `python -m benchmarks.builtin_results` records that."""

import pytest

import dgsplits
from benchmarks.builtin_results import COMMAND, PACKS, files_behind, planned_sweeps, whole_run_fault
from dgsplits.analysis.ranking.entries import frozen_methods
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
def planned(tmp_path_factory):
    """By release and protocol: the sweep, its release and the stored rows."""
    found = {}
    for name, sweeps in planned_sweeps(tmp_path_factory.mktemp("splits")).items():
        rows = builtin_rows(dgsplits.Release(name))
        found |= {(name, protocol): (*sweep, rows[protocol]) for protocol, sweep in sweeps.items()}
    return found


def test_they_are_listed():
    assert [line.split(":")[0] for line in describe_builtin_results().splitlines()][:5] == [
        pack.stem for pack in PACKS.values()
    ]


def test_they_hold_every_frozen_method_at_its_present_defaults(planned, tmp_path):
    assert len(planned) == 10
    for sweep, release, rows in planned.values():
        assert set(find_reuse(tmp_path, rows, sweep, release).rows) == set(sweep.methods)


def test_their_receipt_is_for_this_code():
    receipt = read_receipt()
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


def test_each_method_still_takes_the_same_first_steps():
    methods = frozen_methods(3)
    assert set(agreeing_methods(read_receipt(), first_steps(methods))) == set(methods)


@pytest.mark.parametrize("name", PACKS)
def test_whole_runs_give_the_stored_predictions_and_join_them_unremarked(name, planned, tmp_path):
    for method, protocol in (("erm", HELD_OUT), ("coral", "cwdg"), ("vl2v-sd", "cwdg")):
        sweep, release, rows = planned[name, protocol]
        stored = {row.run: row for row in rows}
        run = [run for run in plan_runs(sweep, release) if run.method == method][-1]
        assert whole_run_fault(release, run, stored[run.folder], tmp_path / method) is None
        assert are_of_one_version([read_record(tmp_path / method), record_of(stored[run.folder])]), f"Run `{COMMAND}`."
    assert whole_run_fault(release, run, stored[run.folder.replace("/seed-2", "/seed-1")], tmp_path / method)
