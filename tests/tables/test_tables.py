"""Which runs share a row, what the columns are called, and each form of a table."""

import json
import shutil
from statistics import mean

import polars as pl
import pytest

import dgsplits
from dgsplits import DgsplitsError
from dgsplits.baselines import sweep, table, train
from dgsplits.runs.gather import gather_runs
from dgsplits.runs.predictions import result_of
from dgsplits.tables.tabulate import tabulate
from tests.support.data import make_tree
from tests.support.processes import run_python
from tests.support.sweeps import QUICK, sweep_file
from tests.test_formats import FORMAT_1

BRIEF = QUICK | {"steps": 2, "eval_every": 1}


def seeds_by_row(folder):
    return {cell.method: cell.seeds for cell in table(folder).cells if cell.table == "all"}


@pytest.mark.parametrize(
    ("first", "second", "rows"),
    [
        (
            {"weight-decay": "0"},
            {"weight-decay": "0.5"},
            {"erm (weight_decay=0.0, frozen)": 1, "erm (weight_decay=0.5, frozen)": 1},
        ),
        ({"lr": "1e-3", "workers": 0}, {}, {"erm (lr=0.001, frozen)": 2}),
        ({"draw": 3}, {}, {"erm (search=draw 3, frozen)": 1, "erm (search=none, frozen)": 1}),
    ],
)
def test_runs_share_a_row_exactly_when_their_resolved_settings_do(first, second, rows, release, tmp_path):
    for seed, settings in enumerate((first, second)):
        train(release, "erm", tmp_path / str(seed), target="art", seed=seed, settings=BRIEF | settings)
    assert seeds_by_row(tmp_path) == rows


def test_naming_the_releases_own_backbone_changes_no_name(release, tiny_siglip, tmp_path):
    for seed, settings in enumerate(({}, {"backbone": str(tiny_siglip)})):
        train(release, "erm", tmp_path / str(seed), target="art", seed=seed, settings=BRIEF | settings)
    assert seeds_by_row(tmp_path) == {"erm (frozen)": 2}


@pytest.mark.parametrize(("key", "value"), [("precision", "bf16"), ("beta1", 0.5), ("center_crop", True)])
def test_a_default_that_differs_by_machine_or_version_parts_the_rows(key, value, tmp_path):
    for seed in (0, 1):
        folder = shutil.copytree(
            FORMAT_1 / "sweep" / "toys" / "art" / "tuned" / "swad" / "seed-0", tmp_path / str(seed)
        )
        result = json.loads((folder / "result.json").read_text())
        result["settings"] |= {"seed": seed} | ({key: value} if seed else {})
        (folder / "result.json").write_text(json.dumps(result))
    rows = seeds_by_row(tmp_path)
    assert len(rows) == 2 and rows[f"swad (tuned, {key}={value})"] == 1


def swept_with_oop(release, folder, accuracies):
    """A sweep whose runs record these OOP accuracies, by seed and domain. None stands for no such rows."""
    sweep(sweep_file(folder, release, settings=BRIEF, seeds=list(range(len(accuracies)))), folder / "out")
    runs = gather_runs(folder / "out").runs
    for run in runs:
        for domain, parts in run.record.domains.items():
            accuracy = accuracies[run.seed].get(domain, 1.0)
            parts["oop"] = parts["oop"].model_copy(update={"accuracy": accuracy, "rows": 10 * (accuracy is not None)})
    return tabulate([result_of(run) for run in runs])


def test_a_seed_without_rows_in_one_domain_does_not_enter_the_mean(release, tmp_path):
    tables = swept_with_oop(release, tmp_path, [{"art": 0.4}, {"art": None}])
    (cell,) = [cell for cell in tables.cells if (cell.table, cell.column) == ("oop", "mean")]
    assert (cell.mean, cell.seeds) == (pytest.approx(0.8), 1)
    assert "seeds_left_out" in cell.caveats and "domains_left_out" not in cell.caveats


