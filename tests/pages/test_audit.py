"""The audit: its page in headless Chromium, and the verdicts that it saves."""

import itertools
import json
import shlex

import polars as pl
import pytest
from playwright.sync_api import Page, expect

import dgsplits
from dgsplits import DgsplitsError, analysis
from dgsplits.release.summary import dominant_dropped_class
from tests.support.data import put
from tests.support.pages import NARROW, fits_its_window

SECONDS = itertools.count(1_700_000_000)


@pytest.fixture(scope="module")
def address(release, tmp_path_factory):
    """A page of four images."""
    return analysis.audit_page(release, tmp_path_factory.mktemp("a") / "a.html", per_interval=4, edges=[-1, 1]).as_uri()


@pytest.fixture(autouse=True)
def pages_that_have_started(monkeypatch):
    """The page's script ends only after the page has loaded."""

    def then_wait(navigate):
        return lambda page, *address: (
            navigate(page, *address),
            page.wait_for_selector("#overview button", state="attached"),
        )

    for name in ("goto", "reload"):
        monkeypatch.setattr(Page, name, then_wait(getattr(Page, name)))


def look(page):
    """Let a second pass. Otherwise, the page's clock stands still."""
    page.evaluate(f"void (Date.now = () => {1000 * next(SECONDS)})")


def press(page, *keys):
    for key in keys:
        look(page)
        page.keyboard.press(key)


def overview(page):
    return " | ".join(page.locator("#overview button").all_inner_texts())


def save(page, file):
    with page.expect_download() as download:
        press(page, "s")
    download.value.save_as(file)
    return [json.loads(line) for line in file.read_text().splitlines()]


def test_an_audit_by_keyboard_gives_rates_and_a_new_version(page, release, tmp_path, cli, monkeypatch):
    def run_next(printed):
        return cli(*shlex.split(printed.partition("Next: dgsplits")[2])).out

    monkeypatch.chdir(tmp_path)
    printed = cli("audit", "sample", release, "--out", "a.html", "--per-interval", 4, "--edges=-1,1").out
    page.goto((tmp_path / "a.html").as_uri())
    press(page, "w", "w", "ArrowLeft", "r")
    expect(page.locator("#status")).to_contain_text("replaces the answer “wrong”")
    page.reload()
    press(page, "r", "u")
    given = save(page, file := tmp_path / "verdicts.jsonl")
    assert [row["verdict"] for row in given] == ["wrong", "right", "right", "unsure"]
    assert analysis.audit_rates(release, file).table.row(0)[:7] == (-1, 1, 90, 3, 1, 1, 1 / 3)
    printed = run_next(printed)
    assert "rate (%)" in printed and " 33.3 " in printed
    run_next(printed)
    marked = dgsplits.verify("audited").table().filter(id=given[0]["id"])
    assert marked.select("subset", "verdict").row(0) == ("mislabeled", "wrong")


def test_an_older_tab_keeps_the_answers_of_a_newer_one(page, address, tmp_path):
    page.goto(address)
    newer = page.context.new_page()
    newer.goto(address)
    press(newer, "ArrowRight", "w", "u")
    expect(page.locator("#place")).to_contain_text("2 answered")
    press(page, "r")
    expect(page.locator("#place")).to_contain_text("image 4 of 4")
    expect(newer.locator("#place")).to_contain_text("3 answered")
    assert [row["verdict"] for row in save(newer, tmp_path / "v.jsonl")] == ["right", "wrong", "unsure", None]


@pytest.mark.parametrize(
    "refusal",
    [
        "Object.defineProperty(window, 'localStorage', {get() { throw new DOMException('', 'SecurityError') }})",
        "Storage.prototype.setItem = (key) => { if (!key.endsWith('probe')) throw new DOMException('', 'Quota') }",
    ],
    ids=["blocked", "full"],
)
def test_refused_storage_is_admitted_and_the_answers_can_still_be_saved(page, address, tmp_path, refusal):
    page.add_init_script(refusal)
    page.goto(address)
    assert page.locator("#forgotten").is_visible() == ("SecurityError" in refusal)
    press(page, "w", "r")
    assert "refuses to store" in page.inner_text("header") and "remembers" not in page.inner_text("header")
    may_leave = "dispatchEvent(new Event('beforeunload', {cancelable: true}))"
    assert not page.evaluate(may_leave)
    assert [row["verdict"] for row in save(page, tmp_path / "v.jsonl")] == ["wrong", "right", None, None]
    assert page.evaluate(may_leave)


