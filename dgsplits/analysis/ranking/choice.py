"""Which datasets a leaderboard is on."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from dgsplits.analysis.ranking.folder import own_protocol
from dgsplits.errors import DgsplitsError, check_choice
from dgsplits.release.builtin import release_path, releases
from dgsplits.release.read import Release, Releases, as_releases


def opened_releases(given: Releases) -> list[Release]:
    return as_releases(given) or [_builtin(name) for name in releases()]


def _builtin(name: str) -> Release:
    """A name would otherwise mean a folder that is called so."""
    return Release(release_path(name) if Path(name).is_dir() else name)


def chosen_datasets(opened: Sequence[Release], configs: Sequence[str]) -> dict[str, Release]:
    """Each dataset's release, by its name, which is that of its first config too."""
    for release in opened:
        _refuse_unsuited(release)
    offered = [(name, release) for release in opened for name in release.manifest.datasets]
    for config in configs:
        check_choice("config", config, [name for name, _ in offered])
    chosen = [(name, release) for name, release in offered if name in configs or not configs]
    if len(chosen) > 1:
        _refuse_unsuited_suite(chosen)
    return dict(chosen)


def refuse_unused(named: Sequence[Release], chosen: Mapping[str, Release]) -> None:
    for release in (release for release in named if release not in chosen.values()):
        names = ", ".join(release.manifest.datasets)
        raise DgsplitsError(f"No --config names a dataset of {release.name} ({names}). Add one, or leave it out.")


def _refuse_unsuited(release: Release) -> None:
    if release.manifest.model is None:
        raise DgsplitsError(f"A leaderboard starts from a release that `dgsplits build` scored, unlike {release.name}.")
    if not release.has_embeddings:
        raise DgsplitsError(f"{release.name} stores no embeddings. Add them with `dgsplits resplit --embeddings`.")


def _refuse_unsuited_suite(chosen: Sequence[tuple[str, Release]]) -> None:
    by_name: dict[str, str] = {}
    by_rows: dict[str, str] = {}
    for name, release in chosen:
        described = f"{name} of {release.name}"
        rows = release.dataset(name).rows_digest
        if rows in by_rows:
            raise DgsplitsError(f"{by_rows[rows]} and {described} have the same rows, which would count twice.")
        if name.casefold() in by_name:
            raise DgsplitsError(
                f"{by_name[name.casefold()]} and {described} have one name. Build either under another, as NAME=PATH."
            )
        if release.kind != chosen[0][1].kind:
            raise DgsplitsError(
                f"Only one of {chosen[0][1].name} and {release.name} is a CWDG release. Rank them apart."
            )
        if own_protocol(release, name) == "given":
            raise DgsplitsError(
                f"{described} follows its official split, so it has no held-out domains to average with the others'. "
                f"Rank it alone, with --config {name}."
            )
        by_name[name.casefold()] = by_rows[rows] = described
