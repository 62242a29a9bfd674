"""What a check catches, and what it reports."""

import html
import random
import re
import shutil

import polars as pl
import pyarrow.parquet as pq
import pytest

import dgsplits
from dgsplits import DgsplitsError
from dgsplits.baselines import table
from dgsplits.results import check
from dgsplits.runs.packs import file
from tests.results.conftest import BRIEF, RUN
from tests.support.packs import another_class, edited, first_row, forged

OTHER_SUBSET = pl.when(pl.col("subset") == "ip").then(pl.lit("oop")).otherwise(pl.lit("ip"))
EDITS = {
    "states an accuracy of 0.99 on the oop": {"record": lambda r: r["domains"]["art"]["oop"].update(accuracy=0.99)},
    "states an accuracy of 0.99 on all": {"record": lambda r: r.update(all_accuracy=0.99)},
    "but its predictions give": {"rows": lambda rows: rows.with_columns(prediction="label")},
    "has 29 predictions": {"rows": lambda rows: rows.slice(1)},
    "has 0 predictions": {"rows": lambda rows: rows.clear()},
    "has an image twice": {"rows": first_row(id=pl.col("id").last())},
    "has a row with no prediction": {"rows": first_row(prediction=None)},
    "has rows of another release": {"rows": first_row(label=pl.lit("dog"))},
    "rows of 'art', where its record says": {"rows": first_row(subset=OTHER_SUBSET)},
    "do not match their digest": {"rows": first_row(id=pl.lit("art/other.png"))},
    "changed after it was packed": {"record": lambda r: r["settings"].update(steps=1)},
    "damaged at 'selection'": {"record": lambda r: r.pop("selection")},
}
FORGERIES = {
    "lacks 1 of the test rows": lambda rows: rows.slice(1),
    "1 row(s) another label": first_row(label=another_class("label")),
    "1 row(s) another subset": first_row(subset=OTHER_SUBSET),
    "1 row(s) that are not test rows": first_row(id=pl.lit("art/other.png")),
}


def faults(*places, **options):
    with pytest.raises(DgsplitsError) as failed:
        check(places, **options)
    return failed.value.faults


@pytest.mark.parametrize("cause", EDITS)
def test_an_edit_fails_the_check_and_every_table_by_the_runs_name(cause, pack, tmp_path, cli):
    changed = edited(pack, tmp_path / "p.parquet", RUN, **EDITS[cause])
    for command in (["results", "check"], ["baselines", "table"]):
        _, line = cli(*command, changed, fails=True).err.splitlines()
        assert repr(RUN) in line and cause in line


def test_a_run_that_is_taken_out_or_repeated_is_named(pack, tmp_path):
    rows = pl.read_parquet(pack)
    for run in rows["run"].gather([0, 5, -1]):
        rows.filter(pl.col("run") != run).write_parquet(tmp_path / "p.parquet")
        assert faults(tmp_path / "p.parquet") == {run: "was taken out of the pack"}
    pl.concat([rows, rows.filter(run=RUN)]).write_parquet(tmp_path / "p.parquet")
    assert faults(tmp_path / "p.parquet") == {RUN: "is in the pack twice"}


@pytest.mark.parametrize("cause", FORGERIES)
def test_the_release_shows_rows_that_were_changed_along_with_their_numbers(cause, pack, release, tmp_path):
    changed = forged(
        pack, tmp_path / "p.parquet", RUN, rows=lambda rows: FORGERIES[cause](rows.drop("label_probability"))
    )
    assert "12 run(s) are unchecked. Add --release" in str(check(changed))
    ((run, fault),) = faults(changed, release=release).items()
    assert run == RUN and cause in fault


def test_another_release_fails_and_a_copy_elsewhere_does_not(pack, release, release_copy, tmp_path):
    other = dgsplits.resplit(release, tmp_path / "other", thresholds="quantile")
    assert "was made on other subsets" in faults(pack, release=other)[RUN]
    assert "was made on other images or labels" in faults(pack, release="pacs-siglip")[RUN]
    found = check(pack, release=release_copy)
    assert (found.scored, found.predictions, found.uncompared, found.missing, found.saw_target) == (12, 360, 0, [], [])
    assert "cannot show how the predictions were made" in str(found)


def test_a_built_in_release_is_compared_unasked(pack, tmp_path):
    digest = dgsplits.Release("pacs-siglip").manifest.configs["pacs"].digest
    claimed = forged(pack, tmp_path / "p.parquet", RUN, record=lambda r: r["data"].update(split_digest=digest))
    assert "30 row(s) that are not test rows of pacs-siglip" in faults(claimed)[RUN]


def test_it_reports_what_is_missing_and_what_saw_the_target(runs, release, tmp_path):
    copy = shutil.copytree(runs, tmp_path / "runs")
    shutil.rmtree(copy / RUN)
    dgsplits.baselines.train(release, "irm", copy / "peek", target="art", settings=BRIEF | {"selection": "oracle"})
    found = check(dgsplits.results.pack(copy, tmp_path / "p.parquet"), release=release)
    assert [re.sub(r" \(.*\)", "", line) for line in found.missing] == [
        "erm lacks the seed 1 on toys with the target 'art'.",
        "irm has no run on toys with the target 'photo', 'toon'.",
        "irm lacks the seed 1 on toys with the target 'art'.",
    ]
    assert [re.sub(r" \(.*\)", "", line) for line in found.saw_target] == ["irm was selected on it."]
    assert {"missing_runs", "selected_on_test"} <= {caveat.code for caveat in found.caveats}


