"""Split a release again, by other thresholds or another filter."""

import logging
from os import fspath

from dgsplits.errors import DgsplitsError, check_choice
from dgsplits.files import PathLike
from dgsplits.pipelines.drafts import split_and_write
from dgsplits.pipelines.evidence import add_evidence, check_filter, has_evidence
from dgsplits.release.pixels import temporary_pixels
from dgsplits.release.read import Release, ReleaseLike, as_release
from dgsplits.release.staging import check_out
from dgsplits.release.versions import choose_version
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
    manifest = old._manifest.model_copy(deep=True, update={"version": choose_version(version, old.version)})
    if manifest.model is None:
        raise DgsplitsError(f"{old.name} has no scores to split by. Make them with `dgsplits build`.")
    tables = old._dataset_tables()
    check_choice("--by column", by, [name for name in SPLIT_COLUMNS if all(name in table for table in tables.values())])
    parse_thresholds(thresholds, by)
    needs_evidence = filter == "verified" and not has_evidence(manifest)
    check_filter(filter, needs_evidence)
    check_out(out)
    with temporary_pixels(old, images) as pixels:
        if needs_evidence:
            from dgsplits.pipelines.features import release_embedder

            tables = add_evidence(manifest, tables, release_embedder(old, fspath(model) if model else None), pixels)
        rule = choose_rule(
            tables, thresholds, model=manifest.model.model_dump(), prompts=manifest.prompt, filter=filter, column=by
        )
        _warn_if_reset(manifest.thresholds, rule)
        return split_and_write(out, manifest, tables, rule, pixels if manifest.images and store_images else None, force)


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
