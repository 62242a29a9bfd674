import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dgsplits
from dgsplits import DgsplitsError
from dgsplits._utils.files import file_digest
from dgsplits.release.card import render_card
from tests.support.data import make_tree, put

OOP = "data/toys/oop-00000.parquet"


def edit_manifest(folder, change):
    content = json.loads((folder / "release.json").read_text())
    change(content)
    (folder / "release.json").write_text(json.dumps(content))


def forge(folder, change):
    """Rewrite a data file, and mend the digests and the card to match."""
    tables = dgsplits.Release(folder).dataset_tables()
    pq.write_table(change(pq.read_table(folder / OOP)), folder / OOP)
    edit_manifest(folder, lambda content: content["files"].update({OOP: file_digest(folder / OOP)}))
    (folder / "README.md").write_text(render_card(dgsplits.Release(folder).manifest, tables))


def with_first(column, value):
    def change(table):
        values = pa.array([value, *table[column].to_pylist()[1:]], table[column].type)
        return table.set_column(table.column_names.index(column), column, values)

    return change


FAULTS = {
    f"{OOP}: missing": lambda folder: (folder / OOP).unlink(),
    f"{OOP}: its digest": lambda folder: put(folder / OOP, b"other"),
    "extra.parquet: not listed": lambda folder: put(folder / "data" / "toys" / "extra.parquet", b""),
    "README.md: `configs`": lambda folder: put(
        folder / "README.md", (folder / "README.md").read_bytes().replace(b"split: oop", b"split: x")
    ),
    "its columns": lambda folder: forge(folder, lambda table: table.drop_columns("domain")),
    "its class table": lambda folder: forge(folder, lambda table: table.replace_schema_metadata()),
    "repeated within a split: '": lambda folder: forge(folder, lambda table: pa.concat_tables([table, table[:1]])),
    "in two splits: '": lambda folder: forge(folder, lambda table: pq.read_table(folder / OOP.replace("oop", "ip"))),
    "does not follow from the recorded rule: '": lambda folder: forge(folder, with_first("alignment_score", 0.99)),
    "a value is missing: '": lambda folder: forge(folder, with_first("calibrated_score", float("nan"))),
    "does not match its sha256": lambda folder: forge(folder, with_first("image", {"bytes": b"swapped", "path": None})),
    "format_version 99.*Upgrade": lambda folder: edit_manifest(
        folder, lambda content: content.update(format_version=99)
    ),
    "damaged at files": lambda folder: edit_manifest(
        folder, lambda content: content["files"].update({"../x.parquet": ""})
    ),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_verify_names_the_fault(release_copy, cause):
    FAULTS[cause](release_copy)
    with pytest.raises(DgsplitsError, match=cause):
        dgsplits.verify(release_copy)


def test_no_command_reads_altered_rows_quietly(release_copy):
    forge(release_copy, lambda table: table[1:])
    with pytest.raises(DgsplitsError, match="dgsplits verify"):
        dgsplits.Release(release_copy).table()


def test_diff_finds_each_kind_of_change(tmp_path, tiny_siglip, cli):
    root = make_tree(tmp_path / "data")
    old = dgsplits.build(root, tmp_path / "old", model=tiny_siglip, thresholds="none,-1,none")
    assert cli("diff", old, old).out == "No row changed.\n"
    (root / "art/red/0.png").unlink()
    put(root / "art/red/new.png")
    put(root / "toon/red/0.png", (root / "art/red/new.png").read_bytes())
    shutil.move(root / "photo/red/1.png", root / "photo/blue/7.png")
    changes = dgsplits.diff(old, dgsplits.build(root, tmp_path / "new", model=tiny_siglip, thresholds="none,1,none"))
    ids = dict(changes.rows.group_by("change").agg("id").rows())
    assert (ids["added"], ids["removed"], ids["replaced"]) == (
        ["art/red/new.png"],
        ["art/red/0.png"],
        ["toon/red/0.png"],
    )
    assert changes.rows.filter(change="relabelled").select("id", "old", "new").rows() == [
        ("photo/blue/7.png", "red", "blue")
    ]
    assert changes.settings == {"thresholds.split": (-1, 1)} and "16 moved ip -> oop" in str(changes)
