"""A report with more methods than fit on a screen, and with settings that name local folders."""

import polars as pl
import pytest
from playwright.sync_api import expect

import dgsplits
from dgsplits import analysis
from dgsplits.metrics.caveats import Kind
from tests.pages.reading import SUMMARY, by_name, footnotes, numbers_after, ranks, slider_row
from tests.support.pages import NARROW, fits_its_window, table_rows
from tests.support.sweeps import QUICK

ORACLE = "oracle (frozen)"
LONG = "a method with a long name, as rows have when their runs differ in many settings, number"


@pytest.fixture(scope="module")
def address(release, tmp_path_factory):
    """The method of each number errs on that many rows, the lowest scores first."""
    folder = tmp_path_factory.mktemp("many")
    rows = release.table().sort("alignment_score")
    other_label = pl.when(label="red").then(pl.lit("blue")).otherwise(pl.lit("red"))
    files = [folder / f"{LONG} {number}.csv" for number in range(12)]
    for number, file in enumerate(files):
        answer = pl.when(pl.row_index() < 3 * number).then(other_label).otherwise("label")
        rows.select("id", prediction=answer).write_csv(file)
    dgsplits.baselines.train(release, "oracle", folder / "oracle", **QUICK)
    analysis.controls(release, out=folder / "controls.json")
    runs = [folder / "oracle", *files]
    return analysis.report(release, folder / "r.html", runs=runs, controls=folder / "controls.json").as_uri()


def column(page, place):
    return [float(row[place].split()[0]) for row in table_rows(page, SUMMARY) if row[0] != ORACLE]


@pytest.mark.parametrize("size", [{"width": 1300, "height": 800}, NARROW], ids=["wide", "narrow"])
def test_methods_are_ranked_and_sort_by_any_heading_with_the_oracle_aside(page, address, size):
    def is_ranked_by(place):
        values = column(page, place)
        return ranks(page) == [*(str(1 + sum(other > own for other in values)) for own in values), "-"]

    page.set_viewport_size(size)
    page.goto(address)
    headings = page.locator(f"{SUMMARY} thead button")
    assert is_ranked_by(2) and column(page, 2) == sorted(column(page, 2), reverse=True)
    for is_descending in (True, False):
        headings.nth(3).click()
        assert is_ranked_by(3) and column(page, 3) == sorted(column(page, 3), reverse=is_descending)
    headings.nth(4).press("Enter")
    assert is_ranked_by(3) and column(page, 4) == sorted(column(page, 4))
    assert table_rows(page, SUMMARY)[-1][0] == ORACLE and fits_its_window(page)


def test_the_headings_stay_in_view(page, address):
    page.set_viewport_size({"width": 1300, "height": 200})
    page.goto(address)
    page.locator(f"{SUMMARY} tbody tr").last.evaluate("row => row.scrollIntoView({block: 'end'})")
    expect(page.locator(f"{SUMMARY} tbody tr").first).not_to_be_in_viewport()
    expect(page.locator(f"{SUMMARY} thead th").first).to_be_in_viewport(ratio=0.9)


def test_the_sliders_table_has_the_marks_of_the_methods_table(page, address):
    page.goto(address)
    methods = by_name(page, SUMMARY)
    (partial,) = footnotes(page, ".results", Kind.PARTIAL)
    assert partial in numbers_after(methods[ORACLE][0])
    assert by_name(page, ".accuracies") == {name: slider_row(row) for name, row in methods.items()}
    assert page.locator(".accuracies .saw-target th").all_text_contents() == [ORACLE]


@pytest.mark.parametrize("card", [".explorer", ".curves"])
def test_a_method_is_picked_out_by_its_name_or_its_line(page, address, card):
    def colours():
        return page.locator(f"{card} .picked.faint").evaluate_all("all => all.map(one => one.getAttribute('stroke'))")

    page.goto(address)
    assert len(colours()) == 2 and page.locator(f"{card} path.method").count() == 14
    name = page.locator(f"{card} .pick", has_text=f"{LONG} 7")
    name.press("Enter")
    expect(name).to_be_focused()
    assert len(set(colours())) == 3 and name.evaluate("key => key.style.getPropertyValue('--colour')") in colours()
    page.locator(f"{card} path.method", has_text=f"{LONG} 7").dispatch_event("click")
    assert len(colours()) == 2 and name.get_attribute("aria-pressed") == "false"


def test_the_close_up_keeps_numbers_whole_and_shows_the_wrong_runs_first(page, address):
    page.goto(address)
    page.get_by_role("button", name="Everything").click()
    page.locator("#viewer .open").first.click()
    signs = [value[0] for title, value in table_rows(page, "#closeup") if title.startswith(LONG)]
    assert signs[0] == "✗" and signs[-1] == "✓" and signs == sorted(signs, reverse=True)
    count_lines = (
        "cell => { const all = new Range(); all.selectNodeContents(cell); return all.getClientRects().length }"
    )
    assert page.locator("#closeup tr", has_text="alignment margin").locator("td").evaluate(count_lines) == 1
    page.locator("#closeup").evaluate("dialog => dialog.scrollTo(0, dialog.scrollHeight)")
    expect(page.locator("#closeup tr").last).to_be_in_viewport()


def test_the_controls_have_an_answer_and_a_figure(page, address, release):
    page.goto(address)
    assert page.inner_text(".control-learners .answer") == analysis.controls(release).answer
    assert page.locator(".control-learners img").evaluate("image => image.naturalWidth") > 900


def test_no_page_holds_a_local_path(release, tiny_siglip, tiny_resnet, tmp_path):
    split = dgsplits.resplit(release, tmp_path / "split", thresholds="matched", control=tiny_resnet)
    runs = [tmp_path / "runs", tmp_path / "a" / "mine.csv", tmp_path / "b" / "mine.csv"]
    for backbone in (tiny_siglip, tiny_resnet):
        dgsplits.baselines.train(split, "erm", runs[0] / backbone.name, target="art", backbone=str(backbone), **QUICK)
    for file in runs[1:]:
        file.parent.mkdir()
        split.table().select("id", prediction="label").write_csv(file)
    analysis.controls(split, control=tiny_resnet, out=(controls := tmp_path / "controls.json"))
    report = analysis.report(split, tmp_path / "r.html", runs=runs, controls=controls)
    assert "mine.csv" in report.read_text() and f"backbone={tiny_resnet.name}" in report.read_text()
    for file in (report, controls, analysis.audit_page(split, tmp_path / "a.html")):
        text = file.read_text()
        assert not [folder for folder in (tmp_path, tiny_siglip.parent, tiny_resnet.parent) if str(folder) in text]
