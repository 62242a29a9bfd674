"""`analyze controls`, on drawn stripes whose hardness is known."""

import html
import shutil

import numpy as np
import polars as pl
import pytest
from PIL import Image

import dgsplits
from dgsplits._utils.files import bytes_digest, cache_dir
from dgsplits._utils.text import percent
from dgsplits.analysis.control_study.conclusion import Verdict
from dgsplits.analysis.control_study.probes import Probe
from dgsplits.analysis.control_study.study import beside_controls
from dgsplits.analysis.split_view import SplitView
from dgsplits.release.embeddings import Embeddings
from tests.support.data import encoded, put
from tests.support.generated import generated_release, generated_table
from tests.support.processes import ROOT
from tests.support.sweeps import QUICK

CLASSES = ["across", "down"]
pytestmark = pytest.mark.usefixtures("empty_cache")


@pytest.fixture(scope="module")
def stripes(tmp_path_factory):
    """A release without pixels, and its images. Half of the OOP rows mislead any learner, and half only the scorer."""
    folder = tmp_path_factory.mktemp("stripes")
    generator = np.random.default_rng(0)
    labels, places = np.arange(480) % 2, np.arange(480) // 2 % 8
    shown = np.where(places == 0, 1 - labels, labels)
    digests = []
    for number, direction in enumerate(shown):
        pixels = (generator.integers(60, size=(16, 16)) + 150 * (np.arange(16) % 4 < 2)).astype(np.uint8)
        data = encoded(Image.fromarray(pixels if direction else pixels.T))
        digests.append(bytes_digest(put(folder / "images" / f"{number}.png", data).read_bytes()))
    seen = np.where(places < 2, 1 - labels, labels)
    margins = np.where(places < 2, -0.01, 0.01) + generator.normal(0, 0.001, 480)
    table = pl.DataFrame(
        {
            "id": [f"{number:03d}" for number in range(480)],
            "sha256": digests,
            "label": pl.Series(CLASSES).gather(labels),
            "domain": ["left"] * 240 + ["right"] * 240,
            "alignment_score": (0.05 + margins).astype(np.float32),
            "alignment_margin": margins.astype(np.float32),
            "zero_shot_label": pl.Series(CLASSES).gather(seen),
        }
    )
    embeddings = Embeddings(np.eye(2)[seen] + generator.normal(0, 0.05, (480, 2)), np.eye(2), 10.0)
    return generated_release(folder / "release", {"stripes": table}, {"stripes": embeddings}), folder / "images"


def by_kind(finding):
    return {row["kind"]: row for row in finding.table.to_dicts()}


def test_the_numbers_are_those_planted_and_those_of_compare(stripes, tmp_path):
    release, images = stripes
    mine = release.table().select(
        "id", prediction=pl.when(pl.col("id") < "040").then(pl.lit("down")).otherwise("label")
    )
    mine.write_csv(tmp_path / "mine.csv")
    finding = dgsplits.analysis.controls(release, tmp_path / "mine.csv", images=images)
    rows = by_kind(finding)
    assert finding.table["learner"].to_list() == ["generated", "edges", "a random split", "zero-shot", "mine"]
    assert rows["scorer"]["gap"] == 1 and rows["control"]["gap"] == pytest.approx(0.5, abs=0.1)
    assert rows["control"]["difference_high"] < 0 and rows["chance"]["gap_low"] < 0 < rows["chance"]["gap_high"]
    scored = dgsplits.evaluate(release, mine)
    assert [rows["method"][key] for key in ("gap", "gap_low", "gap_high")] == [
        scored["gap"],
        *scored["intervals"]["gap"],
    ]
    scorer = release.table().select("id", prediction="zero_shot_label")  # which is what its probe answers here
    compared = dgsplits.compare(release, mine, scorer, metric="gap")["gap"]
    assert [rows["method"][f"difference_{end}"] for end in ("low", "high")] == pytest.approx(compared["interval"])
    assert str(finding).endswith(finding.sentence) and finding.verdict is Verdict.SCORER_LOSES_MORE


