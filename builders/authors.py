"""Fetch the archives in which the authors of the IP/OOP paper publish their own split."""

import logging
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from huggingface_hub import HfApi, hf_hub_download

from dgsplits._utils.names import name_key
from dgsplits.errors import DgsplitsError, examples
from dgsplits.release.hub import hub_errors
from dgsplits.sources.archive import is_archive

REPOSITORY = "PTeterwak/DomainBed_OOP"
# An earlier form of the repository had easy and hard. Its present folder names are unverified.
FOLDER_PAIRS = (("ip", "oop"), ("easy", "hard"))


@dataclass(frozen=True)
class Archives:
    """Local files, by dataset."""

    commit: str
    ip: dict[str, Path]
    oop: dict[str, Path]
    whole: dict[str, Path]


def fetch_archives(datasets: Collection[str]) -> Archives:
    api = HfApi()
    with hub_errors(REPOSITORY):
        commit = api.dataset_info(REPOSITORY).sha
        files = api.list_repo_files(REPOSITORY, repo_type="dataset", revision=commit)
    ip, oop = _find_pairs(files, datasets)
    whole = _archives_in("all", files, ip)
    if absent := [name for name in datasets if name not in ip]:
        logging.warning("Left out, since %s has no pair of archives: %s.", REPOSITORY, ", ".join(absent))
    if partial := [name for name in ip if name not in whole]:
        logging.warning("No dropped rows, since all/ has no archive: %s.", ", ".join(partial))

    def download(archives: dict[str, str]) -> dict[str, Path]:
        return {
            name: Path(hf_hub_download(REPOSITORY, file, repo_type="dataset", revision=commit))
            for name, file in archives.items()
        }

    with hub_errors(REPOSITORY):
        return Archives(commit, download(ip), download(oop), download(whole))


def _find_pairs(files: list[str], datasets: Collection[str]) -> tuple[dict[str, str], dict[str, str]]:
    for ip_folder, oop_folder in FOLDER_PAIRS:
        ip = _archives_in(ip_folder, files, _archives_in(oop_folder, files, datasets))
        if ip:
            return ip, _archives_in(oop_folder, files, ip)
    raise DgsplitsError(
        f"{REPOSITORY} has no pair of archives such as easy/PACS.tar.gz and hard/PACS.tar.gz, or the same in ip/ and "
        f"oop/. It holds {examples(files, 20)}. Download the right ones, and give them to `dgsplits adopt`."
    )


def _archives_in(folder: str, files: list[str], datasets: Collection[str]) -> dict[str, str]:
    paths = [PurePosixPath(file) for file in files if is_archive(Path(file))]
    by_name = {name_key(path.name.split(".")[0]): str(path) for path in paths if str(path.parent).lower() == folder}
    return {name: by_name[name_key(name)] for name in datasets if name_key(name) in by_name}
