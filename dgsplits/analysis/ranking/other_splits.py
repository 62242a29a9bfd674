"""The splits that a leaderboard makes from its dataset."""

import logging
from pathlib import Path

import polars as pl

from dgsplits.analysis.ranking.folder import split_folder
from dgsplits.building.cwdg import cwdg
from dgsplits.building.resplit import resplit
from dgsplits.errors import DgsplitsError
from dgsplits.release.read import Release, one_dataset
from dgsplits.splits.cwdg import PAPER_ASSIGNMENTS, seeded_assignment
from dgsplits.splits.thresholds import choose_rule

logger = logging.getLogger(__name__)
_ASSIGNMENTS = 3
_SEEDS_TRIED = 50


def matched_split(release: Release, config: str, root: Path) -> Release | None:
    """None where it is the release's own split, whose columns it would only repeat, and for a CWDG release."""
    if release.kind == "cwdg" or release.manifest.thresholds == choose_rule({}, "matched", model={}, prompts=()):
        return None
    dataset = one_dataset(release, config)
    matched = resplit(dataset, split_folder(root, "matched"), thresholds="matched", store_images=False)
    own_subsets, matched_subsets = (split.table(config).select("id", "subset") for split in (release, matched))
    return None if own_subsets.equals(matched_subsets) else matched


def class_wise_split(release: Release, config: str, root: Path) -> Release | None:
    """A config for each assignment: the paper's first ones for PACS, and otherwise those of the first seeds."""
    dataset = one_dataset(release, config)
    out = split_folder(root, "cwdg")
    try:
        if release.dataset(config).known == "pacs":
            return cwdg(dataset, out, assignments=list(PAPER_ASSIGNMENTS)[:_ASSIGNMENTS], store_images=False)
        return cwdg(dataset, out, seeds=_seeds(release.table(config)), store_images=False)
    except DgsplitsError as error:
        logger.warning("%s will have no CWDG column. %s", config, error)
        return None


def _seeds(table: pl.DataFrame) -> list[int]:
    """The first that give different assignments. Two classes in two domains have only two."""
    seeds: dict[str, int] = {}
    for seed in range(_SEEDS_TRIED):
        seeds.setdefault(str(seeded_assignment(table, seed)), seed)
        if len(seeds) == _ASSIGNMENTS:
            break
    return list(seeds.values())
