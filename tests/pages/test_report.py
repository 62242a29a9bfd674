"""The report, in headless Chromium."""

import json
import re

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from playwright.sync_api import expect

import dgsplits
from dgsplits import analysis
from dgsplits._utils.text import percent
from dgsplits.analysis.pages.report import page as reporting
from dgsplits.analysis.pages.report.sample import by_priority
from dgsplits.metrics.caveats import Kind
from dgsplits.splits.rule import Rule
from tests.pages.reading import SUMMARY, by_name, footnotes, numbers_after, ranks, slider_row
from tests.support.data import make_tree
from tests.support.generated import generated_predictions, generated_release, generated_table
from tests.support.pages import MARKUP, NARROW, cut_off_tables, fits_its_window, table_rows
from tests.support.sweeps import QUICK, sweep_file

ERM = "erm (frozen)"
SLIDER = "input[type=range]"
MEASURES = ("ip_accuracy", "oop_accuracy", "gap", "matched_gap")


@pytest.fixture(scope="module")
def runs(release, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    dgsplits.baselines.sweep(sweep_file(folder, release, seeds=[0, 1]), folder / "runs")
    return folder / "runs"


@pytest.fixture(scope="module")
def address(release, runs):
    return analysis.report(release, runs.with_name("report.html"), runs=runs).as_uri()


def plain(texts):
    return [text.partition(" †")[0] for text in texts]


def measures(result):
    return [percent(result[key]) for key in MEASURES]


def unnumbered(texts):
    """Each table numbers its own footnotes, so only how many a number has is the same in two."""
    return [re.sub(r"(?<=[†,])\d+", "", text) for text in texts]


def table_row(runs, **options):
    """What `baselines table` prints for the one method: IP, OOP, all, the gap and the matched gap."""
    tables = [
        dgsplits.baselines.table(runs, metric=metric, by="dataset", **options)
        for metric in ("accuracy", "gap", "matched_gap")
    ]
    accuracies, *gaps = ([entry.text for entry in table.laid_out()[0].rows[0][1:]] for table in tables)
    return unnumbered([*accuracies[:3], *(own[0] for own in gaps)])


def open_cell(page, label, domain):
    page.get_by_label(f"{label} in {domain}:").click()


def names_shown(page):
    return page.locator("#viewer .name bdi").all_inner_texts()


def test_it_opens_with_the_meaning_the_check_the_grid_and_the_tables_numbers(page, address, release, runs):
    page.goto(address)
    cards = page.locator("article > * > section").evaluate_all("cards => cards.map(card => card.classList[1])")
    assert cards == ["meaning", "check", "cells", "results"]
    assert "Out-of-pretraining" in page.inner_text(".meaning") and "class distance" in page.inner_text(".check")
    assert "alignment margin is that score minus" in page.inner_text(".meaning")
    table = release.table()
    sizes = [len(table.filter(label="blue", domain=domain, subset="oop")) for domain in ("art", "photo", "toon")]
    assert table_rows(page, ".heatmap")[0] == ["blue", *(f"{size} / 10" for size in sizes)]
    methods = by_name(page, SUMMARY)
    own = dgsplits.evaluate(release, table.select("id", prediction="zero_shot_label"))
    assert plain(methods["zero-shot"]) == [percent(own[key]) for key in (*MEASURES[:2], "all_accuracy", *MEASURES[2:])]
    assert unnumbered(methods[ERM]) == table_row(runs)
    assert by_name(page, ".accuracies") == {name: slider_row(row) for name, row in methods.items()}


def test_a_cell_shows_its_images_by_keyboard(page, address, release, runs):
    page.goto(address)
    page.focus(".cells .measure")
    for key in ("Tab", "ArrowDown", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    assert page.inner_text("#viewer h2") == "green in photo"
    cell = release.table().filter(label="green", domain="photo").sort("alignment_score")
    for subset in ("ip", "oop"):
        page.locator(f"[data-subset={subset}]").press("Enter")
        assert names_shown(page) == cell.filter(subset=subset)["id"].to_list()
    oop = len(cell.filter(subset="oop"))
    assert page.inner_text(".extent").startswith(f"{oop} OOP image") and f"other {10 - oop}" in page.inner_text(
        ".extent"
    )
    page.locator("[data-subset='']").press("Enter")
    assert names_shown(page) == cell["id"].to_list() and "All 10 images" in page.inner_text(".extent")
    page.locator("#viewer .copy").first.press("Enter")
    page.get_by_text("Copied").wait_for()
    assert page.evaluate("navigator.clipboard.readText()") == cell["id"][0]

    tile = page.locator("#viewer .open").first
    tile.press("Enter")
    page.keyboard.press("ArrowRight")
    assert page.inner_text("#closeup .name bdi") == cell["id"][1]
    assert page.locator("#closeup img").bounding_box()["width"] > 2 * tile.bounding_box()["width"]
    page.locator("#closeup img").evaluate("image => image.decode()")
    facts = {title: value.lstrip("✓✗ ") for title, value in table_rows(page, "#closeup")}
    assert facts["zero-shot"] == cell["zero_shot_label"][1]
    for seed, file in enumerate(sorted(runs.glob("*/photo/**/predictions.parquet"))):
        assert facts[f"erm (frozen), seed {seed}"] == pl.read_parquet(file).filter(id=cell["id"][1])["prediction"][0]
    assert seed == 1
    for key in ("Escape", "Escape"):
        page.keyboard.press(key)
    assert page.evaluate("document.activeElement.title").startswith("green in photo")

    page.select_option(".cells .measure", "Dropped images")
    page.get_by_role("button", name="Everything").click()
    page.click("[data-subset=mislabeled]")
    reasons = page.locator("figcaption", has_text="score below")
    assert reasons.count() == len(release.table().filter(subset="mislabeled")) > 0


def test_nothing_spills_over_a_narrow_screen(page, address):
    page.set_viewport_size(NARROW)
    page.goto(address)
    assert fits_its_window(page)
    open_cell(page, "red", "toon")
    page.click("[data-subset='']")
    assert fits_its_window(page)
    page.click("[data-layout=list]")
    page.locator("#viewer .open").first.click()
    assert page.locator("#closeup img").is_visible() and fits_its_window(page)


def test_a_double_click_opens_a_dialog_and_back_shuts_one_at_a_time(page, address):
    page.goto(address)
    page.evaluate("{ let now = 0; Date.now = () => now += 1000 }")  # only the count of clicks tells a double click
    dialogs = page.locator("dialog[open]")
    page.get_by_label("red in toon:").dblclick()
    expect(dialogs).to_have_count(1)
    page.locator("#viewer .open").first.dblclick()
    for still_open in (2, 1):
        expect(dialogs).to_have_count(still_open)
        page.go_back()
    expect(dialogs).to_have_count(0)
    assert page.url == address

    open_cell(page, "red", "toon")
    page.mouse.click(1, 1)
    page.wait_for_function("() => !history.state?.dialogs")
    page.go_back()
    assert page.url == "about:blank"


def test_choosing_a_domain_gives_that_domains_numbers(page, address, release, runs):
    page.goto(address)
    over_all = table_rows(page, ".accuracies")
    page.fill(SLIDER, "60")
    rule = page.inner_text(".flag").partition("=")[2]
    files = sorted(runs.glob("*/photo/**/predictions.parquet"))
    by_seed = [dgsplits.evaluate(release, file, thresholds=rule, partial=True) for file in files]
    page.select_option(".explorer .domain", "photo")
    assert page.inner_text(".scope") == "in photo" and [row[0] for row in table_rows(page, ".counts")] == ["photo"]
    means = {key: (by_seed[0][key] + by_seed[1][key]) / 2 for key in MEASURES}
    shown = by_name(page, ".accuracies")[ERM]
    (few,) = footnotes(page, ".explorer", Kind.FEW_ROWS)
    assert plain(shown) == measures(means) and all(few in numbers_after(text) for text in shown)
    page.select_option(".explorer .domain", index=0)
    page.get_by_role("button", name="Reset").click()
    assert table_rows(page, ".accuracies") == over_all


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """No pixels, and a domain whose scores are so high that its OOP empties first."""
    table = generated_table(1500, ["cat", "dog", "猫"], ["art", "high", "صورة"])
    table = table.with_columns(pl.col("alignment_score") + 0.03 * (pl.col("domain") == "high").cast(pl.Float32))
    return generated_release(tmp_path_factory.mktemp("large") / "large", {"large": table})


def test_the_slider_agrees_with_evaluate_marks_thin_cells_and_resets(page, large, tmp_path):
    predictions = generated_predictions(large.table(), 0)
    predictions.write_csv(file := tmp_path / "mine.csv")
    page.goto(analysis.report(large, tmp_path / "r.html", runs=file).as_uri())

    def lines():
        return [page.locator(f".histogram .{kind}").get_attribute("x1") for kind in ("threshold", "own-threshold")]

    at_start = table_rows(page, ".accuracies")
    line, own_line = lines()
    assert line == own_line
    (few,), (left_out,) = (footnotes(page, ".explorer", kind) for kind in (Kind.FEW_ROWS, Kind.DOMAINS_LEFT_OUT))
    marks = set()
    for stop in (0, 3, 12, 50, 99):
        page.fill(SLIDER, str(stop))
        result = dgsplits.evaluate(large, predictions, thresholds=page.inner_text(".flag").partition("=")[2])
        shown = by_name(page, ".accuracies")["mine"]
        assert plain(shown) == measures(result)
        sizes = [[parts[part]["rows"] for part in ("ip", "oop")] for parts in result["domains"].values()]
        counts = [[f"{size} †{few}" if size < 30 else str(size) for size in pair] for pair in sizes]
        assert [row[1:] for row in table_rows(page, ".counts")] == [
            ["empty" if text == f"0 †{few}" else text for text in pair] for pair in counts
        ]
        is_one_sided = result["gap"] is not None and any(0 in pair for pair in sizes)
        assert (left_out in numbers_after(shown[2])) == is_one_sided
        assert (few in numbers_after(shown[1])) == any(0 < oop < 30 for _, oop in sizes)
        marks |= {number for text in shown for number in numbers_after(text)}
        assert lines()[0] != own_line == lines()[1]
    assert marks >= {few, left_out}
    page.get_by_role("button", name="Reset").press("Enter")
    assert table_rows(page, ".accuracies") == at_start and lines() == [own_line] * 2
    page.press(SLIDER, "ArrowRight")
    assert float(lines()[0]) > float(own_line)


def test_the_best_is_marked_with_ties_and_a_partial_mean_is_left_out(page, large, tmp_path):
    perfect = large.table().select("id", prediction="label")
    files = [tmp_path / f"{name}.csv" for name in ("a", "b", "zero-shot")]
    for file, rows in zip(files, (perfect, perfect, perfect.filter(pl.col("id").str.starts_with("art"))), strict=True):
        rows.write_csv(file)
    page.goto(analysis.report(large, tmp_path / "r.html", runs=files).as_uri())
    bold = [row.locator("strong").count() for row in page.locator(f"{SUMMARY} tbody tr").all()]
    assert bold == [3, 3, 0, 0]
    assert ranks(page) == ["1", "1", "3", "-"]
    assert table_rows(page, SUMMARY)[3] == ["zero-shot.csv", *["-"] * 5]
    assert table_rows(page, ".by-domain")[3] == ["zero-shot.csv", "100.0", "-", "-", "-"]
    assert by_name(page, ".accuracies")["zero-shot.csv, on 1 of 3 domains"][0] == "100.0"
    page.select_option(".explorer .domain", "high")
    assert table_rows(page, ".accuracies")[3][1:] == ["-"] * 4


def test_a_method_on_other_rows_has_no_rank_and_keeps_its_marks_at_the_slider(page, large, tmp_path):
    half = large.table().select("id", prediction="label", method=pl.lit("half"), seed=0).gather_every(2)
    half.write_csv(file := tmp_path / "half.csv")
    dgsplits.baselines.import_runs(file, tmp_path / "runs", release=large, partial=True)
    page.goto(analysis.report(large, tmp_path / "r.html", runs=tmp_path / "runs").as_uri())
    methods = by_name(page, SUMMARY)
    assert ranks(page) == ["1", "-"] and next(iter(methods)) == "zero-shot"
    at_slider = by_name(page, ".accuracies")
    assert list(at_slider) == list(methods)
    assert at_slider["half (imported)"] == slider_row(methods["half (imported)"])


def test_a_page_keeps_within_its_size_and_says_what_is_a_sample(page, large, tmp_path, monkeypatch):
    whole = analysis.report(large, tmp_path / "r.html").stat().st_size
    monkeypatch.setattr(reporting, "PAGE_BYTES", whole - 50_000)
    path = analysis.report(large, tmp_path / "r.html")
    assert path.stat().st_size == pytest.approx(reporting.PAGE_BYTES, abs=200)
    page.goto(path.as_uri())
    open_cell(page, "猫", "صورة")
    cell = large.table().filter(label="猫", domain="صورة").sort("alignment_score")
    assert names_shown(page) == cell.filter(subset="oop")["id"].to_list()
    assert "sample" not in page.inner_text(".extent") and "holds no pixels" in page.inner_text(".extent")
    page.click("[data-subset=ip]")
    ip = cell.filter(subset="ip")["id"].to_list()
    shown = names_shown(page)
    assert f"This is a sample: {len(shown)} of {len(ip)} IP images" in page.inner_text(".extent")
    assert shown[0] == ip[0] and shown == [name for name in ip if name in shown]


def test_pictures_that_do_not_fit_leave_their_rows_in_the_list(page, release, tmp_path, monkeypatch):
    whole = analysis.report(release, tmp_path / "r.html").stat().st_size
    monkeypatch.setattr(reporting, "PAGE_BYTES", whole - 3_000)
    path = analysis.report(release, tmp_path / "r.html")
    page.goto(path.as_uri())
    page.get_by_role("button", name="Everything").click()
    page.click("[data-subset='']")
    pictures = page.locator(".tiles img").count()
    assert 45 < pictures < 90 and f"sample: {pictures} of 90" in page.inner_text(".extent")
    page.click("[data-layout=list]")
    assert len(names_shown(page)) == 90
    page.locator("#viewer .open").first.click()
    step = """() => [...Array(90)].map(() => {
        const first = document.querySelector("#closeup .content > *");
        document.querySelector("#closeup .next").click();
        return first.alt ? "picture" : first.textContent;
    })"""
    shown = page.evaluate(step)
    assert shown.count("picture") == pictures and sum("sample" in text for text in shown) == 90 - pictures


@settings(max_examples=10)
@given(st.integers(0, 99), st.integers(4, 300))
def test_any_sample_has_every_cell_and_spreads_over_each_subsets_scores(seed, count):
    rule = Rule(split=0.06)
    table = rule.apply(generated_table(300, ["a", "b"], ["x", "y"], seed))
    ranked = table.with_columns(rank=pl.col("alignment_score").rank("ordinal").over("label", "domain", "subset"))
    sample = by_priority(ranked, rule).head(count)
    assert sample.select("label", "domain").n_unique() == 4
    for (label, domain, subset), own in sample.group_by("label", "domain", "subset"):
        size = len(table.filter(label=label, domain=domain, subset=subset))
        steps = pl.Series([*own["rank"].sort(), size + 1]).diff()
        assert own["rank"].min() == 1 and steps.max() <= 3 * size / len(own) + 1


def test_other_thresholds_rescore_the_runs_as_a_table_on_that_split_would(page, release, runs, tmp_path, cli):
    sketchy = tmp_path / "sketchy"
    dgsplits.baselines.train(release, "zero-shot", sketchy, target="art", prompt=["a sketch of a {}"])
    out = tmp_path / "r.html"
    cli("report", release, "--out", out, "--runs", runs, "--runs", sketchy, "--thresholds", "matched:0.3")
    page.goto(out.as_uri())
    matched = dgsplits.resplit(release, tmp_path / "matched", thresholds="matched:0.3")
    (erm,) = (row for name, row in by_name(page, SUMMARY).items() if name.startswith("erm"))
    assert unnumbered(erm) == table_row(runs, release=matched)
    assert "30% of each cell" in page.inner_text("output") and "not the one stored" in page.inner_text("header")
    page.press(SLIDER, "ArrowRight")
    guesses = release.table().select("id", prediction="zero_shot_label")
    own = dgsplits.evaluate(release, guesses, thresholds="matched:0.35")
    methods = by_name(page, ".accuracies")
    assert plain(methods["zero-shot"]) == measures(own)
    assert any(re.fullmatch(r"zero-shot \(.*a sketch of a.*\), on 1 of 3 domains", name) for name in methods)


def test_a_cwdg_report_marks_the_held_out_cells_and_pools_its_numbers(page, cwdg_release, tmp_path):
    dgsplits.baselines.train(cwdg_release, "erm", tmp_path / "runs" / "erm", **QUICK)
    page.goto(analysis.report(cwdg_release, tmp_path / "r.html", runs=tmp_path / "runs").as_uri())
    assignment = cwdg_release.manifest.configs["toys"].assignment
    held_out = page.locator("button.held-out").evaluate_all("cells => cells.map(cell => cell.title.split(':')[0])")
    assert held_out == [f"{label} in {domain}" for label, domain in sorted(assignment.items())]
    assert page.locator("button.held-out").all_inner_texts() == ["10 test"] * 3
    assert cwdg_release.manifest.configs["toys"].counts["test"] == 30
    page.locator("button.held-out").first.click()
    assert len(names_shown(page)) == 10
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Everything").click()
    assert sorted(names_shown(page)) == sorted(cwdg_release.table().filter(split="test")["id"])
    page.keyboard.press("Escape")
    domain = min(assignment.values())
    page.select_option(".explorer .domain", domain)
    guesses = cwdg_release.table().filter(split="test", domain=domain).select("id", prediction="zero_shot_label")
    in_domain = dgsplits.evaluate(cwdg_release, guesses, partial=True)
    assert plain(by_name(page, ".accuracies")["zero-shot"]) == measures(in_domain)
    page.select_option(".explorer .domain", index=0)
    erm = by_name(page, SUMMARY)[ERM]
    assert unnumbered(erm) == table_row(tmp_path / "runs") and by_name(page, ".accuracies")[ERM] == slider_row(erm)


def test_a_report_on_several_configs_has_the_table_across_them(page, release, tmp_path):
    two = dgsplits.cwdg(release, tmp_path / "cwdg", seeds=[0, 1])
    for config in two.configs:
        dgsplits.baselines.train(two, "erm", tmp_path / "runs" / config, config=config, **QUICK)
    page.goto(analysis.report(two, tmp_path / "r.html", runs=tmp_path / "runs").as_uri())
    page.get_by_role("button", name="Results across configs").click()
    (grid,) = dgsplits.baselines.table(tmp_path / "runs").laid_out()
    assert table_rows(page, ".methods") == [[entry.text for entry in grid.rows[0]]]


def test_names_stay_text_on_both_pages(page, tiny_siglip, tmp_path):
    tree = make_tree(tmp_path / "data", [MARKUP, "__proto__"], [MARKUP, "_c"])
    made = dgsplits.build(tree, tmp_path / "out", model=tiny_siglip, prompt=["</script><img src=x> {}"])
    made.table().select("id", prediction="label").write_csv(file := tmp_path / f"{MARKUP}.csv")
    page.goto(analysis.report(made, tmp_path / "r.html", runs=file).as_uri())
    assert table_rows(page, ".counts")[0][0] == MARKUP and MARKUP in by_name(page, SUMMARY)
    page.locator(".heatmap td button").first.click()
    page.locator("#viewer .open").first.click()
    assert page.inner_text("#viewer h2") == f"{MARKUP} in {MARKUP}"
    assert [MARKUP, f"✓ {MARKUP}"] in table_rows(page, "#closeup") and page.locator("img[src=x]").count() == 0
    page.goto(analysis.audit_page(made, tmp_path / "a.html").as_uri())
    page.wait_for_selector("#overview button")
    asked = {page.keyboard.press("ArrowRight") or page.inner_text("#question") for _ in range(8)}
    assert f"Is “{MARKUP}” the right label?" in asked


def test_each_config_has_its_part_and_a_large_grid_can_be_searched(page, tmp_path):
    tables = {
        "few": generated_table(50, ["a", "b"], ["x", "y"]),
        "many": generated_table(900, [f"class {n}" for n in range(20)], [f"地点 {n}" for n in range(30)]),
    }
    page.set_viewport_size(NARROW)
    page.goto(analysis.report(generated_release(tmp_path / "two", tables), tmp_path / "r.html").as_uri())
    assert len(table_rows(page, ".heatmap")) == 2
    page.get_by_role("button", name="many").click()
    page.get_by_role("searchbox").fill("Class 19")
    (row,) = table_rows(page, ".heatmap")
    filled = tables["many"].filter(label="class 19")["domain"].n_unique()
    assert (row[0], row.count("·")) == ("class 19", 30 - filled) and fits_its_window(page)


def test_reports_without_pixels_or_scores(page, tree, release, tmp_path):
    def pictures(path):
        return json.loads(re.search(r'id="page">(.*?)</script>', path.read_text())[1])["pictures"]

    bare = dgsplits.resplit(release, tmp_path / "bare", store_images=False)
    assert not pictures(analysis.report(bare, tmp_path / "r.html", figures=tmp_path / "figures"))
    assert len(list((tmp_path / "figures").glob("toys-*.pdf"))) == 5
    assert len(pictures(analysis.report(bare, tmp_path / "r.html", images=tree))) == 90
    page.goto(analysis.report(dgsplits.cwdg(tree, tmp_path / "raw"), tmp_path / "r.html").as_uri())
    page.locator("button.held-out").first.click()
    assert page.inner_text(".extent") == "All 10 images, by name." and page.locator(".tiles img").count() == 10


def test_no_number_of_a_table_is_cut_off_at_any_width(page, address):
    for width in (1300, 1040, 390):
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(address)
        assert cut_off_tables(page) == []
    titles = page.locator(f"{SUMMARY} tbody tr").first.locator("td")
    shown = titles.evaluate_all("cells => cells.map(cell => getComputedStyle(cell, '::before').content)")
    assert shown == ['"IP"', '"OOP"', '"All"', '"Gap"', '"Matched gap"']


@pytest.mark.parametrize(("rows", "verdict"), [(120, "too few images"), (1200, "finds no fault")])
def test_a_sound_split_is_not_called_faultless_on_a_few_images(rows, verdict, tmp_path):
    table = generated_table(rows, ["a", "b"], ["x", "y"])
    made = generated_release(tmp_path / "r", {"data": table})
    assert verdict in analysis.report(made, tmp_path / "r.html", thresholds="matched").read_text("utf-8")


def test_runs_of_the_other_kind_are_named_without_alarm(release, cwdg_release, runs, tmp_path, cli):
    dgsplits.baselines.train(cwdg_release, "erm", tmp_path / "cwdg", **QUICK)
    both = ["--runs", runs, "--runs", tmp_path / "cwdg", "--out", tmp_path / "r.html"]
    for shown, other_kind in ((release, "the 1 CWDG run(s)"), (cwdg_release, "non-CWDG run(s)")):
        said = cli("report", shown, *both).err
        assert other_kind in said and "other data" not in said
