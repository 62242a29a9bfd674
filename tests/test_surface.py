"""A program written against a released version must keep working. The fixture is only ever added to."""

import inspect
import json
import pydoc
import re
from pathlib import Path

import pytest

import dgsplits
from tests.support.surface import command_surface, python_surface

RELEASED = json.loads((Path(__file__).parent / "fixtures" / "released_surface.json").read_text())
PACKAGES = (dgsplits, dgsplits.baselines, dgsplits.analysis, dgsplits.results)


def narrower(parameter):
    """The forms whose callers it serves: itself, the same without a default, and one value for a list of them."""
    required = parameter.partition("=")[0]
    return parameter, required, re.sub(r"\[(\w+)\.\.\.\]", r"\1", required)


def breaks(released, current):
    """What a caller of the released signature would trip over."""
    current = [next((form for form in narrower(parameter) if form in released), parameter) for parameter in current]
    lost = [f"lost {parameter}" for parameter in released if parameter not in current]
    added = [parameter for parameter in current if parameter not in released]
    required = [f"now needs {parameter}" for parameter in added if "=" not in parameter and "*" not in parameter]
    old_order, new_order = (
        [parameter for parameter in side if parameter.startswith("positional") and "*" not in parameter]
        for side in (released, current)
    )
    moved = [] if new_order[: len(old_order)] == old_order else ["changed the order"]
    return lost + required + moved


def test_every_released_name_argument_default_and_flag_is_still_there():
    current = python_surface() | command_surface()
    assert not RELEASED.keys() - current.keys()
    assert not {name: found for name in RELEASED if (found := breaks(RELEASED[name], current[name]))}


@pytest.mark.parametrize(
    "current",
    [
        ["positional a", "positional b"],
        ["positional b", "positional a", "keyword c=1"],
        ["positional a", "positional b", "keyword c=2"],
        ["positional a", "positional b", "keyword c=1", "keyword d"],
    ],
)
def test_each_kind_of_break_is_noticed(current):
    assert breaks(["positional a", "positional b", "keyword c=1"], current)


@pytest.mark.parametrize("package", PACKAGES, ids=lambda package: package.__name__)
def test_help_shows_every_public_name(package):
    shown = pydoc.render_doc(package, renderer=pydoc.plaintext)
    callables = [name for name in package.__all__ if callable(getattr(package, name))]
    assert [name for name in callables if f"{name}(" not in shown] == []


@pytest.mark.parametrize("package", PACKAGES, ids=lambda package: package.__name__)
def test_every_public_function_documents_its_arguments_its_result_and_an_example(package):
    lacking = []
    for name in package.__all__:
        if inspect.isfunction(function := getattr(package, name)):
            for heading in [*inspect.signature(function).parameters, "Returns", "Example"]:
                if not re.search(rf"^ *\**{heading}:", function.__doc__, re.MULTILINE):
                    lacking.append(f"{name}: {heading}")
    assert lacking == []