def test_a_pack_that_another_library_saved_is_still_sound(pack, tmp_path):
    pl.read_parquet(pack).write_parquet(tmp_path / "polars.parquet", row_group_size=5)
    pq.read_table(pack).to_pandas().to_parquet(tmp_path / "pandas.parquet")
    assert check(tmp_path / "polars.parquet") == check(tmp_path / "pandas.parquet") == check(pack)


def test_a_cut_foreign_or_newer_file_gets_a_clear_error(pack, release, tmp_path, cli):
    rows = pl.read_parquet(pack)
    path = tmp_path / "p.parquet"
    for write, cause in [
        (lambda: path.write_bytes(pack.read_bytes()[:-100]), "cut short"),
        (lambda: path.write_bytes(b""), "cut short"),
        (lambda: path.write_text("id,prediction\n"), "not a Parquet file"),
        (lambda: rows.select("run").write_parquet(path), "is not a pack"),
        (lambda: rows.clear().write_parquet(path), "is not a pack"),
        (lambda: rows.drop("record").write_parquet(path), "'record' is missing"),
        (lambda: rows.with_columns(predictions=1).write_parquet(path), "'predictions' is missing or of another type"),
        (lambda: rows.select(format_version=99).write_parquet(path), "Upgrade dgsplits"),
        (lambda: edited(pack, path, RUN, record=lambda r: r.update(format_version=99)), "Upgrade dgsplits"),
    ]:
        write()
        assert cause in cli("results", "check", path, fails=True).err


def test_a_damaged_byte_never_changes_a_number_or_crashes(pack_of, tmp_path):
    pack = pack_of("one", RUN)
    expected = table(pack).cells
    chance = random.Random(0)
    refused = 0
    for _ in range(60):
        content = bytearray(pack.read_bytes())
        content[chance.randrange(len(content))] ^= 1 << chance.randrange(8)
        (tmp_path / "p.parquet").write_bytes(content)
        try:
            assert table(tmp_path / "p.parquet").cells == expected
        except DgsplitsError:
            refused += 1
    assert refused > 10


def test_a_footer_at_odds_with_its_columns_is_refused(pack, tmp_path):
    optional, required = b"\x25\x02\x18\x03run", b"\x25\x00\x18\x03run"  # a column in the footer's Thrift
    assert pack.read_bytes().count(optional) == 1
    (tmp_path / "p.parquet").write_bytes(pack.read_bytes().replace(optional, required))
    with pytest.raises(DgsplitsError, match="damaged"):
        table(tmp_path / "p.parquet")


def test_a_footer_whose_rows_are_in_no_group_is_refused(pack, tmp_path):
    path = tmp_path / "p.parquet"
    pq.write_table(pq.read_schema(pack).empty_table(), path)
    no_rows, one_row = b"\x16\x00\x19\x1c", b"\x16\x02\x19\x1c"  # the file's count, before its one row group
    assert path.read_bytes().count(no_rows) == 1
    path.write_bytes(path.read_bytes().replace(no_rows, one_row))
    with pytest.raises(DgsplitsError, match="damaged"):
        table(path)


@pytest.mark.parametrize("limit", ["MOST_FILE_BYTES", "MOST_UNPACKED_BYTES", "MOST_RUNS", "MOST_PREDICTIONS"])
def test_a_pack_past_a_limit_is_refused_before_its_rows_are_read(limit, pack, monkeypatch):
    monkeypatch.setattr(file, limit, 11)
    monkeypatch.delattr(pq.ParquetFile, "read_row_group")
    with pytest.raises(DgsplitsError, match="a pack may have 11"):
        check(pack)


def test_a_long_text_that_repeats_counts_each_time(pack, tmp_path, monkeypatch):
    small = forged(pack, tmp_path / "p.parquet", rows=lambda rows: rows.with_columns(group=pl.lit("x" * 10_000)))
    monkeypatch.setattr(file, "MOST_UNPACKED_BYTES", 1_000_000)
    with pytest.raises(DgsplitsError, match="bytes of text"):
        check(small)


def test_names_stay_text(pack, release, tmp_path):
    name = r"=1<script>alert(1)</script>\input{x}|$a^$[b](c)"
    odd = forged(pack, tmp_path / "p.parquet", RUN, record=lambda record: record.update(method=name))
    tables = table(odd)
    assert "<script>" not in str(tables) and "[b](c)" not in str(tables)
    assert r"\input{" not in tables.render("latex") and f",'{name}" in tables.render("csv").replace('"', "")
    page = dgsplits.analysis.report(release, tmp_path / "page.html", runs=odd).read_text()
    assert "<script>alert" not in page and name in html.unescape(page)
    loud = forged(pack, tmp_path / "p.parquet", RUN, record=lambda record: record.update(method="\x1b[2J"))
    assert "control character" in faults(loud)[RUN]