def test_a_grid_whose_every_cell_lacks_a_seed_says_so(release, tmp_path):
    tables = swept_with_oop(release, tmp_path, [{}, {"art": None, "toon": None, "photo": None}])
    (grid,) = (grid for grid in tables.laid_out() if grid.name == "oop")
    row = [entry.text for entry in grid.rows[0]]
    assert all(text.endswith("(n=1)") for text in row[1:])
    assert str(tables).count("(n=1)") == len(row[1:]) + 1
    assert "the mean over 2 seeds" in str(tables)


@pytest.mark.parametrize(
    ("metric", "title"), [("class_balanced_accuracy", "oop"), ("matched_gap", "gap"), ("accuracy", None)]
)
def test_a_metric_over_classes_names_those_that_it_leaves_out(metric, title, release, tmp_path):
    train(release, "erm", tmp_path / "run", target="art", settings=BRIEF)
    lowest = release.table().filter(domain="art").sort("alignment_score").head(2)
    one_oop_row = dgsplits.resplit(release, tmp_path / "split", thresholds=(-1, lowest["alignment_score"].mean(), None))
    absent = tuple(sorted({"red", "green", "blue"} - {lowest["label"][0]}))
    tables = table(tmp_path / "run", metric=metric, release=one_oop_row)
    assert [cell.table for cell in tables.cells if "classes_left_out" in cell.caveats] == ([title] if title else [])
    assert [caveat.names for caveat in tables.caveats if caveat.code == "classes_left_out"] == [absent] * bool(title)


def test_a_mean_that_leaves_out_a_domain_says_so(release, tmp_path):
    tables = swept_with_oop(release, tmp_path, [{"art": None, "toon": 0.5}])
    (cell,) = [cell for cell in tables.cells if (cell.table, cell.column) == ("oop", "mean")]
    assert cell.mean == 0.75
    assert "75.0 †1,2" in str(tables) and "the domains with no such rows: 'art'." in str(tables)


def test_an_old_run_joins_a_like_new_one_with_a_remark(tmp_path, monkeypatch):
    monkeypatch.chdir(FORMAT_1)
    shutil.copytree(FORMAT_1 / "sweep", tmp_path / "old")
    content = {"methods": ["swad"], "targets": ["art"], "seeds": [1], "variants": {"head": {"frozen": True}}}
    settings = {"batch_size": 2, "eval_every": 1, "lr": 0.01, "steps": 4}
    file = sweep_file(tmp_path, dgsplits.Release("./ipoop"), settings=settings, **content)
    assert sweep(file, tmp_path / "new").finished
    assert seeds_by_row(tmp_path) == {"swad (tuned)": 1, "swad (head, frozen)": 2}
    assert "different versions of dgsplits" in str(table(tmp_path))


def test_lengths_in_epochs_and_drawn_values_do_not_part_a_row(tmp_path, tiny_siglip):
    root = make_tree(make_tree(tmp_path / "data", ["a", "b"], count=2), ["c"], count=5)
    made = dgsplits.build(root, tmp_path / "release", model=tiny_siglip)
    settings = {"frozen": True, "recipe": "cwdg", "validation_fraction": 0.2, "eval_every": 100}
    sweep(sweep_file(tmp_path, made, settings=settings, draws=2), tmp_path / "out")
    assert seeds_by_row(tmp_path / "out") == {"erm (frozen)": 1}


def test_names_like_ours_keep_their_own_columns(tmp_path, tiny_siglip):
    domains = ["mean", "toys", "[x]_&"]
    made = dgsplits.build(make_tree(tmp_path / "toys", domains, count=3), tmp_path / "release", model=tiny_siglip)
    own = {name: train(made, "erm", tmp_path / "runs" / name, target=name, **BRIEF)["all_accuracy"] for name in domains}
    tables = table(tmp_path / "runs")
    assert {cell.column: cell.mean for cell in tables.cells if cell.table == "all"} == {
        "mean (domain)": own["mean"],
        "toys": own["toys"],
        "[x]_&": own["[x]_&"],
        "mean": pytest.approx(mean(own.values())),
    }
    assert r"method & {[}x]\_\& & mean (domain) & toys & mean \\" in tables.render("latex")


