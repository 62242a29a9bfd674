import shutil
from pathlib import Path

import pytest

import dgsplits
from builders import authors, domainbed_ipoop
from dgsplits.sources.known import known_datasets
from tests.support.data import make_tree
from tests.support.hub import Repository
from tests.support.processes import ROOT, run_python

PACS = known_datasets()["pacs"]


def test_a_builder_runs_as_a_script():
    assert "--from-authors" in run_python(str(ROOT / "builders" / "domainbed_ipoop.py"), "--help").stdout


def publish(hub, tmp_path, ip_folder, oop_folder):
    """In each cell of PACS, image 0 is IP, image 1 is OOP and image 2 is in neither."""
    files = {"README.md": b"", "clipscores/PACS.npy": b""}
    for folder, pattern in ((ip_folder, "[12].png"), (oop_folder, "[02].png"), ("all", "none")):
        root = make_tree(tmp_path / folder / "PACS", PACS.domains, PACS.classes, 3)
        for path in list(root.rglob(pattern)):
            path.unlink()
        files[f"{folder}/PACS.tar.gz"] = Path(shutil.make_archive(root, "gztar", root.parent, "PACS")).read_bytes()
    hub.repositories[f"datasets/{authors.REPOSITORY}"] = repository = Repository(private=False)
    return repository.commit(files)


@pytest.mark.parametrize("folders", [("easy", "hard"), ("IP", "OOP")])
def test_the_authors_archives_are_fetched_adopted_and_pushed(hub, tmp_path, folders):
    commit = publish(hub, tmp_path, *folders)
    domainbed_ipoop.main(["--from-authors", "--no-images", "--out", str(tmp_path / "out")])
    dgsplits.push(tmp_path / "out", "my-lab/authors")
    adopted = dgsplits.verify("my-lab/authors@1.0.0")
    ends = {(name[-5:], subset) for name, subset in adopted.table("pacs").select("id", "subset").rows()}
    assert ends == {("0.png", "ip"), ("1.png", "oop"), ("2.png", "dropped")}
    assert commit in adopted.manifest.description


def test_another_layout_of_the_authors_repository_is_named(hub, tmp_path, capsys):
    publish(hub, tmp_path, "seen", "unseen")
    with pytest.raises(SystemExit):
        domainbed_ipoop.main(["--from-authors", "--out", str(tmp_path / "out")])
    assert "'unseen/PACS.tar.gz'" in capsys.readouterr().err
