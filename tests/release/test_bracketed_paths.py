"""A folder's name is never read as a pattern."""

import shutil

import polars as pl

import dgsplits


def test_a_release_and_a_parquet_source_are_read_inside_a_bracketed_folder(release, monkeypatch, tmp_path):
    shutil.copytree(release.folder, tmp_path / "[project]" / "[v1]")
    monkeypatch.chdir(tmp_path / "[project]")
    assert len(dgsplits.load("[v1]", split="all")) == len(release.table())
    images = dgsplits.load("[v1]", split="all").data["image"].to_pylist()
    rows = dgsplits.load("[v1]", split="all").select_columns(["label", "domain"]).to_dict()
    table = pl.DataFrame(rows | {"image": [image["bytes"] for image in images]})
    table.with_columns(label=pl.format("class{}", "label")).write_parquet("images.parquet")
    assert len(dgsplits.cwdg("d=images.parquet", "other").table()) == len(table)
