"""slow.txt marks the tests that it names, and names none that has gone."""

from tests.support import slow
from tests.support.slow import TESTS, is_slow, slow_entries


def exists(entry):
    place, _, function = entry.partition("::")
    path = TESTS / place
    return path.exists() and (not function or f"\ndef {function}(" in path.read_text("utf-8"))


def test_every_entry_exists():
    assert sorted(entry for entry in slow_entries() if not exists(entry)) == []


def test_an_entry_is_a_whole_folder_file_or_function(monkeypatch):
    monkeypatch.setattr(slow, "slow_entries", lambda: {"pages", "test_ray.py", "runs/test_a.py::test_one"})
    assert is_slow(TESTS / "pages" / "test_a.py", "test_any")
    assert is_slow(TESTS / "test_ray.py", "test_any")
    assert is_slow(TESTS / "runs" / "test_a.py", "test_one")
    assert not is_slow(TESTS / "runs" / "test_a.py", "test_one_more")
    assert not is_slow(TESTS / "pages_too" / "test_a.py", "test_one")