def test_a_double_click_or_press_marks_one_image_on_a_narrow_screen(page, address):
    page.set_viewport_size(NARROW)
    page.goto(address)
    page.evaluate("{ let now = 0; Date.now = () => now += 400 }")  # even a slow one
    page.get_by_role("button", name="Wrong W").dblclick()
    assert overview(page) == "1 W | 2 | 3 | 4"
    press(page, "r")
    page.keyboard.press("r")
    assert overview(page) == "1 W | 2 R | 3 | 4"
    assert "not been marked" in page.inner_text("#status") and fits_its_window(page)


def test_a_skipped_image_comes_back_and_an_answer_can_be_cleared(page, address):
    page.goto(address)
    press(page, "s")
    assert "no answer to save" in page.inner_text("#status")
    press(page, "ArrowRight", "r", "r", "r")
    assert "image 1 of 4" in page.inner_text("#place")
    page.get_by_label("Image 3: right").click()
    press(page, "c", "n", "w")
    page.reload()
    assert overview(page) == "1 W | 2 R | 3 | 4 R" and "image 3 of 4" in page.inner_text("#place")


def test_a_double_click_in_the_overview_presses_nothing_that_scrolls_under_it(page, address):
    page.set_viewport_size({"width": 390, "height": 420})
    page.goto(address)
    press(page, "w", "r")
    number = page.get_by_label("Image 1: wrong")
    number.click()
    # The first click scrolled the page. Whichever button the second lands on, it must do nothing.
    for name in ("Clear answer", "Right R", "Back"):
        page.get_by_role("button", name=name).scroll_into_view_if_needed()
        box = page.get_by_role("button", name=name).bounding_box()
        look(page)
        page.mouse.move(box["x"] + 5, box["y"] + 5)
        page.mouse.down(click_count=2)
        page.mouse.up(click_count=2)
        assert overview(page) == "1 W | 2 R | 3 | 4" and "image 1 of 4" in page.inner_text("#place")
    look(page)
    page.get_by_role("button", name="Clear answer").click()
    assert overview(page) == "1 | 2 R | 3 | 4" and "It was marked wrong" in page.inner_text("#status")


@pytest.mark.parametrize("is_reloaded", [False, True])
@pytest.mark.parametrize(
    ("keys", "corrected"),
    [("ArrowRight r ArrowRight r r", "1 W | 2 R | 3 | 4 R"), ("ArrowRight r r r r", "1 W | 2 R | 3 R | 4 R")],
    ids=["one is left", "none is left"],
)
def test_back_returns_to_the_skipped_image_that_was_just_answered(page, address, keys, corrected, is_reloaded):
    page.goto(address)
    press(page, *keys.split())
    if is_reloaded:
        page.reload()
    press(page, "ArrowLeft", "w")
    assert overview(page) == corrected


def test_a_stray_key_changes_nothing_after_a_click_or_after_the_last_image(page, address):
    page.goto(address)
    page.get_by_role("button", name="Wrong W").click()
    press(page, "Space", "Enter")
    assert overview(page) == "1 W | 2 | 3 | 4"
    press(page, "r", "r", "r", "u", "c")
    assert overview(page) == "1 W | 2 R | 3 R | 4 R" and page.locator("#finished").is_visible()


def test_a_page_that_is_closed_after_a_handover_reopens_for_the_new_labeller(page, address):
    page.goto(address)
    press(page, "w")
    bookmark = page.url
    page.get_by_role("button", name="New labeller").press("Enter")
    press(page, "Space", "Enter")
    reopened = page.context.new_page()
    page.close()
    reopened.goto(bookmark)
    assert reopened.locator("#labeller option").evaluate_all("all => all.map(one => one.value)") == ["1", "2"]
    press(reopened, "r")
    assert reopened.input_value("#labeller") == "2" and overview(reopened) == "1 R | 2 | 3 | 4"
    reopened.select_option("#labeller", "1")
    assert overview(reopened) == "1 W | 2 | 3 | 4"


def test_the_labeller_stays_in_view_and_covers_no_question(page, address):
    page.set_viewport_size({"width": 390, "height": 300})
    page.goto(address)
    page.get_by_role("button", name="New labeller").scroll_into_view_if_needed()
    expect(page.locator("#place")).to_be_in_viewport(ratio=1)
    page.get_by_role("button", name="New labeller").click()
    line = page.locator("#place").bounding_box()
    assert 0 <= line["y"] <= page.locator("#question").bounding_box()["y"] - line["height"]


