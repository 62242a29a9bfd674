"""Fetch a known dataset into the cache."""

import os
import shutil
from pathlib import Path

import requests
from filelock import FileLock

from dgsplits._utils.files import cache_dir, file_digest, scratch_dir
from dgsplits._utils.workers import progress
from dgsplits.errors import DgsplitsError, first_line
from dgsplits.sources.archive import is_archive, unpack
from dgsplits.sources.known import Download, KnownDataset

_ATTEMPTS = 4
_TIMEOUT_SECONDS = 60


def download_dataset(known: KnownDataset) -> Path:
    """The folder of the unpacked dataset, which appears whole or not at all."""
    home = cache_dir("datasets", "mnist" if known.name.endswith("_mnist") else known.name)
    unpacked = home / "unpacked"
    with FileLock(home / "lock"):
        if not unpacked.is_dir():
            files = [_fetch(download, home, known.name) for download in known.downloads]
            with scratch_dir(home) as staging:
                for file in files:
                    if is_archive(file):
                        unpack(file, staging)
                    else:
                        shutil.copy(file, staging)
                staging.rename(unpacked)
    return unpacked


def _fetch(download: Download, home: Path, dataset: str) -> Path:
    path = home / download.file
    mirror = os.environ.get("DGSPLITS_MIRROR")
    url = f"{mirror.rstrip('/')}/{download.file}" if mirror else download.url
    advice = f"Put a copy at {path} and run again, or give a folder that you have as {dataset}=FOLDER."
    if not path.is_file():
        partial = home / f"{download.file}.partial"
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                _resume(url, partial)
                break
            except requests.RequestException as error:
                if isinstance(error, requests.HTTPError) or attempt == _ATTEMPTS:
                    raise DgsplitsError(f"Cannot download {url}: {first_line(error)[:200]}. {advice}") from error
        partial.rename(path)
    if download.md5 and (found := file_digest(path, "md5")) != download.md5:
        rejected = path.replace(home / f"{download.file}.rejected")
        raise DgsplitsError(
            f"The checksum of {download.file} is {found}, not the published MD5 {download.md5}. "
            f"It was moved to {rejected}. {advice}"
        )
    return path


def _resume(url: str, partial: Path) -> None:
    have = partial.stat().st_size if partial.exists() else 0
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={have}-"} if have else {})
    with requests.get(url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS) as response:
        if response.status_code == requests.codes.range_not_satisfiable and have:
            if response.headers.get("Content-Range") != f"bytes */{have}":
                partial.unlink()
                _resume(url, partial)
            return
        response.raise_for_status()
        if response.headers.get("Content-Type", "").startswith("text/html"):
            raise requests.HTTPError("it answers with a web page, as a dead or over-quota link does")
        have = have if response.status_code == requests.codes.partial_content else 0
        length = response.headers.get("Content-Length")
        bar = progress(partial.stem, have + int(length) if length else None, "B", unit_scale=True, initial=have)
        with bar, open(partial, "ab" if have else "wb") as file:
            for block in response.iter_content(2**16):
                bar.update(file.write(block))
