"""Several people's packs in one table."""

import polars as pl
import pytest

import dgsplits
from dgsplits import DgsplitsError
from dgsplits.baselines import import_runs, table
from dgsplits.runs.gather import gather_runs
from tests.results.conftest import BRIEF, RUN, swept
from tests.support.packs import another_class, first_row, forged


def seeds_by_row(*places):
    return {cell.method: cell.seeds for cell in table(places).cells if (cell.table, cell.column) == ("all", "mean")}


def test_a_run_that_several_hold_counts_once(pack, pack_of, runs, cli):
    ann = pack_of("ann", "*/*/erm")
    bo = pack_of("bo", "*/*/erm/seed-0", "*/*/coral")
    for places in ([ann, bo], [ann, runs, bo], [pack, pack]):
        assert set(table(places).cells) == set(table(runs).cells)
    assert cli("baselines", "table", ann, bo).out == cli("baselines", "table", runs).out


def test_seeds_join_across_packs_whatever_the_paths_of_the_release_and_the_backbone(
    pack_of, release_copy, tiny_siglip, tmp_path
):
    (tmp_path / "linked").symlink_to(tiny_siglip)
    dgsplits.baselines.train(release_copy, "erm", tmp_path / "own", target="art", seed=2, settings=BRIEF)
    theirs = dgsplits.results.pack(tmp_path / "own", tmp_path / "bo.parquet")
    for other in (theirs, tmp_path / "own"):
        assert {(cell.method, cell.seeds) for cell in table([pack_of("ann", "*/art/erm"), other]).cells} == {
            ("erm (frozen)", 3)
        }


@pytest.mark.parametrize(
    "change",
    [
        {"rows": lambda rows: first_row(prediction=another_class("prediction"))(rows.drop("label_probability"))},
        {"record": lambda record: record["code"].update(processes=2)},
    ],
)
def test_packs_that_differ_on_a_method_each_keep_a_whole_row(change, pack, pack_of, tmp_path):
    bo = forged(pack, tmp_path / "bo.parquet", **change)
    ann = pack_of("ann", "*/*/erm")
    assert seeds_by_row(ann, bo) == {"erm (from ann, frozen)": 2, "erm (from bo, frozen)": 2, "coral (frozen)": 2}
    both = dgsplits.results.pack([ann, bo], tmp_path / "both.parquet")
    assert table(both).cells == table([ann, bo]).cells


def test_one_name_with_other_code_is_two_methods(pack_of, tmp_path):
    packs = []
    for seed, code in enumerate(("a" * 64, "b" * 64)):
        own = pack_of(f"own-{seed}", f"*/*/erm/seed-{seed}")
        mine = lambda record, code=code: record["code"].update(plugins={"erm": code})  # noqa: E731
        packs.append(forged(own, tmp_path / f"{seed}.parquet", record=mine))
    assert seeds_by_row(*packs) == {"erm (code=aaaaaaaa, frozen)": 1, "erm (code=bbbbbbbb, frozen)": 1}


def test_packs_of_other_splits_share_a_table_only_on_one_release(pack_of, release, tmp_path):
    other = dgsplits.resplit(release, tmp_path / "other", thresholds="quantile")
    dgsplits.baselines.train(other, "irm", tmp_path / "run", target="art", settings=BRIEF)
    packs = [pack_of("ann", RUN), dgsplits.results.pack(tmp_path / "run", tmp_path / "bo.parquet")]
    with pytest.raises(DgsplitsError, match=r"ann\.parquet.*bo\.parquet.*--release"):
        table(packs)
    assert len({cell.method for cell in table(packs, release=other).cells}) == 2


@pytest.mark.parametrize("selection", ["validation", "leave-one-domain-out"])
def test_each_pack_keeps_its_own_search_budget(selection, release, tmp_path):
    packs = []
    for name, draws in {"ann": 2, "bo": 1}.items():
        runs = swept(tmp_path / name, release, targets=["art"], draws=draws, selection=selection, seeds=[draws])
        packs.append(dgsplits.results.pack(runs, tmp_path / f"{name}.parquet"))
    found = {run.record.labels.variant: run.search for run in gather_runs(packs).runs}
    assert found == {"from ann": "2 draws", "from bo": None}


def test_imported_runs_of_one_name_are_never_taken_for_seeds_of_each_other(release, tmp_path):
    rows = release.table().select("id", prediction="zero_shot_label", method=pl.lit("ours"))
    packs = []
    for seed, name in enumerate(("ann", "bo")):
        rows.with_columns(seed=seed).write_csv(tmp_path / f"{name}.csv")
        import_runs(tmp_path / f"{name}.csv", tmp_path / name, release=release)
        packs.append(dgsplits.results.pack(tmp_path / name, tmp_path / f"{name}.parquet"))
    assert seeds_by_row(*packs) == {"ours (from ann, imported)": 1, "ours (from bo, imported)": 1}
    assert seeds_by_row(packs[0], tmp_path / "ann") == {"ours (imported)": 1}
    assert not dgsplits.results.check(packs, release=release).uncompared
