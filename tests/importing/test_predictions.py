"""Tables of predictions become runs that stand beside ours."""

import shutil

import polars as pl
import pytest

import dgsplits
from dgsplits import DgsplitsError
from dgsplits.baselines import import_runs, table
from tests.importing.logs import cells, codes, flat, lines_of, write_log
from tests.support.data import CLASSES, DOMAINS, make_tree

MINE = "Mine (imported)"


def predicted(rows, methods=("Mine",), seeds=(0, 1)):
    """Each method and seed misses other rows."""
    tables = []
    for place, method in enumerate(methods):
        for seed in seeds:
            is_missed = pl.int_range(pl.len()) % (2 + 3 * place + seed) == 0
            guess = pl.when(is_missed).then(pl.col("label").replace(CLASSES, [*CLASSES[1:], CLASSES[0]]))
            tables.append(rows.select("id", prediction=guess.otherwise("label"), method=pl.lit(method), seed=seed))
    return pl.concat(tables)


@pytest.fixture
def saved(tmp_path):
    def save(frame, name="predictions.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        frame.write_csv(tmp_path / name)
        return tmp_path / name

    return save


@pytest.fixture
def out(tmp_path):
    return tmp_path / "runs"


@pytest.fixture(scope="module")
def own_runs(release, tmp_path_factory):
    root = tmp_path_factory.mktemp("own")
    for domain in DOMAINS:
        dgsplits.baselines.train(release, "erm", root / domain, target=domain, frozen=True, steps=2)
    return root


def test_a_table_gives_the_numbers_of_its_predictions(release, saved, out, cli):
    given = predicted(release.table(), ("Mine", "Theirs"))
    assert "12 new" in cli("baselines", "import", saved(given), "--release", release, "--out", out).err
    tables = table(out)
    for part in ("ip", "oop", "all"):
        seeds = [dgsplits.evaluate(release, own) for own in given.filter(method="Mine").partition_by("seed")]
        assert cells(tables, part)[MINE, "mean"] == pytest.approx(sum(own[f"{part}_accuracy"] for own in seeds) / 2)
    assert "imported" in codes(tables)
    compared = dgsplits.compare(release, out, out, method_a="Mine", method_b="Theirs")
    assert compared["covers_seeds"]
    means = cells(tables)
    assert compared["all"]["difference"] == pytest.approx(means[MINE, "mean"] - means["Theirs (imported)", "mean"])


@pytest.mark.parametrize("names_release", [False, True])
def test_imported_runs_and_totals_stand_beside_ours(release, own_runs, saved, out, tmp_path, names_release, caplog):
    shutil.copytree(own_runs, out)
    alone = cells(table(out))
    import_runs(saved(predicted(release.table(), ("erm",))), out, release=release)
    sweep = write_log(tmp_path / "sweep", lines_of([1], flat(0.25)))
    import_runs(
        sweep, out, release=release if names_release else None, domains="art,photo,toon" if names_release else None
    )
    tables = table(out, by="domain", baseline="erm (frozen)")
    assert "totals_left_out" in codes(tables)
    assert not {"mixed_versions", "unequal_search"} & codes(tables)
    assert {cell.method for cell in tables.cells if cell.table == "oop"} == {"erm (frozen)", "erm (imported)"}
    if names_release:
        assert alone.items() <= cells(tables).items()
        assert cells(tables)["ERM (imported totals)", "photo"] == 0.25
    assert "totals_left_out" in codes(table(out, metric="macro_f1"))
    assert set(dgsplits.analysis.score_auroc(release, out).table["method"]) == {"erm (frozen)", "erm (imported)"}
    page = dgsplits.analysis.report(release, tmp_path / "report.html", runs=out).read_text()
    assert "erm (imported)" in page
    assert "leaves out the imported totals" in caplog.text + page


def test_importing_again_changes_nothing_and_replaces_nothing(release, saved, out):
    given = predicted(release.table())
    first, *_ = import_runs(saved(given), out, release=release)
    written = (first / "result.json").stat().st_mtime_ns
    import_runs(saved(given.reverse(), "moved.csv"), out, release=release)
    assert (first / "result.json").stat().st_mtime_ns == written
    before = sorted(out.rglob("*"))
    # Another wrong answer, which leaves every accuracy as it was.
    changed = given.with_columns(given["prediction"].clone().scatter(0, "red"))
    with pytest.raises(DgsplitsError, match="Mine with seed 0 on art, with other predictions"):
        import_runs(
            saved(pl.concat([predicted(release.table(), seeds=[5]), changed]), "theirs.csv"), out, release=release
        )
    assert sorted(out.rglob("*")) == before
    (first / "predictions.parquet").write_bytes(b"")
    import_runs(saved(given), out, release=release)
    assert dgsplits.evaluate(release, first)["all_accuracy"] == 0.5


def test_a_folder_of_tables_with_paths_indices_and_targets(release, saved, out, tmp_path):
    given = predicted(release.table(), seeds=[3])
    expected = dgsplits.evaluate(release, given)["all_accuracy"]
    order = list(reversed(CLASSES))
    for domain in DOMAINS:  # each model predicts its sources too, and is always right there
        own = given.with_columns(
            pl.when(pl.col("id").str.starts_with(domain))
            .then("prediction")
            .otherwise(pl.col("id").str.split("/").list[1])
        )
        indices = pl.col("prediction").replace_strict(order, range(3))
        target = pl.Series([domain, domain.upper()] * 45)
        columns = own.select(indices, "method", path="/data/" + pl.col("id"), seed=pl.lit("3E+00"), target=target)
        saved(columns, f"tables/{domain}.csv")
    (tmp_path / "tables" / "notes.txt").write_text("Trained on Monday.\n")
    (tmp_path / "tables" / "config.json").write_text('{"lr": 0.1}')
    assert len(import_runs(tmp_path / "tables", out, release=release, class_order=order)) == 3
    assert cells(table(out))[MINE, "mean"] == pytest.approx(expected)


def test_a_column_that_may_name_the_target_is_never_passed_over(release, saved, out, tmp_path, caplog):
    rows = predicted(release.table())
    import_runs(saved(rows.with_columns(test_env=pl.lit("art"))), out, release=release)
    assert {column for _, column in cells(table(out))} == {"art"}
    with pytest.raises(DgsplitsError, match="--column target=fold"):
        import_runs(saved(rows.with_columns(fold=pl.lit("art"))), tmp_path / "other", release=release)
    import_runs(saved(rows.with_columns(fold=1, confidence=0.5)), tmp_path / "other", release=release)
    assert "'fold'" in caplog.text and "confidence" not in caplog.text


def test_cwdg_rows_are_pooled_and_a_target_means_held_out(cwdg_release, saved, out):
    rows = cwdg_release.table()
    import_runs(saved(predicted(rows.filter(split="test"), seeds=[0])), out, release=cwdg_release)
    with pytest.raises(DgsplitsError, match="its protocol is unclear"):
        import_runs(saved(predicted(rows)), out, release=cwdg_release)
    held_out = predicted(rows, seeds=[0]).with_columns(target=pl.lit("toon"))
    import_runs(saved(held_out, "toon.csv"), out, release=cwdg_release)
    tables = table(out)
    assert cells(tables, "cwdg")[MINE, "toys"] == 0.5
    assert cells(tables) == {(MINE, "toon"): 0.5}


def test_official_test_rows_are_pooled(saved, out, tmp_path, tiny_siglip):
    tree = make_tree(tmp_path / "tree", count=4)
    files = [path.relative_to(tree) for path in sorted(tree.rglob("*.png"))]
    listed = [(str(file), *file.parts[:2], "test" if file.stem < "2" else "train") for file in files]
    pl.DataFrame(listed, ["path", "domain", "label", "split"], orient="row").write_csv(tree / "toys.csv")
    official = dgsplits.build(tree / "toys.csv", tmp_path / "official", model=tiny_siglip, thresholds="quantile")
    import_runs(saved(predicted(official.table().filter(source_split="test"), seeds=[0])), out, release=official)
    dgsplits.baselines.train(official, "erm", out / "ours", protocol="given", frozen=True, steps=2)
    assert cells(table(out, baseline="erm"), "given")[MINE, "toys"] == 0.5


def test_missing_rows_need_partial_and_are_marked(release, saved, out):
    path = saved(predicted(release.table().slice(1)))
    with pytest.raises(DgsplitsError, match=r"\(Mine, seed 0\): 1 of the 90 rows"):
        import_runs(path, out, release=release)
    import_runs(path, out, release=release, partial=True)
    assert {cell.column for cell in table(out).cells if "partial" in cell.caveats} == {"art", "mean"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda given: given.drop("seed"), "seed"),
        (lambda given: given.with_columns(seed=0.5), "the seed '0.5' on line 2"),
        (lambda given: given.with_columns(seed=pl.lit("\uff10")), "is no whole number"),
        (lambda given: given.with_columns(seed=pl.lit("1.000")), "'1.000' on line 2 is ambiguous"),
        (lambda given: given.with_columns(seed=0), "repeated id"),
        (lambda given: given.with_columns(target=pl.lit("sketch")), "Unknown target 'sketch'"),
        (lambda given: given.head(30).with_columns(target=pl.lit("toon")), "No prediction is for a row of the target"),
    ],
)
def test_a_bad_table_is_named(release, saved, out, change, message):
    with pytest.raises(DgsplitsError, match=message):
        import_runs(saved(change(predicted(release.table()))), out, release=release)
    assert not out.exists()


