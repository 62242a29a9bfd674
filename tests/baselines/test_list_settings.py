"""A setting or a flag that looks like a list is a list."""

from enum import StrEnum
from typing import Literal

import pytest

import dgsplits
from dgsplits import DgsplitsError
from dgsplits.baselines import Objective, Options, register
from dgsplits.baselines.config.request import clean_request, declared_choices, validate_options
from dgsplits.baselines.methods.registry import parse_method
from dgsplits.runs.folder import read_record

PROMPTS = ["a photo of a {}", "a sketch, in ink, of a {}"]


class Solver(StrEnum):
    NEWTON = "newton"


class Lists(Options):
    layers: tuple[int, ...] = ()
    names: list[str] | None = None
    note: str = "private"
    mode: Literal["sinkhorn", "mean"] | None = None
    solver: Solver = Solver.NEWTON


@pytest.mark.parametrize(
    ("key", "text", "expected"),
    [
        ("prompt", '["a photo of a {}","a sketch, in ink, of a {}"]', PROMPTS),
        ("prompt", str(PROMPTS), PROMPTS),
        ("prompt", str(tuple(PROMPTS)), PROMPTS),
        ("prompt", "[CLS] a {} [SEP]", "[CLS] a {} [SEP]"),
        ("prompt", "(a photo) of a {}", "(a photo) of a {}"),
        ("target", "[art, no]", ["art", "no"]),
        ("target", "[odd]", "[odd]"),
        ("sources", '["art","photo"]', ["art", "photo"]),
        ("cells", "[art/dog]", ["art/dog"]),
        ("report_to", "[]", []),
        ("backbone", "[project]", "[project]"),
    ],
)
def test_settings(key, text, expected):
    assert clean_request({key: text}, parse_method("erm"), ["art", "[odd]"]) == {key: expected}


@pytest.mark.parametrize("text", ["[a photo of a {}, a sketch of a {}]", '["a {}", "b {}"'])
def test_a_broken_list_is_refused(text):
    with pytest.raises(DgsplitsError, match="looks like a list"):
        clean_request({"prompt": text}, parse_method("erm"))


def test_a_plugins_options(own_methods):
    register(type("Listing", (Objective,), {"name": "listing", "options_type": Lists, "__module__": __name__}))
    method = parse_method("listing")
    asked = clean_request({"listing.layers": "[1, 2]", "listing.names": "[a, b]", "listing.note": "[a]"}, method)
    options = validate_options(method, asked)
    assert options == {"listing": Lists(layers=(1, 2), names=["a", "b"], note="[a]")}
    assert declared_choices(options) == ["newton", "sinkhorn"]


def test_flags(tree, tiny_siglip, tmp_path, cli):
    out = tmp_path / "release"
    cli("build", tree, "--out", out, "--model", tiny_siglip, "--prompt", PROMPTS, "--thresholds=[none, 0, none]")
    manifest = dgsplits.Release(out).manifest
    assert (manifest.prompt, manifest.thresholds.split) == (PROMPTS, 0)
    targets = ["art", "photo"]
    flags = ["--method", "zero-shot", "--target", targets, "--set", f"prompt={PROMPTS[::-1]}"]
    cli("baselines", "train", out, "--out", tmp_path / "run", *flags)
    settings = read_record(tmp_path / "run").settings
    assert (settings.target, settings.prompt) == (targets, PROMPTS[::-1])