def test_each_quick_click_on_back_counts(page, address):
    page.goto(address)
    press(page, "r", "r", "r")
    page.get_by_role("button", name="Back").click(click_count=3)
    assert page.inner_text("#overview [aria-current=true]") == "1 R"


def test_a_second_labeller_starts_afresh_and_erases_nothing(page, address):
    page.goto(address)
    press(page, "w", "w")
    second = page.context.new_page()
    second.goto(address)
    second.get_by_role("button", name="New labeller").dblclick()
    press(second, "r")
    assert overview(second) == "1 R | 2 | 3 | 4" and second.locator("#labeller option").count() == 2
    page.reload()
    assert overview(page) == "1 W | 2 W | 3 | 4"
    second.select_option("#labeller", "1")
    assert overview(second) == "1 W | 2 W | 3 | 4"


def test_rates_list_the_intervals_that_have_no_answer(page, release, tmp_path):
    cuts = release.table()["alignment_score"].quantile([0.3, 0.6])
    page.goto(analysis.audit_page(release, tmp_path / "a.html", per_interval=1, edges=[-1, *cuts, 1]).as_uri())
    press(page, "w")
    save(page, file := tmp_path / "v.jsonl")
    found = analysis.audit_rates(release, file)
    assert found.table["images"].sum() == 90 and found.table["rate"].sort().to_list() == [None, None, 1]
    assert "has no rate" in str(found)
    unheard = found.table.filter(judged=0)["images"].sum()
    assert f"says nothing of {unheard} of its images" in str(analysis.audit_rates(release, file, edges=[-1, 1]))
    assert "outside these intervals" in str(analysis.audit_rates(release, file, edges=cuts))


def test_a_file_of_verdicts_is_read_as_spreadsheets_save_it_or_refused_with_its_cause(release, tmp_path):
    name = release.table()["id"][0]
    commas = put(tmp_path / "v.csv", f"id;verdict;low;high\n{name};wrong;-0,9;0,9\nTotal;;-5;5".encode())
    assert analysis.audit_rates(release, commas).table.row(0)[:2] == (-0.9, 0.9)
    for content, cause in (("", "is empty"), (f"id,verdict,low\n{name},wrong,x", "line 2: low must be a score")):
        with pytest.raises(DgsplitsError, match=cause):
            analysis.audit_rates(release, put(tmp_path / "v.csv", content.encode()))


def test_verdicts_bring_a_row_back_survive_a_resplit_and_are_checked(release, tmp_path):
    dropped = release.table().filter(subset="mislabeled")["id"][0]
    kept = analysis.apply_audit(
        release, put(tmp_path / "v.csv", f"id;verdict\n{dropped};Right".encode()), tmp_path / "a"
    )
    rule = release.manifest.thresholds
    again = dgsplits.resplit(kept, tmp_path / "b", thresholds=(rule.low, rule.split, None))
    assert again.table().filter(pl.col("verdict").is_not_null()).select("id", "subset").rows() == [(dropped, "oop")]
    for line, cause in (
        (f"{dropped},maybe", "not right, wrong"),
        ("x,wrong", "id is not in"),
        (f"{dropped},wrong\n{dropped},right", "two different"),
    ):
        with pytest.raises(DgsplitsError, match=cause):
            analysis.audit_rates(release, put(tmp_path / "v.csv", f"id,verdict\n{line}".encode()))


def test_wider_intervals_weigh_each_verdict_by_its_own_interval(release, tmp_path):
    rows = release.table().sort("alignment_score")
    cut = rows["alignment_score"][9]
    lines = f"id,verdict,low,high\n{rows['id'][0]},wrong,-1,{cut}\n{rows['id'][-1]},right,{cut},1"
    rates = analysis.audit_rates(release, put(tmp_path / "v.csv", lines.encode()), edges=[-1, 1]).table
    assert rates.select("judged", "rate").row(0) == (2, pytest.approx(9 / 90))


def test_rows_that_a_verdict_dropped_are_not_blamed_on_the_prompt():
    table = pl.DataFrame({"label": ["cat"] * 3, "subset": ["mislabeled"] * 3})
    assert dominant_dropped_class(table.with_columns(verdict=pl.lit(None, pl.String))) == ("cat", 3, 3)
    assert dominant_dropped_class(table.with_columns(verdict=pl.lit("wrong"))) is None
