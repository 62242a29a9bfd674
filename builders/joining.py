"""Join releases of one dataset each, which one model scored, into an official release."""

from collections.abc import Mapping
from pathlib import Path

import dgsplits
from dgsplits._utils.files import scratch_dir
from dgsplits.building.finalize import split_and_write
from dgsplits.release.manifest import Manifest
from dgsplits.splits.cwdg import PAPER_ASSIGNMENTS
from dgsplits.splits.thresholds import choose_rule, default_thresholds

Parts = Mapping[str, dgsplits.Release]  # by dataset
SEEDS = (0, 1, 2)


def write_ipoop(
    parts: Parts, out: Path, version: str, description: str, thresholds: str | None = None
) -> dgsplits.Release:
    """What `dgsplits.build` would write for all the datasets at once."""
    manifest = _joined_manifest(parts).model_copy(update={"version": version, "description": description})
    assert manifest.model
    model = manifest.model.model_dump()
    tables = {name: part.dataset_tables()[name] for name, part in parts.items()}
    embeddings = {name: vectors for part in parts.values() for name, vectors in part.dataset_embeddings().items()}
    thresholds = thresholds or default_thresholds(model, list(parts), manifest.prompt)
    rule = choose_rule(tables, thresholds, model=model, prompts=manifest.prompt)
    return split_and_write(out, manifest, tables, rule, None, embeddings, force=False)


def write_cwdg(parts: Parts, out: Path, version: str, description: str) -> dgsplits.Release:
    with scratch_dir() as scratch:
        return dgsplits.cwdg(
            write_ipoop(parts, scratch / "scored", version, description, "matched"),
            out,
            assignments=list(PAPER_ASSIGNMENTS) if "pacs" in parts else [],
            seeds={name: SEEDS for name in parts if name != "pacs"},
            version=version,
            description=description,
        )


def _joined_manifest(parts: Parts) -> Manifest:
    manifests = {name: part.manifest for name, part in parts.items()}
    first, *others = manifests.values()
    if any(other.model != first.model for other in others):
        raise dgsplits.DgsplitsError("The model changed between two datasets. Run the command again.")
    checks = [manifest.self_check for manifest in manifests.values() if manifest.self_check]
    worst = max(checks, key=lambda check: check.largest_difference)
    joined = {
        "datasets": {name: manifest.datasets[name] for name, manifest in manifests.items()},
        "configs": {name: manifest.configs[name] for name, manifest in manifests.items()},
        "self_check": worst.model_copy(update={"images": sum(check.images for check in checks)}),
    }
    return first.model_copy(update=joined)
