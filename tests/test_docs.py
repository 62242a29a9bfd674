"""The manual's links lead somewhere, and its commands and names exist."""

import re
import shlex
from itertools import pairwise, takewhile

import pytest
import yaml

import dgsplits
from dgsplits.baselines import list_methods
from dgsplits.baselines.config.recipes import RECIPES
from dgsplits.baselines.config.settings import Settings
from dgsplits.baselines.sweeps.sweep_file import SweepFile
from dgsplits.sources.known import KnownDataset
from tests.support.manual import (
    EVIDENCE,
    MANUAL,
    PAGES,
    column,
    fences,
    find_command,
    leaf_commands,
    parse,
    shell_steps,
    tokens,
)
from tests.support.processes import ROOT

DOCS = ROOT / "docs"
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def links(page):
    inline = [child for token in tokens(page) for child in token.children or []]
    return [link for child in inline if (link := child.attrGet("href") or child.attrGet("src"))]


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = [text.content for opening, text in pairwise(tokens(page)) if opening.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_every_link_and_anchor_resolves(page):
    broken = []
    for link in links(page):
        if link.startswith("https://"):
            continue
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


def test_the_readme_lists_every_page():
    assert {f"docs/{page.name}" for page in MANUAL} | {"CHANGELOG.md"} <= set(links(ROOT / "README.md"))


def test_the_changelog_opens_with_this_version():
    versions = re.findall(r"^## (.+)", (ROOT / "CHANGELOG.md").read_text("utf-8"), re.MULTILINE)
    assert versions[0] == dgsplits.__version__


def test_the_index_of_the_evidence_lists_every_page():
    index = ROOT / "benchmarks" / "README.md"
    assert {page.name for page in EVIDENCE if page != index} <= set(links(index))


def test_every_page_that_the_code_names_exists():
    sources = [path for folder in ("dgsplits", "benchmarks", "builders") for path in (ROOT / folder).rglob("*.py")]
    named = {page for path in sources for page in re.findall(r"(?:docs|benchmarks)/[\w-]+\.md", path.read_text())}
    assert named and [page for page in named if not (ROOT / page).exists()] == []


@each_page
def test_every_command_parses(page):
    for script in (text for language, text in fences(page) if language == "sh"):
        for program, *words in shell_steps(script):
            if program == "dgsplits":
                parse(list(takewhile(lambda word: word not in (">", "|"), words)))


def test_the_methods_page_names_every_method():
    page = (DOCS / "methods.md").read_text()
    assert [method["name"] for method in list_methods() if f"`{method['name']}`" not in page] == []


def test_the_terms_name_every_recipe():
    page = (DOCS / "terms.md").read_text()
    assert [recipe for recipe in RECIPES if f"`{recipe}`" not in page] == []


def test_the_domainbed_page_names_real_methods_and_options():
    page = DOCS / "domainbed.md"
    settings = {method["name"]: method["settings"] for method in list_methods()}
    methods = column(page, "Method")
    for names, options in zip(methods, column(page, "Its options"), strict=True):
        for name in names:
            assert {f"{name}.{option}" for option in options} <= set(settings[name])
    assert f"has {sum(map(len, methods))} of its" in page.read_text()


def test_the_domainbed_page_names_real_commands_flags_and_keys():
    page = DOCS / "domainbed.md"
    commands = leaf_commands()
    flags = {flag for verb in ("train", "sweep") for known in commands["baselines", verb].params for flag in known.opts}
    for span in (span for cell in column(page, "In dgsplits") for span in cell):
        first, *rest = shlex.split(span)
        if first == "dgsplits":
            if find_command(rest)[1]:  # otherwise it only names a command
                parse(rest)
        elif first.endswith(":"):
            SweepFile(methods=["erm"], **yaml.safe_load(span))
        else:
            assert first in flags
    options = {key for method in list_methods() for key in method["settings"]}
    assert set(re.findall(r"--set (\S+?)=", page.read_text())) <= options | set(Settings.model_fields)


def test_the_example_of_a_contributed_dataset_is_a_valid_entry():
    (text,) = [text for language, text in fences(DOCS / "development.md") if language == "yaml"]
    ((name, entry),) = yaml.safe_load(text).items()
    assert KnownDataset(name=name, **entry).model_fields_set == {"name", *entry}
