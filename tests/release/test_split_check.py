"""What a build says of its own split, and the matched split that it points to."""

import json
import shlex

import polars as pl
import pytest

import dgsplits
from dgsplits.release.manifest import ModelInfo
from dgsplits.release.other_rule import table_under
from dgsplits.release.split_notes import split_notes
from dgsplits.release.summary import count_rows
from dgsplits.splits import thresholds
from dgsplits.splits.rule import Rule
from dgsplits.splits.soundness import check_split
from dgsplits.splits.thresholds import PRESETS
from tests.support.data import make_tree, put


def test_an_unsound_split_warns_and_its_command_gives_matched_parts(tree, tiny_siglip, tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    built = cli("build", tree, "--out", "my toys", "--model", tiny_siglip, "--thresholds", "none,-1,none")
    assert (built.out + built.err).count("it has no oop row") == 1
    assert "passes its check" not in built.out and "without the images" not in built.out
    card = (tmp_path / "my toys" / "README.md").read_text()
    assert "can mislead" in card and "Zero-shot by class" in card and "art oop (empty)" in card
    command = shlex.split(built.out.splitlines()[-1])
    assert command == ["dgsplits", "resplit", "my toys", "--out", "my toys-matched", "--thresholds", "matched"]
    fixed = cli(*command[1:])
    assert "no oop row" not in fixed.err + fixed.out and "resplit" not in fixed.out
    # The tiny model is untrained, and 15% of ten rows is two.
    for text in (fixed.out, (tmp_path / "my toys-matched" / "README.md").read_text()):
        assert "no better than a constant answer" in text and "20.0% of the kept rows" in text
    assert "--wording" in fixed.out and "share" not in fixed.out and "mislead" not in fixed.err
    assert fixed.out.index("can mislead") < fixed.out.index("Under 30 rows") < fixed.out.index("is relative")
    matched = dgsplits.verify("my toys-matched")
    assert matched.table().filter(subset="oop").group_by("domain", "label").len()["len"].to_list() == [2] * 9
    card = (matched.folder / "README.md").read_text()
    assert "relative" in card and "class distance between IP and OOP is 0.00" in card
    assert "old rule" not in cli("resplit", matched, "--out", "other").err
    assert "--thresholds=none,-1.0,none" in cli("resplit", "my toys", "--out", "other").err


def test_a_sound_split_is_its_table_its_rule_and_the_next_command(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed = cli("resplit", "pacs-siglip", "--thresholds", "matched", "--out", "my pacs")
    _, notes, ending = printed.out.split("\n\n")
    assert (printed.err, [line.split(":")[0] for line in notes.splitlines()]) == (
        "",
        ["Rule", "The split passes its check.", "A matched split is relative"],
    )
    assert (
        ending
        == "Wrote version 1.1.0 to my pacs, without the images.\nNext: dgsplits report 'my pacs' --out report.html\n"
    )


def test_a_leaderboard_warns_of_the_split_that_it_makes(tree, tiny_siglip, tmp_path, cli):
    built = dgsplits.build(tree, tmp_path / "built", model=tiny_siglip, embeddings=True)
    said = cli("leaderboard", built, "--method", "erm", "--set", "steps=1", "--out", tmp_path / "board")
    assert (said.out + said.err).count("no better than a constant answer") == 1
    printed, _, suggested = said.out.rpartition("Next: dgsplits ")
    assert printed.endswith(f"its runs to {tmp_path / 'board'}.\n")
    assert suggested.count("\n") == 1
    cli(*shlex.split(suggested))
    assert (tmp_path / "board" / "results.parquet").is_file()


def test_python_is_warned_and_configs_share_a_caveat(tree, tiny_siglip, tmp_path, caplog):
    built = dgsplits.build({"a": tree, "b": tree}, tmp_path, model=tiny_siglip, thresholds="quantile")
    assert "The gap on b can mislead" in caplog.text and "--wording" in caplog.text
    assert [built.summary().count(text) for text in ("can mislead", "on a, b can", "Under 30 rows")] == [1, 1, 1]


@pytest.mark.parametrize(
    ("oop_domains", "is_remarked"), [(["art"], True), (["art", "photo", "toon"], False), ([], False)]
)
def test_zero_shot_means_over_different_domains_are_remarked(oop_domains, is_remarked, release):
    is_oop = pl.col("domain").is_in(oop_domains) & (pl.col("label") == "red")
    table = release.table().with_columns(subset=pl.when(is_oop).then(pl.lit("oop")).otherwise(pl.lit("ip")))
    assert ("is not a gap" in " ".join(split_notes(release.manifest, "toys", table).facts)) == is_remarked


def faults(release, table, known=None, **changes):
    manifest = release.manifest.model_copy(deep=True, update=changes)
    manifest.datasets["toys"].known = known
    return " ".join(split_notes(manifest, "toys", table).faults)


def test_each_reason_is_given_by_itself(release):
    def with_oop(condition):
        subset = pl.when(condition).then(pl.lit("oop")).otherwise(pl.lit("ip"))
        return release.table().with_columns(subset=subset, zero_shot_label="label")

    sound = with_oop(pl.col("id").str.contains("[01].png"))
    assert faults(release, sound) == ""
    assert "hold different classes" in faults(release, with_oop(pl.col("label") == "red"))
    assert "no domain has both" in faults(release, with_oop(pl.col("domain") == "art"))
    assert "no better than a constant" in faults(release, sound.with_columns(zero_shot_label=pl.lit("red")))
    lucky = sound.with_columns(zero_shot_label=pl.when(pl.row_index() < 33).then("label").otherwise(pl.lit("none")))
    assert "no better than a constant" in faults(release, lucky, thresholds=Rule(share=0.2))
    siglip = ModelInfo(name="anywhere", weights_digest=PRESETS[1].weights_digest)
    preset = {"model": siglip, "thresholds": Rule(split=0.0433, origin="preset")}
    half = with_oop(pl.col("id").str.contains("[0-4].png"))
    assert "calls 50% of these rows OOP" in faults(release, half, **preset)
    assert faults(release, half, known="pacs", **preset) == faults(release, sound, **preset) == ""


def test_other_thresholds_on_a_matched_release_cut_the_score_again(release, tmp_path):
    matched = dgsplits.resplit(release, tmp_path, thresholds="matched:0.3")
    rule = release.manifest.thresholds
    assert table_under(matched, None, (rule.low, rule.split, rule.high))["subset"].equals(release.table()["subset"])
    assert table_under(release, None, "matched:0.3")["subset"].equals(matched.table()["subset"])
    by_other = dgsplits.resplit(release, tmp_path, by="calibrated_score")
    assert by_other.manifest.thresholds == Rule(column="calibrated_score", share=0.15, origin="matched")
    assert table_under(by_other, None, "matched")["subset"].equals(by_other.table()["subset"])


def test_by_default_a_constant_answer_gets_no_gap(tree, tiny_siglip, tmp_path):
    built = dgsplits.build(tree, tmp_path / "built", model=tiny_siglip)
    for made in (built, dgsplits.resplit("pacs-siglip", tmp_path / "pacs")):
        assert made.manifest.thresholds == Rule(column="alignment_margin", share=0.15, origin="matched")
        assert max(map(abs, check_split(made.table()).class_mix.constant_gaps.values())) < 0.01


def test_the_preset_gives_the_built_in_split(tmp_path):
    builtin = dgsplits.Release("pacs-siglip")
    again = dgsplits.resplit(builtin, tmp_path, thresholds="preset")
    assert again.manifest.thresholds == builtin.manifest.thresholds
    assert again.table()["subset"].equals(builtin.table()["subset"])


def test_the_papers_checkpoint_keeps_its_thresholds_on_its_datasets(tree, tiny_siglip, tmp_path, monkeypatch):
    monkeypatch.setattr(thresholds, "preset_of", lambda model: thresholds.PAPER_PRESET)
    pacs = make_tree(tmp_path / "data", ("photo", "sketch"), ("dog", "horse"))
    for sources, origin in (({"pacs": pacs}, "preset"), ({"pacs": pacs, "toys": tree}, "matched")):
        built = dgsplits.build(sources, tmp_path / "built", model=tiny_siglip, force=True)
        again = dgsplits.resplit(built, tmp_path / "again", force=True)
        assert built.manifest.thresholds.origin == again.manifest.thresholds.origin == origin
        assert dgsplits.resplit(built, tmp_path / "again", control="edges").manifest.thresholds.is_matched


@pytest.mark.parametrize(("patch_size", "names_the_papers"), [(16, True), (8, False)])
def test_a_possible_copy_of_the_papers_checkpoint_is_remarked(tmp_path, cli, patch_size, names_the_papers):
    import open_clip
    from safetensors.torch import save_file

    vision = {"image_size": 16, "patch_size": patch_size, "width": 768, "layers": 1, "mlp_ratio": 0.1}
    config = {"embed_dim": 8, "vision_cfg": vision, "text_cfg": {"width": 8, "heads": 1, "layers": 1}}
    model = put(tmp_path / "copy" / "open_clip_config.json", json.dumps({"model_cfg": config}).encode()).parent
    save_file(open_clip.CLIP(**config).state_dict(), model / "open_clip_model.safetensors")
    pacs = make_tree(tmp_path / "data", ("photo", "sketch"), ("dog", "horse"))
    built = cli("build", f"pacs={pacs}", "--out", tmp_path / "out", "--model", model)
    for said in (built.err, cli("resplit", tmp_path / "out", "--out", tmp_path / "next").err):
        assert ("--thresholds 0.15,0.21,0.4" in said) == names_the_papers


@pytest.mark.parametrize(
    ("rule", "is_audited", "dropped"),
    [
        (Rule(split=0), False, []),
        (Rule(split=0), True, ["mislabeled"]),
        (Rule(low=-1), False, ["mislabeled"]),
        (Rule(high=1), False, ["ocr"]),
        (Rule(filter="verified"), False, ["mislabeled", "ocr"]),
        (Rule(filter="verified", text_unread=True), False, ["mislabeled"]),
    ],
)
def test_only_the_subsets_that_were_looked_for_are_counted(rule, is_audited, dropped, release):
    table = release.table().with_columns(subset=pl.lit("ip"))
    header, _ = count_rows(table.with_columns(verdict=None) if is_audited else table, rule, [])
    assert [name for name in header if not name.startswith("zero-shot")] == ["domain", "ip", "oop", *dropped]
