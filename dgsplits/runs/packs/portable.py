"""A run's record as it may leave its maker's machine: with no secret, no local path and no unscored number."""

from collections.abc import Iterator, Mapping
from typing import Any

from dgsplits._utils.local_paths import is_path, last_part, text_without_paths, without_path
from dgsplits.release.read import is_hub_id
from dgsplits.runs.arguments import shareable_arguments
from dgsplits.runs.record import SCALED, ModelRecord, RunRecord

# The dataset's own words, which may look like paths: OpenImages has a class /m/01g317.
_NOT_PATHS = {
    *("classes", "untrained_classes", "wording", "prompt", "cells"),
    *("domains", "sources", "target", "variant", "caveats"),
}
_SET_BY_THE_IMPORTER = ("protocol", "target", "selection")
_OUR_WORDS = ("unknown", "drawn", SCALED)
_RELOAD_FAULT = "A pack holds no weights."


def portable_record(record: RunRecord) -> dict[str, Any]:
    """A path becomes its last part and a short digest, so that settings which differed still differ."""
    content = {key: value for key, value in record.as_dict().items() if key in RunRecord.model_fields}
    content.pop("scores_digest", None)
    content["data"]["release"] = _release_name(record.data.release)
    for member in content["combination"]["members"] if record.combination else []:
        member["folder"] = last_part(member["folder"])
        member["settings"] = _without_secrets(record, member["settings"])
    if record.imported:
        content["imported"]["source"] = last_part(record.imported.source)
    if record.model.reload_fault:  # it may quote a plugin's error
        content["model"]["reload_fault"] = _RELOAD_FAULT
    content["settings"] = _without_secrets(record, content["settings"])
    labels = content["labels"]
    labels |= {key: _without_secrets(record, labels[key]) for key in ("requested", "nominal") if labels.get(key)}
    if _is_from_logs(record):
        labels |= shareable_arguments({"variant": record.labels.variant})
    if record.code.plugins:
        content |= shareable_arguments({key: content[key] for key in ("fitted", "averaging") if key in content})
    return _without_paths(content, dict(_local_backbones(record)))


def portable_settings(record: RunRecord, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Some of a run's settings as its pack holds them. Tables show and compare these."""
    return _without_paths(_without_secrets(record, settings), dict(_local_backbones(record)))


def _without_secrets(record: RunRecord, settings: Mapping[str, Any]) -> dict[str, Any]:
    """We know what our own settings mean, but not a part's options or a log's arguments."""
    choices = [*_OUR_WORDS, *getattr(record.labels, "choices", ())]
    shared: dict[str, Any] = {}
    for key, value in settings.items():
        is_ours = key in _SET_BY_THE_IMPORTER if _is_from_logs(record) else "." not in key
        shared |= {key: value} if is_ours else shareable_arguments({key: value}, choices)
    return shared


def _is_from_logs(record: RunRecord) -> bool:
    return record.imported is not None and record.imported.format != "predictions"


def portable_backbone(model: ModelRecord) -> str:
    return without_path(model.name, model.weights_digest)


def _release_name(name: str) -> str:
    """Without a version, org/name cannot be told from a folder. The digests say which release it is."""
    return name if is_hub_id(name) and "@" in name else last_part(name)


def _local_backbones(record: RunRecord) -> Iterator[tuple[str, str]]:
    """Each spelling of a backbone's folder, with one name that is the same wherever the folder is."""
    members = record.combination.members if record.combination else []
    used: list[tuple[str, ModelRecord]] = [(member.settings.backbone, member.model) for member in members]
    for asked, model in used or [(record.settings.backbone, record.model)]:
        if is_path(model.name):
            name = portable_backbone(model)
            yield from ((asked, name), (model.name, name))


def _without_paths(value: Any, known: dict[str, str], key: str = "") -> Any:
    if key in _NOT_PATHS:
        return value
    if isinstance(value, dict):
        return {own: _without_paths(item, known, own) for own, item in value.items()}
    if isinstance(value, list):
        return [_without_paths(item, known, key) for item in value]
    return _portable_text(value, known, key) if isinstance(value, str) else value


def _portable_text(text: str, known: dict[str, str], key: str) -> str:
    if key in ("backbone", "name", "scored_by") and text in known:
        return known[text]
    for path in sorted(filter(is_path, known), key=len, reverse=True):
        if key in ("backbone", "name"):  # an ensemble's joins those of its members
            text = text.replace(path, known[path])
    return text_without_paths(text)
