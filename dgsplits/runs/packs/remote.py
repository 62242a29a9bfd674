"""The packs of a dataset repository on the Hub."""

import re
from pathlib import Path

from huggingface_hub import HfApi, RepoFile, constants, snapshot_download

from dgsplits.release.hub import hub_errors, list_files
from dgsplits.runs.packs.file import MOST_FILE_BYTES, check_limit

FOLDER = "results"
_PACK = re.compile(rf"{FOLDER}/[\w.-]+\.parquet")


def packs_among(files: dict[str, RepoFile]) -> dict[str, RepoFile]:
    return {path: file for path, file in files.items() if _PACK.fullmatch(path)}


def fetch_packs(repository: str, revision: str | None = None) -> dict[str, Path]:
    """By the name that a message gives each. Offline, they are those that were last fetched."""
    with hub_errors(repository, revision):
        wanted = [f"{FOLDER}/*.parquet"]
        if not constants.HF_HUB_OFFLINE:
            listed = packs_among(list_files(HfApi(), repository, revision or "main"))
            for path, file in listed.items():
                check_limit(f"{repository}/{path}", file.size, MOST_FILE_BYTES, "bytes")
            wanted = list(listed)
        if not wanted:
            return {}
        folder = Path(snapshot_download(repository, repo_type="dataset", revision=revision, allow_patterns=wanted))
    paths = sorted(path.relative_to(folder).as_posix() for path in folder.glob(f"{FOLDER}/*"))
    return {f"{repository}/{path}": folder / path for path in paths if _PACK.fullmatch(path)}
