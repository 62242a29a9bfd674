"""A run's record as it may leave its maker's machine: with no local path, and no number that a pack does not score."""

import os
import re
from collections.abc import Iterator
from pathlib import PureWindowsPath
from typing import Any

from dgsplits._utils.files import json_digest
from dgsplits.release.read import is_hub_id
from dgsplits.runs.record import ModelRecord, RunRecord

_START = r"(?:(?:~[\w.-]*|\.{1,2}|[A-Za-z]:|file:/)?[/\\])"
_PATH = re.compile(rf"{_START}.+", re.DOTALL)
_PATH_IN_TEXT = re.compile(rf"(?<![^\s'\"(=,]){_START}[^\s'\"(),]+")
# The dataset's own words, which may look like paths: OpenImages has a class /m/01g317.
_NOT_PATHS = {
    *("classes", "untrained_classes", "wording", "prompt", "cells"),
    *("domains", "sources", "target", "variant", "caveats"),
}


def portable_record(record: RunRecord) -> dict[str, Any]:
    """A path becomes its last part and a short digest, so that settings which differed still differ."""
    content = {key: value for key, value in record.as_dict().items() if key in RunRecord.model_fields}
    content.pop("scores_digest", None)
    content["data"]["release"] = _release_name(record.data.release)
    for member in content["combination"]["members"] if record.combination else []:
        member["folder"] = _last_part(member["folder"])
    if record.imported:
        content["imported"]["source"] = _last_part(record.imported.source)
    return _without_paths(content, dict(_local_backbones(record)))


def portable_backbone(model: ModelRecord) -> str:
    return _short_name(model.name, model.weights_digest) if _PATH.fullmatch(model.name) else model.name


def _release_name(name: str) -> str:
    """Without a version, org/name cannot be told from a folder. The digests say which release it is."""
    return name if is_hub_id(name) and "@" in name else _last_part(name)


def _local_backbones(record: RunRecord) -> Iterator[tuple[str, str]]:
    """Each spelling of a backbone's folder, with one name that is the same wherever the folder is."""
    members = record.combination.members if record.combination else []
    used: list[tuple[str, ModelRecord]] = [(member.settings.backbone, member.model) for member in members]
    for asked, model in used or [(record.settings.backbone, record.model)]:
        if _PATH.fullmatch(model.name):
            name = portable_backbone(model)
            yield from ((asked, name), (model.name, name))


def _without_paths(value: Any, known: dict[str, str], key: str = "") -> Any:
    if key in _NOT_PATHS:
        return value
    if isinstance(value, dict):
        return {own: _without_paths(item, known, own) for own, item in value.items()}
    if isinstance(value, list):
        return [_without_paths(item, known, key) for item in value]
    return _text_without_paths(value, known, key) if isinstance(value, str) else value


def _text_without_paths(text: str, known: dict[str, str], key: str) -> str:
    if key in ("backbone", "name", "scored_by") and text in known:
        return known[text]
    for path in sorted(filter(_PATH.fullmatch, known), key=len, reverse=True):
        if key in ("backbone", "name", "reload_fault"):  # an ensemble's joins those of its members
            text = text.replace(path, known[path])
    is_option = "." in key
    if _PATH.fullmatch(text) or (is_option and "/" in text and os.path.exists(text)):
        return _short_name(text)
    return _PATH_IN_TEXT.sub(lambda found: _short_name(found[0]), text)


def _short_name(path: str, digest: str | None = None) -> str:
    return f"{_last_part(path)}-{(digest or json_digest(path))[:8]}"


def _last_part(path: str) -> str:
    return PureWindowsPath(path).name  # which takes either separator