def test_the_command_asks_for_pixels_and_saves_its_figure(stripes, tmp_path, cli):
    release, images = stripes
    assert "--images" in cli("analyze", "controls", release, fails=True).err
    said = cli("analyze", "controls", release, "--images", images, "--figures", tmp_path / "figures").out
    assert "control: edges" in said and "∞" in said and (tmp_path / "figures" / "controls.pdf").is_file()


def test_a_split_cannot_be_judged_by_its_own_control(stripes, tmp_path):
    release, images = stripes
    split = dgsplits.resplit(release, tmp_path / "split", thresholds="matched", control="edges", images=images)
    finding = dgsplits.analysis.controls(split)
    assert finding.verdict is Verdict.ONLY_LEVELLED and "only another control" in str(finding)
    assert by_kind(finding)["scorer"]["gap_low"] > 0.3 > by_kind(finding)["control"]["gap_high"]
    assert "made to level edges" in " ".join(finding.figure.get_supxlabel().split())
    assert dgsplits.analysis.controls(split, thresholds="matched").table.equals(finding.table)


def test_a_run_on_one_domain_meets_the_scorer_on_its_own_rows(release, tiny_resnet, tmp_path):
    dgsplits.baselines.train(release, "erm", tmp_path / "run", target="art", **QUICK)
    finding = dgsplits.analysis.controls(
        release, tmp_path / "run", control=["edges", tiny_resnet], thresholds="matched"
    )
    edges, model = finding.table.filter(kind="control")["learner"]
    assert edges == "edges" and model.startswith(tiny_resnet.name)
    run = by_kind(finding)["method"]
    assert run["learner"].endswith("on 30 of 90 rows")
    assert run["gap"] == dgsplits.evaluate(release, tmp_path / "run", thresholds="matched")["gap"]
    assert {"one_seed", "frozen", "few_rows"} <= {caveat.code for caveat in finding.caveats}


def test_an_adopted_split_has_controls_but_no_scorer():
    finding = dgsplits.analysis.controls(ROOT / "tests" / "fixtures" / "format-2" / "adopted")
    assert finding.table["kind"].to_list() == ["control", "chance"] and finding.verdict is Verdict.NO_SCORER


def test_a_release_with_no_gap_is_refused(release, cwdg_release, cli):
    assert "IP/OOP release" in cli("analyze", "controls", cwdg_release, fails=True).err
    assert "no gap" in cli("analyze", "controls", release, "--thresholds", "none,-1,none", fails=True).err


@pytest.fixture(scope="module")
def view(tmp_path_factory):
    table = generated_table(3000, CLASSES, ["x", "y"])
    return SplitView.of(generated_release(tmp_path_factory.mktemp("view"), {"toys": table}), "matched")


@pytest.mark.parametrize(
    ("accuracies", "verdict", "rival"),
    [
        ([(0.9, 0.9), (0.8, 0.6)], "NO_CLEAR_LOSS", 1),
        ([(0.7, 0.95), (0.8, 0.6)], "BETTER_ON_OOP", 1),
        ([(0.2, 0.2), (0.8, 0.6)], "SCORER_GUESSES", 1),
        ([(0.4, 0.1), (0.8, 0.8)], "SCORER_GUESSES", 1),
        ([(0.99, 0.8), (0.5, 0.5)], "CONTROL_GUESSES", 1),
        ([(0.99, 0.8), (0.8, 0.8)], "SCORER_LOSES_MORE", 1),
        ([(0.99, 0.8), (0.8, 0.8), (0.9, 0.7), (0.5, 0.5)], "CONTROL_LOSES_TOO", 2),
        ([(0.99, 0.8), (0.8, 0.8), (0.5, 0.1)], "CONTROL_LOSES_MORE", 2),
        ([(0.999, 0.9), (0.8, 0.6)], "CONTROL_LOSES_MORE", 1),
        ([(0.8, 0.6), (0.8, 0.6)], "CONTROL_LOSES_TOO", 1),
        ([(0.99, 0.96), (0.7, 0.68)], "UNDECIDED", 1),
        ([(0.99, 0.96), (0.7, 0.68), (0.99, 0.96)], "CONTROL_LOSES_TOO", 2),
    ],
)
def test_the_answer_claims_what_the_intervals_show(view, accuracies, verdict, rival):
    table = view.table("toys")
    place = (pl.row_index().rank() / pl.len()).over("domain", "subset")
    probes = []
    for number, (ip, oop) in enumerate(accuracies):
        is_right = (1 - place if number else place) <= pl.when(subset="ip").then(ip).otherwise(oop)
        answers = table.select(pl.when(is_right).then("label").otherwise(pl.lit("neither"))).to_series().to_list()
        probes.append(Probe(str(number), "control" if number else "scorer", None, answers))
    finding = beside_controls(view, "toys", probes, [])
    assert finding.verdict is Verdict[verdict]
    assert finding.rows[0][3] in finding.sentence and finding.rows[rival][3] in finding.sentence
    row = finding.table.row(rival, named=True)
    assert ("control's is larger" in finding.sentence) == (row["difference_low"] > 0)
    assert ("scorer's is larger" in finding.sentence) == (row["difference_high"] < 0)
    assert percent(abs(row["difference"])) in finding.sentence


