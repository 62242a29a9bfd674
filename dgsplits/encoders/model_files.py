"""The files of a model, in a folder or on the Hub. What the Hub lists decides, never what happens to be cached."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from dgsplits.errors import DgsplitsError, first_line

CONFIG_FILES = ("open_clip_config.json", "config.json")
_SMALL_SUFFIXES = (".json", ".txt", ".model")
_LOGIN = "run `hf auth login`, or set HF_TOKEN"


class DownloadError(DgsplitsError):
    """The Hub did not give a model's files, which is no fault of the model."""


@dataclass(frozen=True)
class ModelFiles:
    folder: Path
    names: list[str]  # of the files at its top level, fetched or not
    hub_fault: str | None = None  # why the cache stands in for the Hub, with files that may be missing

    @classmethod
    def on_disk(cls, folder: Path, hub_fault: str | None = None) -> "ModelFiles":
        return cls(folder, sorted(path.name for path in folder.iterdir() if path.is_file()), hub_fault)


def open_repository(name: str, revision: str | None) -> ModelFiles:
    """One commit of a model on the Hub, with all but its weights fetched."""
    from huggingface_hub import constants, model_info

    # Not snapshot_download: it asks for the commit's tree, which a mirror that serves every file may not list.
    try:
        info = model_info(name, revision=revision, timeout=constants.HF_HUB_ETAG_TIMEOUT)
    except Exception as error:
        return _cached_copy(name, revision, error)
    names = sorted(file.rfilename for file in info.siblings or [] if "/" not in file.rfilename)
    config = config_among(names)
    with _without_progress_bars():
        folder = download(name, info.sha, config).parent
        for file in names:
            if file.endswith(_SMALL_SUFFIXES):
                download(name, info.sha, file)
    return ModelFiles(folder, names)


@contextmanager
def _without_progress_bars() -> Iterator[None]:
    from huggingface_hub.utils import are_progress_bars_disabled, disable_progress_bars, enable_progress_bars

    were_shown = not are_progress_bars_disabled()
    disable_progress_bars()  # which only the newest clients return as a context manager
    try:
        yield
    finally:
        if were_shown:
            enable_progress_bars()


def config_among(names: Sequence[str]) -> str:
    for config in CONFIG_FILES:
        if config in names:
            return config
    raise DgsplitsError("it has neither config.json nor open_clip_config.json")


def download(name: str, revision: str | None, file: str) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, file, revision=revision))
    except Exception as error:
        raise DownloadError(f"{file} could not be downloaded: {_explain(error, revision)}") from error


def _cached_copy(name: str, revision: str | None, error: Exception) -> ModelFiles:
    from huggingface_hub import try_to_load_from_cache

    fault = _explain(error, revision)
    for config in CONFIG_FILES:
        cached = try_to_load_from_cache(name, config, revision=revision)
        if isinstance(cached, str):
            return ModelFiles.on_disk(Path(cached).parent, fault)
    raise DownloadError(f"it is not in the cache, and {fault}") from error


def _explain(error: BaseException, revision: str | None) -> str:
    from huggingface_hub import errors

    if isinstance(error, errors.LocalEntryNotFoundError) and error.__cause__:
        error = error.__cause__
    if isinstance(error, errors.OfflineModeIsEnabled):
        return "HF_HUB_OFFLINE is set"
    if isinstance(error, errors.GatedRepoError):
        return f"the model is gated. Accept its terms on the Hub, and then {_LOGIN}"
    if isinstance(error, errors.RepositoryNotFoundError):
        return f"the Hub shows you no model of that name. If it is private, {_LOGIN}"
    if isinstance(error, errors.RevisionNotFoundError):
        return f"the Hub has no revision {revision or 'main'} of it"
    if isinstance(error, errors.HfHubHTTPError):
        reason = f" ({error.server_message})" if error.server_message else ""
        return f"the Hub answers HTTP {error.response.status_code}{reason}"
    if type(error).__module__.startswith("httpx"):
        return f"the Hub cannot be reached ({first_line(error)})"
    return first_line(error)
