"""Download from the Hub, and turn its refusals into messages."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from huggingface_hub import errors, get_token, hf_hub_download

from dgsplits._utils.workers import map_ahead
from dgsplits.errors import DgsplitsError, first_line
from dgsplits.release.manifest import MANIFEST_FILE
from dgsplits.release.versions import parse_version

_LOGIN = "Run `hf auth login`, or set HF_TOKEN."


def open_snapshot(repository: str, version: str | None) -> Path:
    """The cache folder of one commit, named by its hash. The client remembers tags, so this works offline."""
    revision = f"v{version.removeprefix('v')}" if version and parse_version(version) else version
    with hub_errors(repository, version):
        return Path(hf_hub_download(repository, MANIFEST_FILE, repo_type="dataset", revision=revision)).parent


def fetch_files(repository: str, commit: str, files: list[str]) -> None:
    with hub_errors(repository):
        list(map_ahead(lambda file: hf_hub_download(repository, file, repo_type="dataset", revision=commit), files, 4))


def require_token() -> None:
    if not get_token():
        raise DgsplitsError(f"No Hugging Face token was found, and publishing needs one that can write. {_LOGIN}")


@contextmanager
def hub_errors(repository: str, version: str | None = None) -> Iterator[None]:
    try:
        yield
    except DgsplitsError:
        raise
    except Exception as error:
        if (message := _explain(error, repository, version)) is None:
            raise
        # Neither the cause nor the text may carry the token into a log.
        token = get_token()
        raise DgsplitsError(message.replace(token, "***") if token else message) from None


def _explain(error: BaseException, repository: str, version: str | None) -> str | None:
    causes: list[BaseException] = [error]
    while causes[-1].__cause__:
        causes.append(causes[-1].__cause__)
    refusal = next((cause for cause in causes if isinstance(cause, errors.HfHubHTTPError)), None)
    status = refusal.response.status_code if refusal else None
    if status == 429:
        return "The Hub's rate limit was reached. Wait a few minutes and run the same command again."
    if isinstance(refusal, errors.RevisionNotFoundError):
        return f"{repository} has no version {version}. Its tags on the Hub are its versions."
    if status == 403 or isinstance(refusal, errors.GatedRepoError):
        return f"No permission for {repository}: your token lacks the right, or the Hub refuses this request."
    if isinstance(refusal, errors.RepositoryNotFoundError):
        return f"{repository} is not a repository that you can see on the Hub. If it is private: {_LOGIN}"
    if status == 401:
        return f"The Hub does not accept your token. {_LOGIN}"
    if isinstance(refusal, errors.EntryNotFoundError):
        return f"{repository} is not a whole dgsplits release: it lacks {MANIFEST_FILE} or a file listed there."
    if status in (409, 412):
        return f"{repository} was changed by someone else meanwhile. Run the same command again."
    if refusal:
        return f"The Hub failed on {repository} (HTTP {status}). Run the same command again."
    if isinstance(error, errors.LocalEntryNotFoundError):
        wanted = f"{repository}@{version}" if version else repository
        return f"{wanted} is not in the cache, and the Hub cannot be reached."
    is_network = any(type(cause).__module__.startswith(("httpx", "httpcore")) for cause in causes)
    if is_network or isinstance(error, errors.OfflineModeIsEnabled):
        return f"The Hub cannot be reached ({first_line(error)}). Run the same command again when it can."
    return None