def test_the_report_shows_the_controls_of_its_file_whatever_the_cache_holds(stripes, tmp_path, cli):
    release, images = stripes
    file = tmp_path / "controls.json"
    cli("analyze", "controls", release, "--images", images, "--out", file)
    assert 'class="answer"' not in dgsplits.analysis.report(release, tmp_path / "before.html").read_text()
    split = dgsplits.resplit(release, tmp_path / "split", thresholds="matched:0.13", control="edges")
    sentence = dgsplits.analysis.controls(split).sentence
    shutil.rmtree(cache_dir("embeddings"))
    cli("report", split, "--controls", file, "--out", tmp_path / "after.html")
    page = (tmp_path / "after.html").read_text()
    assert sentence in html.unescape(page)
    assert "13.3% of the kept rows" in page and "matched:0.3 --control edges" in page


def test_controls_of_other_images_and_other_files_are_refused(stripes, release, tmp_path, cli):
    file = tmp_path / "controls.json"
    assert ".json" in cli("analyze", "controls", release, "--out", tmp_path, fails=True).err
    dgsplits.analysis.controls(release, thresholds="matched", out=file)
    with pytest.raises(dgsplits.DgsplitsError, match="one --controls file"):
        dgsplits.analysis.report(release, tmp_path / "r.html", controls=[file, shutil.copy(file, tmp_path / "2.json")])
    for given, cause in (
        (file, "do not fit"),
        (tmp_path / "absent.json", "not a file"),
        (put(tmp_path / "other.json", b"[1]"), "is not what"),
        (put(tmp_path / "controls.csv", b"learner,gap"), "not valid JSON"),
    ):
        with pytest.raises(dgsplits.DgsplitsError, match=cause):
            dgsplits.analysis.report(stripes[0], tmp_path / "r.html", controls=given)


def test_a_control_that_only_knows_the_commonest_class_judges_nothing(tmp_path):
    table = generated_table(1000, ["a", "a", "a", "b"], ["x", "y"])
    view = SplitView.of(generated_release(tmp_path, {"toys": table}), "matched")
    scorer = Probe("scorer", "scorer", None, view.table("toys")["zero_shot_label"].to_list())
    finding = beside_controls(view, "toys", [scorer, Probe("constant", "control", None, ["a"] * 1000)], [])
    assert finding.verdict is Verdict.CONTROL_GUESSES


def test_a_split_by_a_scorer_that_knows_no_class_tells_nothing(tmp_path):
    made = generated_table(3000, CLASSES, ["x", "y"]).with_columns(zero_shot_label=pl.lit(CLASSES[0]))
    view = SplitView.of(generated_release(tmp_path, {"toys": made}), "matched")
    table = view.table("toys")
    only_on_ip = table.select(pl.when(subset="ip").then("label").otherwise(pl.lit("neither"))).to_series()
    probes = [Probe("a", "scorer", None, only_on_ip.to_list()), Probe("b", "control", None, table["label"].to_list())]
    assert beside_controls(view, "toys", probes, []).verdict is Verdict.SCORER_GUESSES
