"""Lists that are typed as one word of a command line."""

import ast
import re
from contextlib import suppress
from typing import Any

import yaml

from dgsplits.errors import DgsplitsError

_MEANT_AS_LIST = re.compile(r"""\[\s*["'\u201c\u2018].*|\[[^\]]*\]""", re.DOTALL)  # unlike "[CLS] a {} [SEP]"


def written_list(what: str, text: str) -> list[Any] | None:
    """The items of `["a", "b"]`, `[a, b]` or `(1, 2)`, and None for text that does not look like a list."""
    text = text.strip()
    if not text.startswith(("[", "(")):
        return None
    with suppress(ValueError, SyntaxError, TypeError):
        if isinstance(items := ast.literal_eval(text), list | tuple):
            return list(items)
    with suppress(yaml.YAMLError):
        if isinstance(items := yaml.load(text, yaml.BaseLoader), list):  # which leaves `no` and `007` as text
            return items
    if _MEANT_AS_LIST.fullmatch(text):
        raise DgsplitsError(f"""{what} {text} looks like a list, but cannot be read. Write it as '["one", "two"]'.""")
    return None
