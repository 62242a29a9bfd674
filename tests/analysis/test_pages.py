"""The report and the audit page, in headless Chromium."""

import json
import os
import shutil

import polars as pl
import pytest
from playwright.sync_api import sync_playwright

import dgsplits
from dgsplits import DgsplitsError, analysis
from dgsplits.analysis.gaps import MEASURES
from tests.support.data import make_tree, put
from tests.support.sweeps import sweep_file

QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture
def page():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not program and not os.environ.get("CI"):
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        browser, faults = playwright.chromium.launch(executable_path=program, args=QUIET), []
        opened = browser.new_context(offline=True).new_page()
        opened.on("pageerror", lambda error: faults.append(error))
        opened.on(
            "request", lambda request: request.url.startswith(("file:", "data:", "blob:")) or faults.append(request.url)
        )
        yield opened
        browser.close()
    assert not faults


def cells(page, selector):
    return [row.split("\t") for row in page.locator(f"{selector} tbody tr").all_inner_texts()]


def test_the_slider_starts_at_the_release_and_moves_counts_and_accuracies(page, release, tmp_path, cli):
    dgsplits.baselines.sweep(sweep_file(tmp_path, release), tmp_path / "runs")
    cli("report", release, "--out", tmp_path / "r.html", "--runs", tmp_path / "runs", "--figures", tmp_path / "figures")
    page.goto((tmp_path / "r.html").as_uri())
    table, means = (
        release.table(),
        {c.table: c.mean for c in dgsplits.baselines.table(tmp_path / "runs").cells if c.column == "mean"},
    )
    assert cells(page, ".counts")[0] == [
        "art",
        *(str(len(table.filter(domain="art", subset=s))) for s in ("ip", "oop")),
    ]
    assert cells(page, ".accuracies")[1][:3] == [
        "erm (frozen)",
        f"{100 * means['ip']:.1f}",
        f"{100 * means['oop']:.1f}",
    ]
    page.locator("input[type=range]").press("Home")
    assert [row[2] for row in cells(page, ".counts")] == ["0"] * 3 and cells(page, ".accuracies")[1][2] == "-"
    assert page.locator("figcaption", has_text="score below").count() >= len(table.filter(subset="mislabeled")) > 0
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert len(list((tmp_path / "figures").glob("toys-*.pdf"))) == 5


def test_a_matched_report_keeps_the_releases_own_zero_shot_row(page, release, tmp_path, cli):
    run = tmp_path / "runs" / "sketchy"
    dgsplits.baselines.train(release, "zero-shot", run, target="art", prompt=["a sketch of a {}"])
    release.table().select("id", prediction="label").write_csv(file := tmp_path / "zero-shot.csv")
    cli("report", release, "--out", tmp_path / "r.html", "--runs", run, "--runs", file, "--thresholds", "matched:0.3")
    page.goto((tmp_path / "r.html").as_uri())
    own = dgsplits.evaluate(
        release, release.table().select("id", prediction="zero_shot_label"), thresholds="matched:0.3"
    )
    first, second, third = cells(page, ".accuracies")
    assert first == ["zero-shot", *(f"{100 * own[key]:.1f}" for key in MEASURES), "*"]
    assert second[:3] == ["zero-shot.csv", "100.0", "100.0"]
    assert third[0] == "zero-shot (prompt=['a sketch of a {}']), on 1 of 3 domains"
    assert cells(page, ".counts")[0][2] == str(own["domains"]["art"]["oop"]["rows"])
    assert "lowest 30%" in page.inner_text("output") and "The class distance between" in page.inner_text("body")


def test_names_stay_text_on_both_pages(page, tiny_siglip, tmp_path):
    hostile = "<img src=x onerror=alert(1)>$^_${{7*7}}<!--<script>"
    made = dgsplits.build(
        make_tree(tmp_path / "data", [hostile, "b"], [hostile, "_c"]),
        tmp_path / "out",
        model=tiny_siglip,
        wording={"_c": "</script>"},
    )
    page.goto(analysis.report(dgsplits.cwdg(made, tmp_path / "cwdg"), tmp_path / "r.html").as_uri())
    assert (
        cells(page, ".counts")[0][0] == hostile
        and page.locator("td.test").count() == 2
        and page.locator("img[src=x]").count() == 0
    )
    page.goto(analysis.audit_page(made, tmp_path / "a.html").as_uri())
    asked = {page.keyboard.press("r") or page.inner_text("#question") for _ in range(8)}
    assert f"Is “{hostile}” the right label?" in asked


def test_reports_without_pixels_or_scores(tree, release, tmp_path):
    bare = dgsplits.resplit(release, tmp_path / "bare", store_images=False)
    assert "image/jpeg" not in analysis.report(bare, tmp_path / "r.html").read_text()
    assert "image/jpeg" in analysis.report(bare, tmp_path / "r.html", images=tree).read_text()
    assert "Held-out cells" in analysis.report(dgsplits.cwdg(tree, tmp_path / "raw"), tmp_path / "r.html").read_text()


def test_an_audit_by_keyboard_gives_rates_and_a_new_version(page, release, tmp_path, cli):
    cli("audit", "sample", release, "--out", tmp_path / "a.html", "--per-interval", 4, "--edges=-1,1")
    page.goto((tmp_path / "a.html").as_uri())
    for key in ("w", "w", "ArrowLeft", "r"):
        page.keyboard.press(key)
    page.reload()
    for key in "ru":
        page.keyboard.press(key)
    with page.expect_download() as download:
        page.keyboard.press("s")
    download.value.save_as(file := tmp_path / "verdicts.jsonl")
    given = [json.loads(line) for line in file.read_text().splitlines()]
    assert [row["verdict"] for row in given] == ["wrong", "right", "right", "unsure"]
    assert analysis.audit_rates(release, file).table.row(0)[:7] == (-1, 1, 90, 3, 1, 1, 1 / 3)
    assert "0.3333" in cli("audit", "rates", release, file).out
    cli("audit", "apply", release, file, "--out", tmp_path / "next")
    assert dgsplits.verify(tmp_path / "next").table().filter(id=given[0]["id"]).select("subset", "verdict").row(0) == (
        "mislabeled",
        "wrong",
    )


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
