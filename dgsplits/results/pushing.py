"""Add a pack to a dataset repository on the Hub."""

from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import CommitOperationAdd, HfApi
from huggingface_hub.errors import HfHubHTTPError, RepositoryNotFoundError

from dgsplits._utils.files import PathLike, file_digest
from dgsplits._utils.names import slug
from dgsplits.errors import DgsplitsError, examples
from dgsplits.release.hub import hub_errors, is_same_file, list_files, require_token, xet_reasons
from dgsplits.release.manifest import MANIFEST_FILE
from dgsplits.release.push import check_repository
from dgsplits.results.true_rows import compare_with_releases
from dgsplits.runs.gather import table_runs
from dgsplits.runs.packs.portable import portable_settings
from dgsplits.runs.packs.remote import FOLDER, packs_among
from dgsplits.runs.places import Place, open_pack, open_places


@dataclass(frozen=True)
class PushedPack:
    repository: str
    path: str  # within it
    status: str  # added, already there, or proposed
    public: bool
    pull_request: str | None = None  # its address

    def __str__(self) -> str:
        where = f" in {self.pull_request}" if self.pull_request else ""
        return f"{self.repository} ({'public' if self.public else 'private'}): {self.path} is {self.status}{where}"


def push(file: PathLike, repository: str, *, public: bool = False) -> PushedPack:
    """Add a pack to a dataset repository, or open a pull request on one that you cannot write to.

    Args:
        file: The pack. It is checked first, and must fit in one table with those that are there.
        repository: `org/name`. The pack's name in it ends with its digest, so it replaces nothing.
        public: If the repository does not exist yet, make it public.

    Returns:
        The pack's `path` in the repository, the `status`, and the address of any `pull_request`.

    Example:
        >>> print(dgsplits.results.push("mine.parquet", "my-lab/pacs-results"))
    """
    check_repository(repository)
    local = Path(file).expanduser()
    if not local.is_file():
        raise DgsplitsError(f"{file} is not a pack. `dgsplits results pack` writes one from runs.")
    place = open_pack(local, str(local))
    _refuse_private_settings(place, local)
    compare_with_releases([place])
    _refuse_misfit([place], repository)
    require_token()
    api = HfApi()
    path = f"{FOLDER}/{slug(local.stem, 'pack')}-{file_digest(local)[:8]}.parquet"
    with hub_errors(repository):
        head, is_public = _opened_repository(api, repository, public)
        present = list_files(api, repository, head)
        packs = packs_among(present)
        if same := [name for name, remote in packs.items() if is_same_file(local, remote)]:
            return PushedPack(repository, same[0], "already there", is_public)
        if MANIFEST_FILE in present:
            raise DgsplitsError(f"{repository} is a release, whose next version would delete the pack. Choose another.")
        if path in present:
            raise DgsplitsError(f"{repository} has another file at {path}. Rename your pack.")
        if packs:
            _refuse_misfit([*open_places(f"{repository}@{head}"), place], repository)
        pull_request = _send(api, repository, head, local, path)
    return PushedPack(repository, path, "proposed" if pull_request else "added", is_public, pull_request)


def _refuse_private_settings(place: Place, file: Path) -> None:
    """Older packs hold every argument of their runs, and the names of their groups."""
    for run, record in place.records.items():
        settings = record.settings.model_dump()
        shared = portable_settings(record, settings)
        private = [key for key in settings if shared.get(key) != settings[key]]
        if "group" in place.packed[run].column_digests and not place.packed[run].frame().equals(place.predictions(run)):
            private.append("group")
        if private:
            raise DgsplitsError(
                f"Nothing was sent, since {file} holds text that may be private, in {examples(private, 3)}. "
                f"Clean it with `dgsplits results pack {file} --out {file}`."
            )


def _refuse_misfit(places: list[Place], repository: str) -> None:
    """One pack that fits no table with the rest would make the repository unreadable for everyone."""
    try:
        table_runs(places)
    except DgsplitsError as error:
        raise DgsplitsError(f"Nothing was sent, since {repository} would give no table with it. {error}") from error


def _opened_repository(api: HfApi, repository: str, public: bool) -> tuple[str | None, bool]:
    """Its last commit, and whether it is public."""
    try:
        info = api.dataset_info(repository)
    except RepositoryNotFoundError:
        api.create_repo(repository, repo_type="dataset", private=not public)
        info = api.dataset_info(repository)
    return info.sha, not info.private


def _send(api: HfApi, repository: str, head: str | None, local: Path, path: str) -> str | None:
    """Give back the address of the pull request, if it took one."""
    title = f"Add {path}"
    is_proposal = not _may_write(api, repository)
    if is_proposal:
        for request in api.get_repo_discussions(
            repository, repo_type="dataset", discussion_type="pull_request", discussion_status="open"
        ):
            if request.title == title:
                return request.url
    with xet_reasons(api, repository, create_pr=is_proposal):
        commit = api.create_commit(
            repository,
            [CommitOperationAdd(path, local)],
            commit_message=title,
            repo_type="dataset",
            parent_commit=head,
            create_pr=is_proposal,
        )
    return commit.pr_url


def _may_write(api: HfApi, repository: str) -> bool:
    try:
        api.auth_check(repository, repo_type="dataset", write=True)
    except HfHubHTTPError as refusal:
        if refusal.response.status_code in (401, 403):
            return False
        raise
    return True
