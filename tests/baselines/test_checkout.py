"""Opening a user's copy of DomainBed."""

import sys

import pytest
from PIL import ImageFile

from dgsplits import DgsplitsError
from dgsplits.baselines.hosting.checkout import open_checkout
from tests.support.domainbed import CHECKOUT, SWAD_CHECKOUT, checkout_with, flat_checkout


def test_it_opens_without_the_optional_packages_and_leaves_no_trace(tmp_path):
    checkout = open_checkout(checkout_with(tmp_path))
    assert checkout is open_checkout(tmp_path / "domainbed")
    assert checkout.algorithm("erm") is checkout.algorithms.ERM
    with pytest.raises(DgsplitsError, match=r"Slides failed at .*datasets.py:\d+ .*No module named 'wilds'"):  # noqa: SIM117
        with checkout.running("Slides"):
            checkout.module("datasets").slides("data")
    assert not ({"wilds", "backpack"} & set(sys.modules) or ImageFile.LOAD_TRUNCATED_IMAGES)
    assert not list(tmp_path.rglob("__pycache__"))


def digest_of_erm(folder):
    checkout = open_checkout(folder)
    return checkout.code_of(checkout.algorithm("ERM")).digest


def test_a_digest_follows_the_code_that_algorithms_import(tmp_path):
    original = digest_of_erm(CHECKOUT)
    assert digest_of_erm(checkout_with(tmp_path, "# a comment")) == original
    (tmp_path / "domainbed" / "datasets.py").write_text("")
    assert digest_of_erm(tmp_path) == original
    misc = tmp_path / "domainbed" / "lib" / "misc.py"
    misc.write_text(misc.read_text().replace(">> 1", "* 0"))
    assert digest_of_erm(tmp_path) != original
    assert open_checkout(tmp_path).module("lib.misc").seed_hash(1) == 0


def test_a_rival_in_a_package_of_algorithms_is_no_part_of_a_digest(tmp_path):
    rival = "class Rival(ERM):\n    weight = 2"
    assert digest_of_erm(checkout_with(tmp_path, rival, SWAD_CHECKOUT)) == digest_of_erm(SWAD_CHECKOUT)


@pytest.mark.parametrize("has_bare_imports", [False, True])
def test_a_checkout_needs_no_domainbed_folder(has_bare_imports, tmp_path):
    folder = flat_checkout(tmp_path / "fork", has_bare_imports)
    algorithms = folder / "algorithms.py"
    algorithms.write_text(f"{algorithms.read_text()}\nfrom datasets import slides")
    checkout = open_checkout(folder)
    assert checkout.algorithms.networks is checkout.networks
    assert checkout.algorithms.slides is checkout.module("datasets").slides  # not the library of that name
    before = digest_of_erm(folder)
    misc = folder / "lib" / "misc.py"
    misc.write_text(misc.read_text().replace(">> 1", "* 0"))
    assert digest_of_erm(folder) != before


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import os, absent.layers as use", "No module named 'absent'"),
        ("from torch import retired as use", "cannot import name 'retired'"),
        ("import absent\nclass use(absent.Base): pass", "No module named 'absent'"),
        ("class use:\n    KNOWN = [torch.retired]", "no attribute 'retired'"),
        ("import absent\nabsent.login()\nuse = absent.go", "No module named 'absent'"),
        ("def use():\n    import absent", "No module named 'absent'"),
        ("from domainbed.unparsed import use", "SyntaxError"),
        ("from domainbed.raising import use", "needs a GPU"),
    ],
)
def test_what_fails_to_import_is_an_error_only_where_it_is_used(source, cause, tmp_path):
    package = checkout_with(tmp_path, source) / "domainbed"
    (package / "unparsed.py").write_text("print 'old'")
    (package / "raising.py").write_text("def use(): pass\nassert False, 'needs a GPU'")
    checkout = open_checkout(tmp_path)
    assert checkout.algorithm("ERM")
    with pytest.raises(DgsplitsError, match=rf"algorithms.py:\d+ .*{cause}"), checkout.running("Using it"):
        checkout.algorithms.use()


def test_its_own_fallback_for_an_import_still_works(tmp_path):
    source = "try:\n    from absent import use\nexcept ImportError:\n    use = 3"
    assert open_checkout(checkout_with(tmp_path, source)).algorithms.use == 3


def test_what_cannot_be_opened_is_named(tmp_path):
    with pytest.raises(DgsplitsError, match="has no domainbed/algorithms"):
        open_checkout(tmp_path)
    with pytest.raises(DgsplitsError, match=r"Cannot read .*algorithms.py:\d+"):
        open_checkout(checkout_with(tmp_path, "def"))
    checkout_with(tmp_path, "from absent import Base\nclass Mine(Base): pass")
    (tmp_path / "domainbed" / "adapting.py").write_text("class Adapted: pass")
    for name, cause in (("Mine", "No module named 'absent'"), ("Adapted", "defined in .*adapting.py")):
        with pytest.raises(DgsplitsError, match=cause):
            open_checkout(tmp_path).algorithm(name)