def test_an_imported_run_has_no_weights_to_load_or_combine(release, saved, out, tmp_path):
    runs = import_runs(saved(predicted(release.table().filter(domain="art"))), out, release=release)
    with pytest.raises(DgsplitsError, match="imported from another code base"):
        dgsplits.baselines.load_run(runs[0])
    with pytest.raises(DgsplitsError, match="imported from another code base"):
        dgsplits.baselines.combine(runs, "ensemble", tmp_path / "both")


def test_a_leaderboard_ranks_what_was_imported_into_its_folder(release, saved, out, tmp_path):
    release = dgsplits.resplit(release, tmp_path / "embedded", thresholds="quantile", embeddings=True)
    import_runs(saved(predicted(release.table(), ("erm",))), out, release=release)
    import_runs(saved(predicted(release.table().filter(domain="art"), ("partial",)), "art.csv"), out, release=release)
    board = dgsplits.analysis.leaderboard(release, out, methods=["erm"], settings={"steps": 2})
    assert "are not ranked: 'partial (imported)'" in str(board)
    assert "not drawn" not in board.figure.get_supxlabel()
    packed = dgsplits.results.pack(out, tmp_path / "board.parquet")
    assert dgsplits.results.check(packed, release=release).uncompared == 0
    rows = {row["method"]: row for row in board.table.filter(split="all").rows(named=True)}
    assert rows["erm (frozen)"]["difference"] is None
    assert rows["erm (imported)"]["difference"] == pytest.approx(
        rows["erm (imported)"]["accuracy"] - rows["erm (frozen)"]["accuracy"]
    )


