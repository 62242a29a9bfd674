"""Download from the Hub, and turn its refusals into messages."""

import hashlib
import re
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from huggingface_hub import HfApi, RepoFile, errors, get_session, get_token, hf_hub_download
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status

from dgsplits._utils.files import file_digest
from dgsplits._utils.workers import map_ahead
from dgsplits.errors import DgsplitsError, first_line
from dgsplits.release.manifest import CARD_FILE, MANIFEST_FILE
from dgsplits.release.versions import parse_version

_LONGEST_REASON = 1000
_XET_PERMIT = "xet-write-token"
_READING = re.compile("/(resolve|revision|tree)/")
_LOGIN = "Run `hf auth login`, or set HF_TOKEN."


def open_snapshot(repository: str, version: str | None) -> Path:
    """The cache folder of one commit, named by its hash. The client remembers tags, so this works offline."""
    revision = f"v{version.removeprefix('v')}" if version and parse_version(version) else version
    with hub_errors(repository, version):
        return Path(hf_hub_download(repository, MANIFEST_FILE, repo_type="dataset", revision=revision)).parent


def fetch_files(repository: str, commit: str, files: list[str]) -> None:
    download = partial(hf_hub_download, repository, repo_type="dataset", revision=commit)
    with hub_errors(repository):
        list(map_ahead(download, files, workers=4))


def list_files(api: HfApi, repository: str, revision: str | None) -> dict[str, RepoFile]:
    if revision is None:
        return {}
    entries = api.list_repo_tree(repository, recursive=True, revision=revision, repo_type="dataset")
    return {entry.path: entry for entry in entries if isinstance(entry, RepoFile)}


def is_same_file(path: Path, remote: RepoFile | None) -> bool:
    if remote is None or remote.size != path.stat().st_size:
        return False
    if remote.lfs:
        return remote.lfs.sha256 == file_digest(path)
    return remote.blob_id == hashlib.sha1(b"blob %d\0" % remote.size + path.read_bytes()).hexdigest()


def require_token() -> None:
    if not get_token():
        raise DgsplitsError(f"No Hugging Face token was found, and publishing needs one that can write. {_LOGIN}")


@contextmanager
def xet_reasons(api: HfApi, repository: str, create_pr: bool = False) -> Iterator[None]:
    """Xet reports the Hub's refusal of an upload by its status alone, so the Hub is asked again for its reason."""
    try:
        yield
    except (OSError, RuntimeError) as error:
        if _XET_PERMIT in str(error):
            url = f"{api.endpoint}/api/datasets/{repository}/{_XET_PERMIT}/main"
            query = {"create_pr": 1} if create_pr else None  # without it, only a writer is given a permit
            hf_raise_for_status(get_session().get(url, params=query, headers=build_hf_headers()))
        raise


@contextmanager
def hub_errors(repository: str, version: str | None = None) -> Iterator[None]:
    try:
        yield
    except DgsplitsError:
        raise
    except Exception as error:
        message = _explain(error, repository, version)
        if message is None:
            raise
        # Neither the cause nor the text may carry the token into a log.
        token = get_token()
        raise DgsplitsError(message.replace(token, "***") if token else message) from None


def _explain(error: BaseException, repository: str, version: str | None) -> str | None:
    causes: list[BaseException] = [error]
    while causes[-1].__cause__:
        causes.append(causes[-1].__cause__)
    for cause in causes:
        if isinstance(cause, errors.HfHubHTTPError):
            return _explain_refusal(cause, repository, version) + _quoted(cause.server_message)
    if isinstance(error, errors.LocalEntryNotFoundError):
        wanted = f"{repository}@{version}" if version else repository
        return f"{wanted} is not in the cache, and the Hub cannot be reached."
    is_network = any(type(cause).__module__.startswith(("httpx", "httpcore")) for cause in causes)
    if is_network or isinstance(error, errors.OfflineModeIsEnabled):
        return f"The Hub cannot be reached ({first_line(error)}). Run the same command again when it can."
    # Xet storage and the large-file protocol raise Python's own exceptions, with the reason in their text.
    if isinstance(error, OSError | RuntimeError | ValueError | errors.XetDownloadError):
        return f"The transfer of {repository} failed: {_one_line(str(error))}"
    return None


def _explain_refusal(refusal: errors.HfHubHTTPError, repository: str, version: str | None) -> str:
    status = refusal.response.status_code
    if status == 429:
        return "The Hub's rate limit was reached. Wait a few minutes and run the same command again."
    if isinstance(refusal, errors.RevisionNotFoundError):
        return f"{repository} has no version {version}. Its tags on the Hub are its versions."
    if re.search("quota|storage (limit|space)", refusal.server_message or "", re.IGNORECASE):
        return f"There is no room for {repository} in the account's storage. --no-images makes a release much smaller."
    # A repository that does not exist can be refused just as a private one is.
    is_reading = bool(_READING.search(refusal.response.url.path))
    is_bad_token = "invalid credentials" in (refusal.server_message or "").lower()
    is_hidden = status in (401, 403) and is_reading and not is_bad_token
    if (status == 403 and not is_hidden) or isinstance(refusal, errors.GatedRepoError):
        return f"No permission for {repository}: your token lacks the right, or the Hub refuses this request."
    if is_hidden or isinstance(refusal, errors.RepositoryNotFoundError):
        return f"{repository} is not a repository that you can see on the Hub. If it is private: {_LOGIN}"
    if status == 401:
        return f"The Hub does not accept your token. {_LOGIN}"
    if isinstance(refusal, errors.EntryNotFoundError):
        return f"{repository} is not a whole dgsplits release: it lacks {MANIFEST_FILE} or a file listed there."
    if status in (409, 412):
        return f"{repository} was changed by someone else meanwhile. Run the same command again."
    if refusal.response.url.path.endswith("/validate-yaml") and status == 400:
        return f"The Hub refuses the header of the card. Mend it in {CARD_FILE}."
    if status < 500:
        return f"The Hub refuses this request for {repository} (HTTP {status})."
    return f"The Hub failed on {repository} (HTTP {status}). Run the same command again."


def _quoted(reason: str | None) -> str:
    return f" The Hub says: {_one_line(reason)}" if reason else ""


def _one_line(text: str) -> str:
    printable = "".join(letter if letter.isprintable() else " " for letter in text)
    return textwrap.shorten(printable, _LONGEST_REASON)
