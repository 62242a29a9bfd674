import pytest

from dgsplits.baselines.hosting.own_code import algorithm_code

ALGORITHMS = """
ALGORITHMS = ["Base", "Mine"]
class Base: rate = 1
class Teacher(Base): size = 1
class Mine(Base): teacher = Teacher
class Rival(Base): weight = 1
"""
REGISTRY = """
def table(algorithm):
    shared = 1
    if algorithm in ["Rival", "Third"]:
        rival = 1
    elif algorithm == "Mine" or algorithm == "Third":
        own = 1
    if algorithm not in ["Rival"]:
        most = 1
"""


def digest(algorithms=ALGORITHMS, registry=REGISTRY):
    return algorithm_code(algorithms, registry, ["networks"], "Mine", {"Teacher", "Rival", "New"}).digest


@pytest.mark.parametrize("name", ["rate", "size", "weight", "shared", "rival", "own", "most"])
def test_only_an_edit_of_what_the_algorithm_rests_on_changes_its_digest(name):
    edited = digest(*(source.replace(f" {name} = 1", f" {name} = 2") for source in (ALGORITHMS, REGISTRY)))
    assert (edited == digest()) == (name in ("weight", "rival"))


def test_a_new_algorithm_changes_nothing():
    algorithms = ALGORITHMS.replace('"Mine"]', '"Mine", "New"]') + "class New(Mine): pass"
    registry = REGISTRY.replace(
        "    if algorithm not", '    elif algorithm == "New":\n        new = 1\n    if algorithm not'
    )
    assert digest(algorithms, registry) == digest()
