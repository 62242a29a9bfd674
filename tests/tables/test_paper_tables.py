"""What takes a table into a paper: a baseline, display names, one table, LaTeX and figures."""

import shutil
import subprocess
from statistics import stdev

import numpy as np
import pytest

import dgsplits
from dgsplits import DgsplitsError
from dgsplits.baselines import sweep, table, train
from dgsplits.runs.folder import read_record
from dgsplits.tables.baseline import holm
from tests.support.sweeps import QUICK, sweep_file

pytestmark = pytest.mark.xdist_group("paper tables")
AWKWARD = {"coral": "CORAL_v2 & 50% #1", "erm": "ERM", "toon": "Toon", "art": "Art"}


@pytest.fixture(scope="module")
def runs(release, tmp_path_factory):
    root = tmp_path_factory.mktemp("paper")
    settings = QUICK | {"lr": 0.05, "steps": 10}
    file = sweep_file(root, release, methods=["zero-shot", "erm", "coral"], seeds=[0, 1], settings=settings)
    sweep(file, root / "runs")
    return root / "runs"


def test_holm_by_hand():
    assert holm([0.04, 0.01, 0.03, 0.5]) == pytest.approx([0.09, 0.04, 0.09, 0.5])


def test_each_mark_is_compares_test_corrected_for_its_column(release, runs):
    tables = table(runs, baseline="erm")
    for method, row in (("zero-shot", "zero-shot"), ("coral", "coral (frozen)")):
        compared = dgsplits.compare(release, runs, runs, method_a=method, method_b="erm")
        cells = {(cell.table, cell.column): cell for cell in tables.cells if cell.method == row}
        for place, entry in {
            ("oop", "mean"): compared["oop"],
            ("oop", "art"): compared["domains"]["art"]["oop"],
        }.items():
            cell = cells[place]
            assert [cell.difference, cell.low, cell.high] == pytest.approx([entry["difference"], *entry["interval"]])
    marked = [cell for cell in tables.cells if cell.differs]
    assert {cell.method for cell in marked} == {"zero-shot"} and all(cell.high < 0 for cell in marked)
    assert "▼" in str(tables) and "Holm" in str(tables) and "p_value" in tables.render("csv")


def test_a_table_says_how_long_its_runs_were_and_on_what_backbone(runs):
    name = read_record(next(runs.rglob("erm/seed-0"))).model.name.rpartition("/")[2]
    assert f"trained its runs for 10 steps on {name}-" in table(runs).render("latex").replace("\\_", "_")


def test_a_row_of_another_length_is_named(release, runs, tmp_path):
    train(release, "mixup", tmp_path / "run", target="art", **QUICK | {"steps": 1})
    assert "10 steps (but 1 for 'Mix (frozen)')" in str(table([runs, tmp_path], names={"mixup": "Mix"}))


def test_a_backbone_of_only_some_datasets_is_given_with_them(runs, tmp_path):
    other = train("pacs-siglip", "erm", tmp_path / "run", target="photo", frozen=True, steps=1)
    assert f"{other['model']['name']} (pacs)" in table([runs, tmp_path]).render()


def test_a_caption_gives_the_seeds_of_its_own_table(runs, cwdg_release, tmp_path):
    train(cwdg_release, "erm", tmp_path / "run", **QUICK)
    captions = [line for line in table([runs, tmp_path]).render("latex").splitlines() if line.startswith(r"\caption")]
    assert {("CWDG" in caption[:15], "over 2 seeds" in caption) for caption in captions} == {
        (True, False),
        (False, True),
    }


def test_a_table_says_when_a_run_held_out_several_domains(release, runs, tmp_path):
    train(release, "erm", tmp_path / "run", target="art+toon", **QUICK)
    assert "held out up to 2 domains" in str(table(tmp_path))
    assert "held out up to" not in str(table(runs))


def test_the_oracle_holds_no_domain_out(release, tmp_path):
    train(release, "oracle", tmp_path / "run", **QUICK)
    assert "held out up to" not in str(table(tmp_path))


def test_a_caption_leaves_out_the_caveats_of_other_tables():
    tables = table("pacs-siglip-results")
    summary, cwdg = (str(tables.only(name)) for name in ("summary", "cwdg"))
    assert "The oracle trains" in summary and "5 of 12 runs of rdm" in summary
    assert "The oracle trains" not in cwdg and "fishr" in summary.partition("Selection chose")[2]
    assert "'eqrm', 'rdm' (in 1 of 9 runs of eqrm (frozen); 1 of 9 runs of rdm (frozen))" in cwdg.replace("\\", "")


def test_a_caption_tells_only_how_its_own_runs_were_trained(release, cwdg_release, tmp_path):
    train(release, "erm", tmp_path / "pair", target=["art", "toon"], selection="last", **QUICK)
    train(cwdg_release, "erm", tmp_path / "cwdg", **QUICK)
    tables = table(tmp_path)
    for note in ("held out up to 2", "taking the last step"):
        assert note in str(tables.only("all"))
        assert note not in str(tables.only("cwdg"))


def test_one_seed_earns_no_mark(runs, tmp_path):
    copy = shutil.copytree(runs, tmp_path / "runs", ignore=shutil.ignore_patterns("seed-1", "sweep.json"))
    tables = table(copy, baseline="erm")
    assert all(cell.difference is None for cell in tables.cells)
    assert "one_seed" in [caveat.code for caveat in tables.caveats]


