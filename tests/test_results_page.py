from benchmarks import results_page
from dgsplits.baselines.sweeps.sweep_file import read_sweep_file


def test_the_page_shows_every_table_as_it_was_measured():
    page = results_page.PAGE.read_text("utf-8")
    assert {match[2] for match in results_page.MARKED_TABLE.finditer(page)} == set(results_page.tables())
    assert results_page.remade(page) == page


def test_a_leaderboard_has_every_method_of_its_sweep_files_with_three_seeds():
    for name in results_page.LEADERBOARDS:
        table = results_page.leaderboard(name)
        for file, split in [("leave-one-domain-out.yaml", "all"), ("cwdg.yaml", "cwdg")]:
            sweep = read_sweep_file(results_page.MEASURED / "leaderboards" / name / file, None)
            assert set(table.filter(split=split, seeds=3)["method"]) == set(sweep.methods)
