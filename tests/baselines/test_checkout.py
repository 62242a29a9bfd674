"""Opening a user's copy of DomainBed."""

import sys

import pytest
from PIL import ImageFile

from dgsplits import DgsplitsError
from dgsplits.baselines.hosting.checkout import open_checkout
from tests.support.domainbed import CHECKOUT, checkout_with


def test_it_opens_without_the_optional_packages_and_leaves_no_trace(tmp_path):
    checkout = open_checkout(checkout_with(tmp_path))
    assert checkout is open_checkout(tmp_path / "domainbed")
    assert checkout.algorithm("erm") is checkout.algorithms.ERM
    with pytest.raises(DgsplitsError, match=r"Slides failed at .*datasets.py:\d+ .*pip install wilds"):  # noqa: SIM117
        with checkout.running("Slides"):
            checkout.module("datasets").slides("data")
    assert not ({"wilds", "backpack"} & set(sys.modules) or ImageFile.LOAD_TRUNCATED_IMAGES)
    assert not list(tmp_path.rglob("__pycache__"))


def digest_of_erm(folder):
    checkout = open_checkout(folder)
    return checkout.digest_of(checkout.algorithm("ERM"))


def test_a_digest_follows_the_code_that_algorithms_import(tmp_path):
    original = digest_of_erm(CHECKOUT)
    assert digest_of_erm(checkout_with(tmp_path, "# a comment")) == original
    (tmp_path / "domainbed" / "datasets.py").write_text("")
    assert digest_of_erm(tmp_path) == original
    misc = tmp_path / "domainbed" / "lib" / "misc.py"
    misc.write_text(misc.read_text().replace(">> 1", "* 0"))
    assert digest_of_erm(tmp_path) != original
    assert open_checkout(tmp_path).module("lib.misc").seed_hash(1) == 0


@pytest.mark.parametrize(
    ("source", "cause"),
    [("import absent_package", r"algorithms.py:\d+ .*'absent_package'"), ("def", r"Cannot read .*algorithms.py:\d+")],
)
def test_code_that_cannot_be_imported_is_named(source, cause, tmp_path):
    with pytest.raises(DgsplitsError, match="has no domainbed/algorithms"):
        open_checkout(tmp_path)
    with pytest.raises(DgsplitsError, match=cause):
        open_checkout(checkout_with(tmp_path, source))
