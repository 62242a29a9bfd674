"""Publish a release as one commit and a tag."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, RepoFile
from huggingface_hub.errors import RepositoryNotFoundError

from dgsplits._utils.files import file_digest
from dgsplits.errors import DgsplitsError, examples
from dgsplits.release.card import UNKNOWN_TERMS
from dgsplits.release.hub import hub_errors, require_token
from dgsplits.release.manifest import CARD_FILE, MANIFEST_FILE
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
        return "\n".join(
            [*lines, f"{self.repository}@{self.tag} ({'public' if self.public else 'private'}): {self.status}"]
        )


@dataclass(frozen=True)
class _Remote:
    head: str | None = None  # None where the repository does not exist
    public: bool = False
    versions: dict[tuple[int, ...], str] = field(default_factory=dict)  # to tag names


def push(
    release: ReleaseLike,
    repository: str,
    *,
    public: bool = False,
    dry_run: bool = False,
    confirm: bool | Callable[[str], bool] = False,
) -> PushResult:
    """Publish a release under the tag `vX.Y.Z`. Run it again to finish a push that was cut off.

    Making pixels public needs `confirm`: True, or a function that is shown the terms and answers.
    """
    check_repository(repository)
    local = verify(release)
    if not dry_run:
        require_token()
    api, tag = HfApi(), f"v{local.version}"
    files = [MANIFEST_FILE, CARD_FILE, *local.manifest.files]
    with hub_errors(repository):
        remote = _look(api, repository)
        is_published = tag in remote.versions.values()
        present = _list_files(api, repository, tag if is_published else remote.head)
        uploads = [file for file in files if not _is_same(local.folder / file, present.get(file))]
        deletions = sorted(set(present) - set(files) - _HUB_OWN_FILES)
        if is_published and (uploads or deletions):
            raise DgsplitsError(
                f"{repository}@{tag} is published with other content, and a published version never changes. "
                "Write the release again with a higher --version."
            )
        if not is_published:
            _check_succession(local, repository, remote, present)
        terms = _terms_to_confirm(local, repository, remote, public, is_published)
        status = "already published" if is_published else "dry run" if dry_run else "published"
        if not dry_run:
            if terms and not (confirm(terms) if callable(confirm) else confirm):
                raise DgsplitsError(f"{terms}\nNothing was sent. Confirm with --yes, or publish a --no-images release.")
            if not is_published:
                _commit_and_tag(api, repository, local, remote, uploads, deletions)
            if public and not remote.public:  # last, so that a half-made repository is never public
                api.update_repo_settings(repository, private=False, repo_type="dataset")
    return PushResult(repository, tag, status, public or remote.public, uploads, deletions)


def check_repository(repository: str) -> None:
    if not re.fullmatch(HUB_ID, repository):
        raise DgsplitsError(
            f"{repository!r} is not a repository name. Write it as org/name; the release holds the version."
        )


def _look(api: HfApi, repository: str) -> _Remote:
    try:
        info = api.dataset_info(repository)
    except RepositoryNotFoundError:
        return _Remote()
    tags = [tag.name for tag in api.list_repo_refs(repository, repo_type="dataset").tags if tag.name.startswith("v")]
    return _Remote(info.sha, not info.private, {number: tag for tag in tags if (number := parse_version(tag))})


def _list_files(api: HfApi, repository: str, revision: str | None) -> dict[str, RepoFile]:
    if revision is None:
        return {}
    entries = api.list_repo_tree(repository, recursive=True, revision=revision, repo_type="dataset")
    return {entry.path: entry for entry in entries if isinstance(entry, RepoFile)}


def _is_same(path: Path, remote: RepoFile | None) -> bool:
    if remote is None or remote.size != path.stat().st_size:
        return False
    if remote.lfs:
        return remote.lfs.sha256 == file_digest(path)
    return remote.blob_id == hashlib.sha1(b"blob %d\0" % remote.size + path.read_bytes()).hexdigest()


def _check_succession(local: Release, repository: str, remote: _Remote, present: dict[str, RepoFile]) -> None:
    if MANIFEST_FILE not in present and (foreign := sorted(set(present) - _HUB_OWN_FILES - {CARD_FILE})):
        raise DgsplitsError(
            f"{repository} is not a dgsplits release, and a push would delete its files: {examples(foreign)}. "
            "Choose another repository."
        )
    if not remote.versions:
        return
    number, latest = parse_version(local.version), max(remote.versions)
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


def _terms_to_confirm(local: Release, repository: str, remote: _Remote, public: bool, is_published: bool) -> str | None:
    exposed = [local] if (public or remote.public) and not (is_published and remote.public) else []
    if public and not remote.public and remote.head:  # the history becomes public too
        exposed += [Release(f"{repository}@{tag}") for tag in remote.versions.values()]
    exposed = [release for release in exposed if release.manifest.images]
    if not exposed:
        return None
    if not public:
        raise DgsplitsError(f"{repository} is public and this release holds pixels. Add --public, or use --no-images.")
    terms = {name: d.terms or UNKNOWN_TERMS for release in exposed for name, d in release.manifest.datasets.items()}
    versions = ", ".join(sorted({release.version for release in exposed}))
    return f"This makes the images of version {versions} public. Their terms:" + "".join(
        f"\n  {name}: {text}" for name, text in terms.items()
    )


def _commit_and_tag(
    api: HfApi, repository: str, local: Release, remote: _Remote, uploads: list[str], deletions: list[str]
) -> None:
    head = remote.head
    if head is None:
        api.create_repo(repository, repo_type="dataset", private=True)
        head = api.dataset_info(repository).sha
    # With nothing to change, an earlier push made its commit and was cut off before the tag.
    if uploads or deletions:
        operations: list[Any] = [CommitOperationAdd(file, local.folder / file) for file in uploads]
        operations += [CommitOperationDelete(file) for file in deletions]
        # create_commit sends large files ahead of the commit; upload_folder would commit in batches.
        head = api.create_commit(
            repository, operations, commit_message=f"Release {local.version}", repo_type="dataset", parent_commit=head
        ).oid
    api.create_tag(repository, tag=f"v{local.version}", revision=head, repo_type="dataset")
