"""Find a model's files, on disk or on the Hub, and tell which library reads them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dgsplits._utils.files import file_digest, json_digest, read_json
from dgsplits.errors import DgsplitsError

_SMALL_FILES = ["*.json", "*.txt", "*.model"]
_WEIGHTS = {
    "open_clip": ["open_clip_model.safetensors", "open_clip_pytorch_model.bin", "*.safetensors", "*.bin", "*.pt*"],
    "transformers": ["model.safetensors", "model-*.safetensors", "pytorch_model*.bin"],
    "timm": ["model.safetensors", "pytorch_model.bin"],
}


@dataclass(frozen=True)
class Checkpoint:
    name: str
    kind: str
    folder: Path
    revision: str | None
    config: dict[str, Any]
    weights: list[Path]  # empty when random weights were asked for

    def weights_digest(self) -> str | None:
        digests = [file_digest(path) for path in self.weights]
        if len(digests) > 1:
            return json_digest(digests)
        return digests[0] if digests else None


def find_checkpoint(name: str, pretrained: bool, revision: str | None = None) -> Checkpoint:
    folder = Path(name).expanduser()
    on_hub = not folder.is_dir()
    if on_hub:
        if name.startswith((".", "/", "~")) or name.count("/") != 1:
            raise DgsplitsError("it is neither a folder, a Hub id (org/name) nor open_clip:ARCH/TAG")
        folder = _download(name, revision, _SMALL_FILES)
    revision = folder.name if on_hub else None
    kind, config = _read_kind(folder)
    weights = _weights_in(folder, kind) if pretrained else []
    if pretrained and on_hub and len(weights) != 1:
        for pattern in _WEIGHTS[kind]:  # one format only: repositories often hold several copies
            if any(_download(name, revision, [pattern]).glob(pattern)):
                break
        weights = _weights_in(folder, kind)
    if pretrained and not weights:
        raise DgsplitsError(f"it has no weights file ({_WEIGHTS[kind][0]})")
    return Checkpoint(name if on_hub else str(folder.resolve()), kind, folder, revision, config, weights)


def _download(name: str, revision: str | None, patterns: list[str]) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    if patterns is _SMALL_FILES:
        with disable_progress_bars():
            return Path(snapshot_download(name, revision=revision, allow_patterns=patterns))
    return Path(snapshot_download(name, revision=revision, allow_patterns=patterns))


def _weights_in(folder: Path, kind: str) -> list[Path]:
    for pattern in _WEIGHTS[kind]:
        found = sorted(folder.glob(pattern))
        if found:
            return found
    return []


def _read_kind(folder: Path) -> tuple[str, dict[str, Any]]:
    if (folder / "open_clip_config.json").is_file():
        return "open_clip", read_json(folder / "open_clip_config.json")
    if not (folder / "config.json").is_file():
        raise DgsplitsError("it has neither config.json nor open_clip_config.json")
    config = read_json(folder / "config.json")
    if "architecture" in config and "model_type" not in config:
        return "timm", config
    return "transformers", config
