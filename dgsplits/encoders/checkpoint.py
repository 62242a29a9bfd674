"""Find a model's files, on disk or on the Hub, and tell which library reads them."""

import fnmatch
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dgsplits._utils.files import file_digest, json_digest, read_json
from dgsplits.encoders.model_files import DownloadError, ModelFiles, config_among, download, open_repository
from dgsplits.errors import DgsplitsError, examples

_WEIGHTS = {
    "open_clip": ["open_clip_model.safetensors", "open_clip_pytorch_model.bin", "*.safetensors", "*.bin", "*.pt*"],
    "transformers": ["model.safetensors", "model-*.safetensors", "pytorch_model*.bin"],
    "timm": ["model.safetensors", "pytorch_model.bin"],
}


class SingleFileError(DgsplitsError):
    """A file was given in place of a model's folder."""


@dataclass(frozen=True)
class Checkpoint:
    name: str
    kind: str
    folder: Path
    revision: str | None
    config: dict[str, Any]
    weights: list[Path]  # empty when random weights were asked for
    hub_fault: str | None = None  # see `ModelFiles`

    def weights_digest(self) -> str | None:
        digests = [file_digest(path) for path in self.weights]
        if len(digests) > 1:
            return json_digest(digests)
        return digests[0] if digests else None


def find_checkpoint(name: str, pretrained: bool, revision: str | None = None) -> Checkpoint:
    folder = Path(name).expanduser()
    if folder.is_dir():
        return _read(str(folder.resolve()), None, ModelFiles.on_disk(folder), pretrained)
    if folder.is_file():
        raise SingleFileError(
            "it is one file, and weights alone do not say which network they fit. Give a folder that also holds the "
            "config, as save_pretrained, timm.models.save_for_hf and open_clip's save_for_hf write it"
        )
    if name.startswith((".", "/", "~")) or name.count("/") != 1:
        raise DgsplitsError("it is neither a folder, a Hub id (org/name) nor open_clip:ARCH/TAG")
    files = open_repository(name, revision)
    commit = files.folder.name
    checkpoint = _read(name, commit, files, pretrained)
    if not files.hub_fault:
        for path in checkpoint.weights:
            download(name, commit, path.name)
        # This makes the client note the branch's commit, for use offline. It comes last, so that a download that
        # is cut short leaves the branch at the whole copy of an earlier commit.
        download(name, revision, config_among(files.names))
    return checkpoint


def _read(name: str, commit: str | None, files: ModelFiles, pretrained: bool) -> Checkpoint:
    kind, config = _read_kind(files)
    weights = _weights_among(files, kind) if pretrained else []
    return Checkpoint(name, kind, files.folder, commit, config, weights, files.hub_fault)


def _read_kind(files: ModelFiles) -> tuple[str, dict[str, Any]]:
    config_file = config_among(files.names)
    config = read_json(files.folder / config_file)
    if config_file == "open_clip_config.json":
        return "open_clip", config
    if "architecture" in config and "model_type" not in config:
        return "timm", config
    return "transformers", config


def _weights_among(files: ModelFiles, kind: str) -> list[Path]:
    """Of one format only: repositories often hold several copies."""
    for pattern in _WEIGHTS[kind]:
        if found := fnmatch.filter(files.names, pattern):
            _check_shards(files, found[0])
            return [files.folder / name for name in found]
    raise _lacking(files, f"a weights file ({_WEIGHTS[kind][0]})")


def _check_shards(files: ModelFiles, weights_file: str) -> None:
    for index in fnmatch.filter(files.names, "*.index.json"):
        shards = set(read_json(files.folder / index).get("weight_map", {}).values())
        if weights_file in shards and (missing := shards - set(files.names)):
            raise _lacking(files, examples(sorted(missing), 3))


def _lacking(files: ModelFiles, what: str) -> DgsplitsError:
    if files.hub_fault:
        return DownloadError(f"the copy in the cache lacks {what}, and {files.hub_fault}")
    return DgsplitsError(f"it lacks {what}")
