"""Fetch the files of one copy of a known dataset into the cache."""

import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from dgsplits._utils.files import cache_dir, file_digest, json_digest, scratch_dir
from dgsplits._utils.locks import file_lock
from dgsplits._utils.workers import progress
from dgsplits.errors import DgsplitsError, first_line
from dgsplits.sources.archive import is_archive, unpack
from dgsplits.sources.known import Copy, Download, KnownDataset

logger = logging.getLogger(__name__)
MIRROR_VARIABLE = "DGSPLITS_MIRROR"
PLACED_BY_USER = "a copy in the cache"
_RETRIES = 3
_CONNECT_SECONDS = 5
_TIMEOUT_SECONDS = 60


def folder_of(known: KnownDataset, copy: Copy) -> Path:
    name = "mnist" if known.name.endswith("_mnist") else known.name
    if copy == known.copies[0]:
        return cache_dir("datasets", name)
    return cache_dir("datasets", name, json_digest(copy.address)[:16])


def spare_folder_of(known: KnownDataset, copy: Copy) -> Path:
    """For a second download. The first stays, since it may be the user's own, or fit another release."""
    return folder_of(known, known.copies[0]) / json_digest([copy.address, "spare"])[:16]


def address_to_ask(copy: Copy) -> str:
    """A release may be published, and a mirror's address may be private."""
    return MIRROR_VARIABLE if os.environ.get(MIRROR_VARIABLE) else copy.address


def origin_of(home: Path) -> str:
    origin = home / "origin.txt"
    return origin.read_text(encoding="utf-8") if origin.is_file() else PLACED_BY_USER


def discard(copy: Copy, home: Path) -> None:
    """All but an unfinished download, which can resume."""
    with file_lock(home / "lock"):
        if (home / "unpacked").is_dir():
            for download in copy.files:
                (home / download.file).unlink(missing_ok=True)
            with scratch_dir(home) as trash:
                (home / "unpacked").rename(trash / "unpacked")


def is_fetched(known: KnownDataset, copy: Copy) -> bool:
    home = folder_of(known, copy)
    has_files = bool(copy.files) and all((home / download.file).is_file() for download in copy.files)
    return has_files or (home / "unpacked").is_dir()


def download_files(known: KnownDataset, copy: Copy, home: Path | None = None) -> tuple[Path, str]:
    """The unpacked folder, which appears whole or not at all, and where its files came from."""
    home = home or folder_of(known, copy)
    unpacked = home / "unpacked"
    mirror = os.environ.get(MIRROR_VARIABLE)
    with file_lock(home / "lock"):
        if not unpacked.is_dir():
            logger.info("Fetching %s into %s.", known.title, home)
            for download in copy.files:
                path = home / download.file
                if not path.is_file():
                    _fetch(f"{mirror.rstrip('/')}/{download.file}" if mirror else download.url, path)
                    (home / "origin.txt").write_text(address_to_ask(copy), encoding="utf-8")
                _check(download, path)
            with scratch_dir(home) as staging:
                for download in copy.files:
                    _unpack_or_copy(home / download.file, staging)
                staging.rename(unpacked)
    return unpacked, origin_of(home)


def check_on_hub(address: str) -> None:
    """Fail at once where a download would first spend half a minute on retries."""
    from huggingface_hub import dataset_info

    repository = "/".join(address.removeprefix("hf:").partition("@")[0].split("/")[:2])
    with _downloading(address):
        dataset_info(repository, timeout=_CONNECT_SECONDS)


def _fetch(url: str, path: Path) -> None:
    is_on_hub = url.startswith("hf:")
    if is_on_hub:
        check_on_hub(url)
    with _downloading(url):
        (_fetch_from_hub if is_on_hub else _fetch_from_web)(url, path)


@contextmanager
def _downloading(url: str) -> Iterator[None]:
    import requests

    try:
        yield
    except requests.ConnectionError as error:
        raise DgsplitsError(f"Cannot download {url}: no connection ({type(error).__name__}).") from error
    except Exception as error:  # two clients and the network, each with its own exceptions
        reason = " ".join(str(error).split())[:200] or first_line(error)
        raise DgsplitsError(f"Cannot download {url}: {reason.rstrip('.')}.") from error


def _fetch_from_hub(url: str, path: Path) -> None:
    from huggingface_hub import hf_hub_download

    owner, name, file = url.removeprefix("hf:").split("/", 2)
    os.replace(hf_hub_download(f"{owner}/{name}", file, repo_type="dataset", local_dir=path.parent / "hub"), path)


def _fetch_from_web(url: str, path: Path) -> None:
    """gdown resumes and retries at any address, and passes the page that Google Drive puts before a large file."""
    import gdown

    with progress(path.name, None, "B", unit_scale=True) as bar:

        def show(received: int, total: int | None) -> None:
            bar.total = total
            bar.update(received - bar.n)

        download = partial(
            gdown.download,
            url,
            str(path),
            quiet=True,
            use_cookies=False,
            resume=True,
            timeout=(_CONNECT_SECONDS, _TIMEOUT_SECONDS),
            progress=show,
        )
        try:
            try:
                download()
            except (gdown.exceptions.DownloadError, OSError):
                if not bar.n:  # only an address that has sent something is worth the wait
                    raise
                download(retries=_RETRIES)
        except gdown.exceptions.DownloadError as error:
            if "byte range" in str(error):  # this server cannot resume, so the part would block every later try
                for part in path.parent.glob(f"{path.name}*.part"):
                    part.unlink()
            raise


def _check(download: Download, path: Path) -> None:
    with open(path, "rb") as file:
        if file.read(100).lstrip().startswith(b"<"):
            raise _rejection(path, f"{download.file} is a web page, which a dead or over-quota link answers with.")
    if download.md5:
        found = file_digest(path, "md5")
        if found != download.md5:
            raise _rejection(path, f"The checksum of {download.file} is {found}, not the published MD5 {download.md5}.")


def _unpack_or_copy(path: Path, destination: Path) -> None:
    if not is_archive(path):
        shutil.copy(path, destination)
        return
    try:
        unpack(path, destination)
    except DgsplitsError as error:
        if error.__cause__ is None:  # such as a full disk, which is not the file's fault
            raise
        raise _rejection(path, str(error)) from error


def _rejection(path: Path, reason: str) -> DgsplitsError:
    """Move a bad file aside, so that the next run fetches it again."""
    rejected = path.replace(path.with_name(f"{path.name}.rejected"))
    path.with_name("origin.txt").unlink(missing_ok=True)
    return DgsplitsError(f"{reason} It was moved to {rejected}.")
