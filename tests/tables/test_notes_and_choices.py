"""Which runs `--selection` keeps, and what the footnote on few rows names."""

import polars as pl

from dgsplits.baselines import import_runs, table, train
from tests.support.sweeps import BRIEF


def test_a_selection_leaves_out_runs_whose_rule_is_unknown(release, tmp_path, caplog):
    rows = release.table().filter(domain="art").select("id", prediction="label", method=pl.lit("theirs"), seed=0)
    rows.write_csv(tmp_path / "p.csv")
    import_runs(tmp_path / "p.csv", tmp_path / "runs", release=release)
    train(release, "erm", tmp_path / "runs" / "erm", target="art", **BRIEF)
    assert len({cell.method for cell in table(tmp_path / "runs").cells}) == 2
    caplog.clear()
    assert {cell.method[:3] for cell in table(tmp_path / "runs", selection="validation").cells} == {"erm"}
    assert "'theirs'" in caplog.text


def test_the_footnote_names_a_small_domain_and_its_count():
    (caveat,) = (own for own in table("pacs-siglip-results").caveats if own.code == "few_rows")
    assert "photo (17 OOP rows)" in caveat.names