@pytest.mark.parametrize(
    ("slip", "partial", "cause"),
    [
        ("toon", False, "line 3 gives .* the target toon"),
        ("tooon", False, "line 3: Unknown target 'tooon'"),
        (None, False, "blank on line 3"),
        (None, True, "blank on line 3"),
    ],
)
def test_a_slip_in_one_target_cell_is_named(slip, partial, cause, release, saved, out):
    rows = release.table().sort("domain")
    target = pl.when(pl.int_range(pl.len()) == 1).then(pl.lit(slip)).otherwise(rows["domain"])
    with pytest.raises(DgsplitsError, match=cause):
        import_runs(
            saved(predicted(rows, seeds=[0]).with_columns(target=target)), out, release=release, partial=partial
        )


def test_a_slip_that_repeats_another_models_row_is_named(release, saved, out):
    rows = predicted(release.table(), seeds=[0])
    given = pl.concat(rows.with_columns(target=pl.lit(domain)) for domain in ("art", "toon"))
    given[-1, "target"] = "art"
    with pytest.raises(DgsplitsError, match=f"Lines {len(rows) + 1} and {len(given) + 1} have a repeated id"):
        import_runs(saved(given), out, release=release)


def test_targets_that_each_leave_one_domain_are_single_sources(release, saved, out, caplog):
    def imported(*methods):
        pairs = zip(methods, ("art+toon", "photo+toon"), strict=True)
        parts = [predicted(release.table(), [method]).with_columns(target=pl.lit(pair)) for method, pair in pairs]
        return import_runs(saved(pl.concat(parts)), out, release=release)

    with caplog.at_level("INFO", "dgsplits"):
        imported("Mine", "Mine")
    assert {cell.column for cell in table(out).cells} >= {"photo→toon", "art→toon"}
    assert caplog.text.count("Left out") == 1
    assert {(cell.method, cell.protocol) for cell in table(out).cells} == {("Mine (imported)", "single-source")}
