"""Our own punctuation is spared in Markdown, and users' text stays text."""

import pytest
from markdown_it import MarkdownIt

from dgsplits._utils.text import markdown_text
from dgsplits.metrics.caveats import Caveat, Kind


def test_a_caveats_list_of_methods_has_no_escapes():
    line = Caveat(Kind.FEW_ROWS, methods=("swad (frozen)", "erm")).text
    assert markdown_text(line) == line


@pytest.mark.parametrize("method", ["erm", "*a*", "a](b) [c", "[a](b)", "a\\", "<b>", "a]: b"])
def test_a_listed_method_stays_text(method):
    line = Caveat(Kind.FEW_ROWS, methods=(method,)).text
    (paragraph,) = MarkdownIt().parseInline(markdown_text(line))
    assert [(token.type, token.content) for token in paragraph.children] == [("text", line)]
