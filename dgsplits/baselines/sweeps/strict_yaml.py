"""Read YAML that a person wrote, without its surprises: repeated keys, names read as numbers, and runaway aliases."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import yaml

from dgsplits._utils.tables import read_text
from dgsplits.errors import DgsplitsError

MAX_BYTES = 256 * 2**10
MAX_DEPTH = 10
MAX_VALUES = 100_000
_TEXT = "tag:yaml.org,2002:str"
_MERGE = "tag:yaml.org,2002:merge"
_INTEGER = "tag:yaml.org,2002:int"
_NULL = "tag:yaml.org,2002:null"


def read_yaml(path: Path, name_keys: Collection[str]) -> Any:
    """Every key, and each value under one of `name_keys`, stays the text that was written: 007 is not 7."""
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise DgsplitsError(f"{path} is over the limit of {MAX_BYTES // 2**10} KiB for a sweep file.")
    text = read_text(path).replace("\N{NO-BREAK SPACE}", " ")  # which comes with text copied from a page
    try:
        _check_depth(path, text)
        root = yaml.compose(text, yaml.SafeLoader)
        if root is None:
            raise DgsplitsError(f"{path} is empty. It needs at least `methods:`.")
        _check_and_keep_names(path, root, name_keys)
        return yaml.SafeLoader("").construct_document(root)
    except (yaml.YAMLError, ValueError) as error:  # an impossible date gives a ValueError
        reason = " ".join(str(error).replace('in "<unicode string>"', "at").replace("at,", "at").split())
        raise DgsplitsError(f"{path} is not valid YAML: {reason}") from error


def _check_depth(path: Path, text: str) -> None:
    """On the stream of events, since composing deep nests would overflow the stack."""
    depth = 0
    for event in yaml.parse(text, yaml.SafeLoader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise DgsplitsError(f"{path} nests deeper than the limit of {MAX_DEPTH} levels.")


def _check_and_keep_names(path: Path, root: yaml.Node, name_keys: Collection[str]) -> None:
    """An alias is visited as often as it is used, so the count is that of the expanded file."""
    pending = [(root, 0)]
    count = 0
    while pending:
        node, depth = pending.pop()
        children = []
        if isinstance(node, yaml.SequenceNode):
            children = node.value
        elif isinstance(node, yaml.MappingNode):
            _check_mapping(path, node, name_keys)
            children = [child for pair in node.value for child in pair]
        elif node.tag == _INTEGER and re.fullmatch(r"0\d+", node.value):  # YAML would read 010 as eight
            node.value = str(int(node.value))
        count += len(children)
        if count > MAX_VALUES or depth > MAX_DEPTH:
            raise DgsplitsError(
                f"With its aliases expanded, {path} is over the limit of {MAX_VALUES:,} values or {MAX_DEPTH} levels."
            )
        pending += [(child, depth + 1) for child in children]


def _check_mapping(path: Path, mapping: yaml.MappingNode, name_keys: Collection[str]) -> None:
    lines: dict[str, int] = {}
    for key, value in mapping.value:
        if not isinstance(key, yaml.ScalarNode) or key.tag == _MERGE:
            continue
        key.tag = _TEXT
        line = key.start_mark.line + 1
        if key.value in lines:
            raise DgsplitsError(f"{path}, line {line}: {key.value!r} is also on line {lines[key.value]}. Keep one.")
        lines[key.value] = line
        if key.value in name_keys:
            _keep_as_text(value)


def _keep_as_text(value: yaml.Node) -> None:
    if isinstance(value, yaml.SequenceNode):
        for item in value.value:
            inner = item.value if isinstance(item, yaml.SequenceNode) else [item]
            for name in inner:
                if isinstance(name, yaml.ScalarNode):
                    name.tag = _TEXT
    elif isinstance(value, yaml.ScalarNode) and value.tag != _NULL:
        value.tag = _TEXT
