"""Single-source runs, from a sweep to its tables, and runs with fewer sources than usual."""

from statistics import mean

import polars as pl
import pytest

import dgsplits
from dgsplits import DgsplitsError
from dgsplits.baselines import import_runs, plan, sweep, table, train
from dgsplits.runs.folder import read_record
from tests.support.data import DOMAINS, make_tree
from tests.support.sweeps import BRIEF, sweep_file

pytestmark = pytest.mark.xdist_group("single source")
SINGLE = BRIEF | {"protocol": "single-source"}
PAIRS = [(source, target) for source in DOMAINS for target in DOMAINS if source != target]
ERM = "erm (frozen)"


@pytest.fixture(scope="module")
def runs(release, tmp_path_factory):
    folder = tmp_path_factory.mktemp("single")
    file = sweep_file(folder, release, methods=["erm", "zero-shot"], seeds=[0, 1], settings=SINGLE)
    assert len(sweep(file, folder / "runs").finished) == 2 * 2 * len(DOMAINS)
    return folder / "runs"


def row_of(tables, method=ERM):
    return {cell.column: cell for cell in tables.cells if (cell.table, cell.method) == ("single-source", method)}


def test_each_cell_and_each_mean_is_that_of_the_runs(runs):
    def accuracy(source, target):
        folders = runs.glob(f"toys/single-source/{source}/erm/seed-*")
        return mean(read_record(folder).domains[target]["all"].accuracy for folder in folders)

    overall = {"mean": mean(accuracy(*pair) for pair in PAIRS)}
    expected = {"→".join(pair): accuracy(*pair) for pair in PAIRS} | overall
    expected |= {f"{one}→mean": mean(accuracy(*pair) for pair in PAIRS if pair[0] == one) for one in DOMAINS}
    tables = table(runs, by="source")
    assert {column: cell.mean for column, cell in row_of(tables).items()} == pytest.approx(expected)
    assert {cell.protocol for cell in tables.cells} == {"single-source"} and tables == table(runs)
    expected = {f"mean→{one}": mean(accuracy(*pair) for pair in PAIRS if pair[1] == one) for one in DOMAINS}
    assert {key: cell.mean for key, cell in row_of(table(runs, by="domain")).items()} == pytest.approx(
        expected | overall
    )


def test_a_mean_over_sources_needs_them_all(runs):
    assert list(row_of(table(runs / "toys" / "single-source" / "art"))) == ["art→photo", "art→toon", "art→mean"]


def test_a_pack_and_compare_agree_with_the_table(release, runs, tmp_path):
    dgsplits.results.pack(runs, tmp_path / "pack.parquet")
    assert dgsplits.results.check(tmp_path / "pack.parquet", release=release).missing == []
    row = row_of(table(tmp_path / "pack.parquet", baseline="zero-shot"))
    found = dgsplits.compare(release, runs, runs, method_a="erm", method_b="zero-shot")
    for column, entry in {"mean": found["all"], **found["domains"]}.items():
        cell = row[column]
        assert [cell.difference, cell.low, cell.high] == pytest.approx([entry["difference"], *entry["interval"]])
    assert (len(found["domains"]), found["methods"]["a"]) == (len(PAIRS), "erm (single-source, frozen)")
    assert found["resampled"] == "rows"
    of_art = runs / "toys" / "single-source" / "art" / "erm"
    assert set(dgsplits.compare(release, of_art, of_art / "seed-0")["methods"].values()) == {
        "erm (sources=art, frozen)",
        "erm (sources=art)",
    }
    resplit = dgsplits.compare(release, runs, runs, method_a="erm", method_b="zero-shot", thresholds="quantile")
    assert resplit["oop"]["rows"] != found["oop"]["rows"]


def test_an_image_counts_once_however_many_sources_test_it(release, tmp_path):
    """Every source's model gives the same answers, so the sources add nothing to the interval."""
    is_right = pl.int_range(pl.len()) % 3 > 0
    guess = pl.when(is_right).then("label").otherwise(pl.col("label").reverse())
    rows = pl.concat(
        release.table().select("id", prediction=answer, method=pl.lit(method), seed=0)
        for method, answer in {"a": pl.col("label"), "b": guess}.items()
    )
    rows.write_csv(tmp_path / "once.csv")
    pl.concat(rows.with_columns(source=pl.lit(source)) for source in DOMAINS).write_csv(tmp_path / "each.csv")
    widths = []
    for name in ("once", "each"):
        folder = tmp_path / name
        import_runs(tmp_path / f"{name}.csv", folder, release=release)
        low, high = dgsplits.compare(release, folder, folder, method_a="a", method_b="b")["all"]["interval"]
        widths.append(high - low)
    assert widths[1] == pytest.approx(widths[0], rel=0.1)