def test_names_give_the_rows_and_columns_and_their_order(runs, tmp_path, cli):
    (tmp_path / "names.csv").write_text("name,display\n" + "".join(f"{old},{new}\n" for old, new in AWKWARD.items()))
    printed = cli("baselines", "table", runs, "--names", tmp_path / "names.csv", "--only", "oop", "--baseline", "erm")
    (grid,), (unnamed,) = (table(runs, names=names, only="oop").laid_out() for names in (AWKWARD, None))
    assert grid.header == ["method", "Toon", "Art", "photo", "mean"]
    assert [row[0].text for row in grid.rows] == [AWKWARD["coral"], "ERM", "zero-shot"]
    assert grid.rows[1][1].text == unnamed.rows[1][3].text
    assert printed.out.count("| method") == 1 and "above or below ERM" in printed.out


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"names": {"erm": "x", "coral": "x"}}, "would average them"),
        ({"names": {"art": "x", "toon": "x"}}, "two columns"),
        ({"only": "cwdg"}, "Choose from: summary, ip, oop, all"),
        ({"baseline": "irm"}, "fits none"),
        ({"selection": "oracle"}, "Choose from: validation"),
        ({"figures": "unused"}, "nothing to draw"),
    ],
)
def test_a_mistake_is_named(runs, options, cause):
    with pytest.raises(DgsplitsError, match=cause):
        table(runs, **options)


def test_a_name_that_this_table_lacks_is_only_remarked_on(runs, caplog):
    assert table(runs, names={"corl": "CORAL"}).cells == table(runs).cells
    assert "no row or column named 'corl'" in caplog.text


def test_a_display_name_cannot_hide_selection_on_test_rows(release, tmp_path):
    for method, selection in (("erm", "validation"), ("sd", "test")):
        train(release, method, tmp_path / method, target="art", selection=selection, **QUICK)
    named = table(tmp_path, names={"sd": "Ours", "erm": "ERM"})
    assert list(dict.fromkeys(cell.method for cell in named.cells)) == ["Ours (SELECTED ON TEST)", "ERM"]
    assert {cell.method for cell in table(tmp_path, selection="validation").cells} == {"erm (frozen)"}


def test_latex_has_a_label_and_a_caption_that_says_how_the_numbers_were_made(runs, tmp_path):
    latex = table(runs, names=AWKWARD, baseline="erm", only="summary").render("latex")
    assert r"\label{tab:summary}" in latex and r"CORAL\_v2 \& 50\% \#1 &" in latex
    assert all(fact in latex for fact in ("2 seeds", "validation on source rows", "no random search"))
    assert latex.isascii()
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex to compile it")
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "page.tex").write_text(f"{preamble}\n{latex}\n\\end{{document}}")
    subprocess.run(["pdflatex", "-halt-on-error", "-interaction=batchmode", "page.tex"], cwd=tmp_path, check=True)


def test_figures_show_the_differences_and_each_searched_setting(release, runs, tmp_path):
    table(runs, baseline="erm", only="summary", figures=tmp_path / "figures")
    sweep(sweep_file(tmp_path, release, targets=["art"], draws=3), tmp_path / "search")
    table(tmp_path / "search", figures=tmp_path / "figures")
    assert {path.name for path in (tmp_path / "figures").glob("*.pdf")} == {"differences-summary.pdf", "search-1.pdf"}


def test_a_mean_over_assignments_has_an_error_that_covers_them(release, tmp_path):
    several = dgsplits.cwdg(release, tmp_path / "cwdg", seeds=[0, 1, 3])  # 2 repeats 0
    settings = QUICK | {"lr": 0.01}
    file = sweep_file(tmp_path, several, methods=["erm", "zero-shot"], seeds=[0, 1], settings=settings)
    sweep(file, tmp_path / "runs")
    cells = table(tmp_path / "runs", baseline="zero-shot", only="cwdg").cells
    *each, pooled = (cell for cell in cells if cell.method == "erm (frozen)")
    means = [cell.mean for cell in each]
    by_seed = [
        [read_record(run).as_dict()["cwdg_accuracy"] for run in tmp_path.glob(f"**/erm/seed-{seed}")] for seed in (0, 1)
    ]
    error = np.hypot(stdev(means) / 3**0.5, stdev(np.mean(by_seed, 1)) / 2**0.5)
    assert len(set(means)) > 1
    assert (pooled.mean, pooled.standard_error) == pytest.approx((np.mean(means), error))
    differences = [cell.difference for cell in each]
    assert pooled.difference == pytest.approx(np.mean(differences))
    assert pooled.high - pooled.low > max(cell.high - cell.low for cell in each) / 6
    assert table(tmp_path / "runs", only="summary").laid_out()[0].name == "cwdg_summary"
    assert pooled.high - pooled.difference > 2 * stdev(differences) / 3**0.5


def test_a_renamed_row_keeps_a_mark_that_the_other_rows_show(runs):
    rows = {cell.method for cell in table(runs, names={"erm": "ERM"}).cells}
    assert "ERM (frozen)" in rows and len(rows) > 1