@pytest.fixture(scope="module")
def runs(release, tmp_path_factory):
    root = tmp_path_factory.mktemp("tables")
    settings = QUICK | {"lr": 0.05}
    sweep(sweep_file(root, release, methods=["zero-shot", "erm", "oracle"], settings=settings), root / "runs")
    return root / "runs"


def cells(tables, name, method="erm (frozen)"):
    return {cell.column: cell.mean for cell in tables.cells if (cell.table, cell.method) == (name, method)}


@pytest.mark.parametrize("metric", ["accuracy", "macro_f1", "worst_group_accuracy", "gap", "matched_gap"])
def test_each_metric_on_each_split_is_what_evaluate_gives(metric, runs, release, tmp_path):
    matched = dgsplits.resplit(release, tmp_path / "matched", thresholds="matched:0.3")
    name, key = ("gap", metric) if metric.endswith("gap") else ("oop", f"oop_{metric}")
    for split, given in ((release, None), (matched, matched)):
        expected = {
            domain: dgsplits.evaluate(split, runs / "toys" / domain / "erm" / "seed-0")[key]
            for domain in ("art", "photo", "toon")
        }
        expected["mean"] = mean(value for value in expected.values() if value is not None)
        assert cells(table(runs, release=given, metric=metric), name) == pytest.approx(expected)


def test_another_split_must_be_of_the_same_rows_and_cells(runs, release, cwdg_release, tmp_path):
    with pytest.raises(DgsplitsError, match="other images or labels"):
        table(runs, release=FORMAT_1 / "ipoop")
    with pytest.raises(DgsplitsError, match="--release"):
        table(FORMAT_1 / "sweep", metric="macro_f1")
    assert table(FORMAT_1 / "sweep", release=FORMAT_1 / "ipoop").cells == table(FORMAT_1 / "sweep").cells
    train(cwdg_release, "erm", tmp_path / "runs" / "0", **BRIEF)
    assert table(tmp_path / "runs", release=release).cells == table(tmp_path / "runs").cells
    assert table(tmp_path / "runs", release=cwdg_release).cells == table(tmp_path / "runs").cells
    other = dgsplits.cwdg(release, tmp_path / "other", seeds=[3])
    with pytest.raises(DgsplitsError, match="other rows than the test rows"):
        table(tmp_path / "runs", release=other)
    train(other, "erm", tmp_path / "runs" / "1", seed=1, **BRIEF)
    with pytest.raises(DgsplitsError, match="hold out different domains"):
        table(tmp_path / "runs", release=release)


def test_a_table_is_ready_for_a_paper(runs):
    tables = table(runs)
    means = {row: cells(tables, "all", row)["mean"] for row in ("zero-shot", "erm (frozen)")}
    assert means["erm (frozen)"] > means["zero-shot"]
    first = tables.render("latex").split(r"\end{table}")[0]
    lines = {line.split(" & ")[0]: line for line in first.splitlines()}
    assert lines["method"] == r"method & IP & OOP & All & Matched gap \\"
    assert r"\caption{IP, OOP and all rows" in first
    _, *accuracies, _ = lines["erm (frozen)"].split(" & ")
    assert accuracies[-1] == rf"\textbf{{{100 * means['erm (frozen)']:.1f}}}"
    assert "".join(accuracies).count(r"\dag{}") == 2  # a domain's 30 rows are enough, and its parts are not
    assert "textbf" not in lines["oracle (frozen)"] and "textbf" not in table(runs, metric="gap").render("latex")


