"""The packs that come with dgsplits. Each holds a built-in release's frozen leaderboard, or fine-tuned runs."""

from pathlib import Path

import polars as pl

from dgsplits.release.builtin import BUILTIN_FOLDER
from dgsplits.release.read import Release

RESULTS_FOLDER = Path(__file__).resolve().with_name("builtin_results")
_SUFFIX = "-results"
_MADE = "with one seed, on an NVIDIA H100 80GB at commit c10ef33"
# These have no receipt: they are results to rank against, and never stand in for a run.
FINE_TUNED = {
    "pacs-resnet50-results": f"ResNet-50 fine-tuned on PACS under DomainBed's protocol, {_MADE}",
    "pacs-siglip-tuned-results": f"SigLIP B/16 fine-tuned on PACS for 600 steps, {_MADE}",
}


def builtin_results() -> dict[str, Path]:
    return frozen_results() | {name: RESULTS_FOLDER / f"{name}.parquet" for name in FINE_TUNED}


def frozen_results() -> dict[str, Path]:
    return {path.stem: path for path in sorted(RESULTS_FOLDER.glob("*.parquet")) if path.stem not in FINE_TUNED}


def describe_builtin_results() -> str:
    lines = []
    for name, path in builtin_results().items():
        methods = pl.read_parquet(path, columns=["method"], glob=False)["method"]
        content = FINE_TUNED.get(name, f"the frozen leaderboard of {name.removesuffix(_SUFFIX)}")
        lines.append(f"{name}: {len(methods):,} runs of {methods.n_unique()} methods, {content}")
    return "\n".join(lines)


def results_of(release: Release) -> Path | None:
    is_builtin = release.folder.parent == BUILTIN_FOLDER
    return frozen_results().get(release.folder.name + _SUFFIX) if is_builtin else None
