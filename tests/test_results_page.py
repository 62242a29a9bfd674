from benchmarks import results_page
from dgsplits.baselines.sweeps.sweep_file import read_sweep_file


def test_the_pages_show_every_table_as_it_was_measured():
    pages = "".join(page.read_text("utf-8") for page in results_page.PAGES)
    made = results_page.tables()
    assert sorted(match[2] for match in results_page.MARKED_TABLE.finditer(pages)) == sorted(made)
    assert results_page.remade(pages, made) == pages


def test_a_leaderboard_has_every_method_of_its_sweep_files_with_three_seeds():
    for name in results_page.LEADERBOARDS:
        cells = list(results_page.leaderboard(name))
        for file, split in [("leave-one-domain-out.yaml", "all"), ("cwdg.yaml", "cwdg")]:
            sweep = read_sweep_file(results_page.MEASURED / "leaderboards" / name / file, None)
            assert {cell.method for cell in cells if (cell.column, cell.seeds) == (split, 3)} == set(sweep.methods)