def test_the_winning_draw_is_given_with_its_settings(release, tmp_path):
    sweep(sweep_file(tmp_path, release, targets=["art"], draws=4, settings=QUICK | {"steps": 60}), tmp_path / "out")
    results = pl.DataFrame(
        {"score": result["selection_score"], "lr": result["settings"]["lr"]}
        for result in (json.loads(path.read_text()) for path in sorted(tmp_path.glob("out/**/result.json")))
    )
    tables = table(tmp_path / "out")
    (winner,) = tables.winning_draws
    assert winner.draw == results["score"].arg_max() > 0
    assert f"lr={results['lr'][winner.draw]:.3g}" in tables.render("markdown")


def test_a_record_that_lacks_a_key_is_named_and_never_tabled(runs, tmp_path, caplog):
    folder = shutil.copytree(runs / "toys" / "art" / "erm" / "seed-0", tmp_path / "run")
    (folder / "result.json").write_text((folder / "result.json").read_text().replace('"rows_digest"', '"x"'))
    shutil.copytree(runs / "toys" / "toon" / "erm" / "seed-0", tmp_path / "whole")
    assert table(tmp_path).missing == ["run"] and "data.rows_digest" in caplog.text
    (folder / "settings.json").unlink()
    assert table(tmp_path).missing == ["run"]


@pytest.mark.parametrize("is_damaged", [True, False])
def test_a_folder_without_one_whole_run_is_an_error(is_damaged, tmp_path, cli):
    folder = shutil.copytree(FORMAT_1 / "sweep" / "toys" / "art" / "tuned" / "swad" / "seed-0", tmp_path / "run")
    if is_damaged:
        (folder / "result.json").write_bytes(b"")
    else:
        (folder / "result.json").unlink()
    printed = cli("baselines", "table", tmp_path, fails=True)
    assert f"damaged or unfinished, such as {folder}" in printed.err and not printed.out


def test_tables_need_no_torch(runs):
    run_python(
        "-c", f"import sys, dgsplits; dgsplits.baselines.table({str(runs)!r}); assert 'torch' not in sys.modules"
    )


def test_a_changed_digit_is_never_tabled(runs, tmp_path, caplog):
    folder = shutil.copytree(runs / "toys" / "art" / "erm" / "seed-0", tmp_path / "run")
    result = json.loads((folder / "result.json").read_text())
    result["domains"]["art"]["all"]["accuracy"] -= 0.1
    (folder / "result.json").write_text(json.dumps(result))
    shutil.copytree(runs / "toys" / "toon" / "erm" / "seed-0", tmp_path / "whole")
    assert table(tmp_path).missing == ["run"] and "do not match their digest" in caplog.text


@pytest.mark.parametrize(("switch", "is_early"), [(1, False), (2, True)])
def test_a_step_selected_before_the_penalty_began_is_remarked_on(switch, is_early, release, tmp_path, caplog):
    settings = QUICK | {"selection": "leave-one-domain-out", "select_step": 2, "irm.switch_step": switch}
    train(release, "irm", tmp_path, target="art", settings=settings)
    assert ("took full effect: 'irm'" in caplog.text) == ("took full effect" in str(table(tmp_path))) == is_early


def test_an_early_selection_is_remarked_on_wherever_its_number_goes(release, tmp_path, cli):
    runs = [tmp_path / "runs" / str(seed) for seed in (0, 1)]
    early = QUICK | {"selection": "leave-one-domain-out", "select_step": 2, "irm.switch_step": 2}
    for seed, run in enumerate(runs):
        train(release, "irm", run, target="art", seed=seed, settings=early)
    for command in (
        ("baselines", "combine", *runs, "--how", "ensemble", "--out", tmp_path / "ensemble"),
        ("baselines", "table", tmp_path / "ensemble", "--format", "csv"),
        ("evaluate", release.name, tmp_path / "ensemble"),
        ("compare", release.name, *runs),
    ):
        printed = cli(*command)
        assert (printed.out + printed.err).count("before the method took full effect") == 1
