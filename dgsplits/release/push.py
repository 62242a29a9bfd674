"""Publish a release as one commit and a tag."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, RepoFile
from huggingface_hub.errors import RepositoryNotFoundError

from dgsplits._utils.files import scratch_dir, write_json
from dgsplits._utils.local_paths import without_path
from dgsplits._utils.text import markdown_text
from dgsplits.errors import DgsplitsError, examples
from dgsplits.release.card import UNKNOWN_TERMS
from dgsplits.release.hub import hub_errors, is_same_file, list_files, require_token, xet_reasons
from dgsplits.release.local_models import local_paths, without_local_paths
from dgsplits.release.manifest import CARD_FILE, MANIFEST_FILE, read_manifest
from dgsplits.release.read import HUB_ID, Release, ReleaseLike
from dgsplits.release.verify import verify
from dgsplits.release.versions import parse_version

_HUB_OWN_FILES = {".gitattributes"}


@dataclass(frozen=True)
class PushResult:
    repository: str
    tag: str
    status: str  # published, already published, or dry run
    public: bool
    uploaded: list[str]
    deleted: list[str]

    def __str__(self) -> str:
        lines = [f"upload {file}" for file in self.uploaded] + [f"delete {file}" for file in self.deleted]
        visibility = "public" if self.public else "private"
        lines.append(f"{self.repository}@{self.tag} ({visibility}): {self.status}")
        return "\n".join(lines)


@dataclass(frozen=True)
class _Remote:
    head: str | None = None  # None where the repository does not exist
    public: bool = False
    versions: dict[tuple[int, ...], str] = field(default_factory=dict)  # to tag names
    holds_release: bool = False  # in its last commit


def push(
    release: ReleaseLike,
    repository: str,
    *,
    public: bool = False,
    dry_run: bool = False,
    confirm: bool | Callable[[str], bool] = False,
) -> PushResult:
    """Publish a release on the Hub under the tag `vX.Y.Z`. Run it again to finish a push that was cut off.

    Args:
        release: A `Release`, a folder or a built-in name. It is verified first.
        repository: `org/name`.
        public: Make the repository public, its history included.
        dry_run: Work out what would change, and send nothing.
        confirm: Making pixels public needs True, or a function that is shown their terms and answers.

    Returns:
        The tag, the status, and the files that were uploaded and deleted.

    Example:
        >>> print(dgsplits.push("releases/pacs", "my-lab/pacs-ipoop", dry_run=True))
    """
    check_repository(repository)
    local = verify(release)
    if not dry_run:
        require_token()
    api = HfApi()
    tag = f"v{local.version}"
    with scratch_dir() as scratch, hub_errors(repository):
        files = _files_to_share(local, scratch)
        remote = _look(api, repository)
        is_published = tag in remote.versions.values()
        present = list_files(api, repository, tag if is_published else remote.head)
        uploads = {file: path for file, path in files.items() if not is_same_file(path, present.get(file))}
        deletions = sorted(set(present) - set(files) - _HUB_OWN_FILES)
        if is_published and (uploads or deletions):
            raise DgsplitsError(
                f"{repository}@{tag} is published with other content, and a published version never changes. "
                "Write the release again with a higher --version."
            )
        if not is_published:
            _check_succession(local, repository, remote, present)
        exposed = _newly_public(local, repository, remote, public, is_published)
        terms = _terms_to_confirm(exposed, repository, public)
        if not dry_run:
            _require_confirmation(terms, confirm)
            head = _prepare_repository(api, repository, remote, public)
            if not is_published:
                _commit_and_tag(api, repository, local, head, uploads, deletions)
    status = "dry run" if dry_run else "published"
    if is_published:
        status = "already published"
    return PushResult(repository, tag, status, public or remote.public, list(uploads), deletions)


def check_repository(repository: str) -> None:
    if not re.fullmatch(HUB_ID, repository):
        raise DgsplitsError(
            f"{repository!r} is not a repository name. Write it as org/name; the release holds the version."
        )


def _files_to_share(local: Release, scratch: Path) -> dict[str, Path]:
    """Older releases name a local model by its path, so they are sent with copies that do not."""
    files = {file: local.folder / file for file in (MANIFEST_FILE, CARD_FILE, *local.manifest.files)}
    stored = read_manifest(files[MANIFEST_FILE])
    paths = local_paths(stored)
    if not paths:
        return files
    card = files[CARD_FILE].read_bytes()
    for path in paths:
        for spelling in (markdown_text(path), path):
            card = card.replace(spelling.encode(), markdown_text(without_path(path)).encode())
    (scratch / CARD_FILE).write_bytes(card)
    write_json(scratch / MANIFEST_FILE, without_local_paths(stored).model_dump(mode="json"))
    return files | {file: scratch / file for file in (MANIFEST_FILE, CARD_FILE)}


def _look(api: HfApi, repository: str) -> _Remote:
    try:
        info = api.dataset_info(repository)
    except RepositoryNotFoundError:
        return _Remote()
    tags = [tag.name for tag in api.list_repo_refs(repository, repo_type="dataset").tags if tag.name.startswith("v")]
    versions = {number: tag for tag in tags if (number := parse_version(tag))}
    holds_release = any(file.rfilename == MANIFEST_FILE for file in info.siblings or [])
    return _Remote(info.sha, not info.private, versions, holds_release)


def _check_succession(local: Release, repository: str, remote: _Remote, present: dict[str, RepoFile]) -> None:
    foreign = sorted(set(present) - _HUB_OWN_FILES - {CARD_FILE})
    if foreign and MANIFEST_FILE not in present:
        raise DgsplitsError(
            f"{repository} is not a dgsplits release, and a push would delete its files: {examples(foreign)}. "
            "Choose another repository."
        )
    if not remote.versions:
        return
    number = parse_version(local.version)
    latest = max(remote.versions)
    assert number
    if number < latest:
        raise DgsplitsError(
            f"{repository} is already at {remote.versions[latest]}. Give this release a higher --version."
        )
    if number[:2] == latest[:2]:
        previous = Release(f"{repository}@{remote.versions[latest]}")
        if _digests(previous) != _digests(local):
            raise DgsplitsError(
                f"{local.version} is a patch version, but rows were moved, added or removed since {previous.version}; "
                f"`dgsplits diff {previous.name} {local.name}` shows them. Use --version {latest[0]}.{latest[1] + 1}.0."
            )


def _digests(release: Release) -> dict[str, str]:
    return {name: config.digest for name, config in release.manifest.configs.items()}


def _newly_public(local: Release, repository: str, remote: _Remote, public: bool, is_published: bool) -> list[Release]:
    if remote.public:
        return [] if is_published else [local]
    if not public:
        return []
    # The history becomes public too, and its last commit may be that of a push cut off before its tag.
    revisions = list(remote.versions.values())
    if remote.head and remote.holds_release:
        revisions.append(remote.head)
    return [local, *(Release(f"{repository}@{revision}") for revision in revisions)]


def _terms_to_confirm(exposed: list[Release], repository: str, public: bool) -> str | None:
    with_pixels = [release for release in exposed if release.manifest.images]
    if not with_pixels:
        return None
    if not public:
        raise DgsplitsError(f"{repository} is public and this release holds pixels. Add --public, or use --no-images.")
    terms = {
        name: dataset.terms or UNKNOWN_TERMS
        for release in with_pixels
        for name, dataset in release.manifest.datasets.items()
    }
    versions = ", ".join(sorted({release.version for release in with_pixels}))
    lines = "".join(f"\n  {name}: {text}" for name, text in terms.items())
    return f"This makes the images of version {versions} public. Their terms:{lines}"


def _require_confirmation(terms: str | None, confirm: bool | Callable[[str], bool]) -> None:
    if terms is None:
        return
    is_confirmed = confirm(terms) if callable(confirm) else confirm
    if not is_confirmed:
        raise DgsplitsError(f"{terms}\nNothing was sent. Confirm with --yes, or publish a --no-images release.")


def _prepare_repository(api: HfApi, repository: str, remote: _Remote, public: bool) -> str | None:
    """Give back its last commit. It goes public before any upload, which would otherwise use private storage."""
    if remote.head is None:
        api.create_repo(repository, repo_type="dataset", private=not public)
        return api.dataset_info(repository).sha
    if public and not remote.public:
        api.update_repo_settings(repository, private=False, repo_type="dataset")
    return remote.head


def _commit_and_tag(
    api: HfApi, repository: str, local: Release, head: str | None, uploads: dict[str, Path], deletions: list[str]
) -> None:
    # With nothing to change, an earlier push made its commit and was cut off before the tag.
    if uploads or deletions:
        operations: list[Any] = [CommitOperationAdd(file, path) for file, path in uploads.items()]
        operations += [CommitOperationDelete(file) for file in deletions]
        # create_commit sends large files ahead of the commit; upload_folder would commit in batches.
        with xet_reasons(api, repository):
            commit = api.create_commit(
                repository,
                operations,
                commit_message=f"Release {local.version}",
                repo_type="dataset",
                parent_commit=head,
            )
        head = commit.oid
    api.create_tag(repository, tag=f"v{local.version}", revision=head, repo_type="dataset")
