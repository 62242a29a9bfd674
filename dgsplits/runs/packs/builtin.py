"""The packs that come with dgsplits. Each holds the runs of a built-in release's leaderboard."""

from pathlib import Path

import polars as pl

from dgsplits.release.builtin import BUILTIN_FOLDER
from dgsplits.release.read import Release

RESULTS_FOLDER = Path(__file__).resolve().with_name("builtin_results")
_SUFFIX = "-results"


def builtin_results() -> dict[str, Path]:
    return {path.stem: path for path in sorted(RESULTS_FOLDER.glob("*.parquet"))}


def describe_builtin_results() -> str:
    lines = []
    for name, path in builtin_results().items():
        methods = pl.read_parquet(path, columns=["method"], glob=False)["method"]
        release = name.removesuffix(_SUFFIX)
        lines.append(f"{name}: {len(methods):,} runs of {methods.n_unique()} methods, the leaderboard of {release}")
    return "\n".join(lines)


def results_of(release: Release) -> Path | None:
    is_builtin = release.folder.parent == BUILTIN_FOLDER
    return builtin_results().get(release.folder.name + _SUFFIX) if is_builtin else None
