"""Split a release again, by other thresholds or another filter."""

import logging
from os import fspath

from dgsplits._utils.files import PathLike
from dgsplits.building.evidence import add_evidence, check_filter, has_evidence
from dgsplits.building.revision import next_version
from dgsplits.errors import DgsplitsError, check_choice
from dgsplits.release.read import Release, ReleaseLike, as_release
from dgsplits.splits.rule import SCORE, Rule
from dgsplits.splits.thresholds import Thresholds, choose_rule, parse_thresholds

logger = logging.getLogger(__name__)
SPLIT_COLUMNS = (SCORE, "calibrated_score", "perceptual_similarity", "source_similarity")


def resplit(
    release: ReleaseLike,
    out: PathLike,
    *,
    thresholds: Thresholds = None,
    filter: str = "score",
    by: str = SCORE,
    force: bool = False,
    store_images: bool = True,
    version: str | None = None,
    images: PathLike | None = None,
    model: PathLike | None = None,
) -> Release:
    """Write the next version of a release, split by column `by`.

    Only a first use of `filter="verified"` needs pixels (`images`, if the release has none) and the model
    (`model`, if it is no longer where the release says).
    """
    old = as_release(release)
    scorer = old.manifest.model
    if scorer is None:
        raise DgsplitsError(f"{old.name} has no scores to split by. Make them with `dgsplits build`.")
    datasets = old.manifest.datasets.values()
    usable = [name for name in SPLIT_COLUMNS if all(name in dataset.columns for dataset in datasets)]
    check_choice("--by column", by, usable)
    parse_thresholds(thresholds, by)
    needs_evidence = filter == "verified" and not has_evidence(old.manifest)
    check_filter(filter, needs_evidence)
    with next_version(old, out, version, images) as revision:
        if needs_evidence:
            from dgsplits.building.features import release_embedder

            embedder = release_embedder(old, fspath(model) if model else None)
            revision.tables = add_evidence(revision.manifest, revision.tables, embedder, revision.pixels)
        prompts = revision.manifest.prompt
        rule = choose_rule(
            revision.tables, thresholds, model=scorer.model_dump(), prompts=prompts, filter=filter, column=by
        )
        _warn_if_reset(old.manifest.thresholds, rule)
        return revision.write(rule, force=force, store_images=store_images)


def _warn_if_reset(old: Rule | None, new: Rule) -> None:
    """Options that are left out take their defaults, not the old release's values."""
    if old is None:
        return
    is_reset = old.origin == "given" != new.origin and old.column == new.column
    if is_reset or (old.filter, new.filter) == ("verified", "score"):
        cuts = ",".join(str(cut).lower() for cut in (old.low, old.split, old.high))
        logger.warning(
            "The old rule is not kept. It was --filter %s --by %s --thresholds=%s.", old.filter, old.column, cuts
        )