def test_names_reach_both_ends_of_a_column(runs, tmp_path):
    (tmp_path / "names.csv").write_text("name,display,latex\ntoon,T,\\textsc{t}\nart,A,\n")
    tables = table(runs, names=tmp_path / "names.csv", only="single-source")
    assert list(row_of(tables))[:4] == ["T→A", "T→photo", "T→mean", "A→T"]
    assert r"source & method & \textsc{t} & A & photo & mean \\" in tables.render("latex")


def test_latex_has_each_number_under_its_target_in_its_sources_block(runs):
    tables = table(runs, only="single-source")
    lines = [line.removesuffix(r" \\").split(" & ") for line in tables.render("latex").splitlines() if " & " in line]
    (_, _, *targets), *rows = lines
    found = {
        (source, target): text
        for source, _, *texts in rows[::2]
        for target, text in zip(targets, texts, strict=True)
        if text
    }
    expected = {
        (column.split("→")[0], column.split("→")[-1]): f"{100 * cell.mean:.1f}"
        for column, cell in row_of(tables).items()
    }
    assert targets == [*sorted(DOMAINS), "mean"] and found.keys() == expected.keys()
    assert all(expected[place] in text for place, text in found.items())


def test_a_class_has_a_column_for_each_source_where_one_is_missing(release, runs):
    sources = ("art", "toon")
    row = row_of(table([runs / "toys" / "single-source" / source for source in sources], by="class"))
    assert set(row) == {f"{source}→{label}" for source in sources for label in release.classes("toys")}


def test_calibration_and_confusion_take_every_source(release, runs):
    calibration = dgsplits.analysis.calibration(release, runs)
    found = calibration.table.filter(pl.col("method").str.starts_with("erm"), part="all")
    assert found["ece"].item() == pytest.approx(row_of(table(runs, metric="ece"))["mean"].mean)
    assert "unlike_rows" not in {caveat.code for caveat in calibration.caveats}
    counts = dgsplits.analysis.confusion(release, runs, method="erm").table.filter(part="all")
    assert counts["count"].sum() == pytest.approx(len(release.table()))
    with pytest.raises(DgsplitsError, match="single-source"):
        dgsplits.analysis.score_auroc(release, runs)


def test_holding_out_all_but_one_in_turn_is_single_source(release, runs, tmp_path):
    targets = [[domain for domain in DOMAINS if domain != source] for source in DOMAINS]
    out = tmp_path / "runs"
    sweep(sweep_file(tmp_path, release, targets=targets, seeds=[0, 1], settings=BRIEF), out)
    assert row_of(table(out)) == row_of(table(runs))
    assert dgsplits.compare(release, out, runs, method_b="erm")["all"]["difference"] == 0


def test_fewer_sources_never_pass_for_leave_one_domain_out(release, runs, tmp_path):
    out = tmp_path / "runs"
    done = sweep(sweep_file(tmp_path, release, settings=BRIEF | {"sources": "photo"}), out)
    assert (len(done.finished), done.failed) == (2, {})
    tables = table(out)
    assert {cell.method for cell in tables.cells} == {"erm (sources=photo, frozen)"}
    assert {cell.method for cell in table(out, names={"erm": "ERM"}).cells} == {"ERM (fewer sources)"}
    assert "not leave-one-domain-out" in tables.render("latex")
    assert {cell.protocol for cell in table([out, runs]).cells} == {"leave-one-domain-out", "single-source"}
    with pytest.raises(DgsplitsError, match="different protocols"):
        dgsplits.compare(release, out, runs, method_b="erm")
    with pytest.raises(DgsplitsError, match="have none"):
        table(out, by="source")


@pytest.mark.parametrize("settings", [{}, {"sources": "art,toon"}, {"sources": "art", "target": "toon"}])
def test_a_run_needs_one_source_and_no_target(release, tmp_path, settings):
    with pytest.raises(DgsplitsError, match="protocol=single-source"):
        train(release, "erm", tmp_path, **SINGLE, **settings)


def test_targets_that_no_table_could_show_are_refused_before_training(tmp_path):
    text = "release: ./none\nconfigs: [pacs]\nmethods: [erm]\ntargets: [[photo, sketch], [photo, cartoon]]"
    (tmp_path / "sweep.yaml").write_text(text)
    with pytest.raises(DgsplitsError, match="share a domain"):
        plan(tmp_path / "sweep.yaml")


def test_other_overlapping_targets_are_refused_in_an_import_and_in_a_table(tmp_path):
    tree = make_tree(tmp_path / "images", count=2, domains=["a", "b", "c", "d"])
    release = dgsplits.cwdg(tree, tmp_path / "release")
    rows = release.table().select("id", prediction="label", method=pl.lit("mine"), seed=0)
    files = [tmp_path / f"{target}.csv" for target in ("a+b", "a+c")]
    for file in files:
        rows.with_columns(target=pl.lit(file.stem)).write_csv(file)
        import_runs(file, tmp_path / "apart" / file.stem, release=release)
    with pytest.raises(DgsplitsError, match="which both test a"):
        import_runs(files, tmp_path / "together", release=release)
    with pytest.raises(DgsplitsError, match="hold out different domains with it"):
        table(tmp_path / "apart")
