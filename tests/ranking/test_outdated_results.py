"""Built-in results are not reused once something that they rest on has changed."""

import pytest

import dgsplits
from dgsplits.analysis.ranking import first_steps, reuse
from dgsplits.analysis.ranking.entries import describe_sweep
from dgsplits.baselines.methods.objectives.sd import Sd
from dgsplits.metrics.rows import HELD_OUT
from dgsplits.runs import versions
from dgsplits.runs.packs import receipts
from dgsplits.runs.packs.file import read_rows
from dgsplits.runs.packs.reading import record_of
from dgsplits.runs.places import REUSED_FILE

pytestmark = pytest.mark.xdist_group("builtin results")
METHODS = ["erm", "sd"]
CODE = 'def loss(x):\n    """Doc."""\n    return x * 2\n'


@pytest.fixture(scope="module")
def pacs():
    release = dgsplits.Release("pacs-siglip")
    rows = [row for row in reuse.builtin_rows(release)[HELD_OUT] if row.method in METHODS]
    return rows, describe_sweep(release, "pacs", METHODS, {}), release


@pytest.fixture
def receipt(monkeypatch, tmp_path):
    """The real one, but for two files that a test may edit."""
    real = receipts.read_receipt()
    monkeypatch.setattr(receipts, "PACKAGE", tmp_path)
    monkeypatch.setattr(receipts, "content_digest", receipts.content_digest.__wrapped__)
    for name in ("trainer.py", "sd.py"):
        (tmp_path / name).write_text(CODE)
    digest = receipts.stamp_of(tmp_path / "sd.py")
    own = {"erm": {}, "sd": {"sd.py": digest}}
    methods = {name: real.methods[name].model_copy(update={"files": own[name]}) for name in METHODS}
    receipt = receipts.Receipt(libraries=receipts.library_versions(), files={"trainer.py": digest}, methods=methods)
    monkeypatch.setattr(receipts, "read_receipt", lambda: receipt)
    return receipt


@pytest.mark.usefixtures("receipt")
@pytest.mark.parametrize(
    ("file", "code", "reused"),
    [
        ("sd.py", CODE.replace("2", "2 if step < 200 else 0"), ["erm"]),
        ("sd.py", CODE.replace("2", "2.0"), ["erm"]),
        ("trainer.py", CODE.replace("*", "+"), []),
        ("trainer.py", "# Why.\ndef loss(x):\n\n    return (x * 2)  # twice\n", METHODS),
    ],
)
def test_an_edit_outdates_what_rests_on_it(file, code, reused, pacs, tmp_path):
    (tmp_path / file).write_text(code)
    assert list(reuse.find_reuse(tmp_path / "runs", *pacs).rows) == reused
    stored = {row.method: record_of(row) for row in pacs[0]}
    code_now = stored["erm"].code.model_copy(update={"source_digest": versions.source_digest()})
    mine = stored["erm"].model_copy(update={"method": "mine", "code": code_now})
    assert [name for name in METHODS if versions.are_of_one_version([mine, stored[name]])] == reused
    assert versions.are_of_one_version(stored.values())


@pytest.mark.usefixtures("receipt")
def test_a_folder_sets_aside_what_it_took_before_an_edit_and_takes_it_again_after(pacs, tmp_path):
    folder = tmp_path / "runs"

    def copied():
        reuse.find_reuse(folder, *pacs).save()
        return sorted({row.method for row in read_rows(folder / REUSED_FILE, "copy")})

    assert copied() == METHODS
    before = (folder / REUSED_FILE).read_bytes()
    (tmp_path / "sd.py").write_text("")
    assert copied() == ["erm"]
    assert [path.read_bytes() for path in folder.glob("outdated-*")] == [before]
    (tmp_path / "sd.py").write_text(CODE)
    assert copied() == METHODS


@pytest.mark.usefixtures("receipt")
def test_a_method_that_was_patched_in_memory_is_not_reused(pacs, monkeypatch, tmp_path):
    monkeypatch.setattr(Sd, "loss", lambda *_: 0)
    assert reuse.find_reuse(tmp_path / "runs", *pacs).outdated == ["sd"]


def test_other_libraries_are_tried_once(receipt, pacs, monkeypatch, tmp_path):
    receipt.libraries = {"torch": "0.1"}
    receipt.methods["sd"].first_steps = [1.01 * value for value in receipt.methods["sd"].first_steps]
    assert versions.are_of_this_code([record_of(pacs[0][0])]) == [False]
    assert list(reuse.find_reuse(tmp_path / "runs", *pacs).rows) == ["erm"]
    monkeypatch.delattr(first_steps, "first_steps")
    assert list(reuse.find_reuse(tmp_path / "runs", *pacs).rows) == ["erm"]
