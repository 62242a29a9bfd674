"""Split a release again, by other thresholds, another filter or other prompts."""

import logging
from collections.abc import Mapping, Sequence

from dgsplits._utils.files import PathLike
from dgsplits.building.controls import ControlFeatures, add_control_margins, stored_control
from dgsplits.building.evidence import (
    WRITTEN_LABELS,
    WRONG_LABELS,
    add_written_label_evidence,
)
from dgsplits.building.features import ReleaseFeatures
from dgsplits.building.rescoring import rescore, set_texts
from dgsplits.building.revision import next_version
from dgsplits.encoders.ocr import require_ocr
from dgsplits.errors import DgsplitsError, check_choice
from dgsplits.release.read import Release, ReleaseLike, as_release
from dgsplits.splits.rule import FILTERS, MARGIN, SCORE, Rule
from dgsplits.splits.thresholds import Thresholds, check_control, choose_rule, default_thresholds, split_column

logger = logging.getLogger(__name__)
SPLIT_COLUMNS = (SCORE, MARGIN, "calibrated_score", "perceptual_similarity", "source_similarity")


def resplit(
    release: ReleaseLike,
    out: PathLike,
    *,
    thresholds: Thresholds = None,
    filter: str = "score",
    by: str = SCORE,
    prompt: str | Sequence[str] = (),
    wording: Mapping[str, str] | None = None,
    embeddings: bool | None = None,
    force: bool = False,
    store_images: bool = True,
    version: str | None = None,
    images: PathLike | None = None,
    model: PathLike | None = None,
    control: PathLike | None = None,
) -> Release:
    """Write the next version of a release, split by another rule or scored under other prompts.

    New thresholds need neither pixels nor a model. New prompts, a first `filter="verified"`, and a margin that
    an older release lacks all need the images' embeddings: the stored ones, or else the pixels and the model.

    Args:
        release: A `Release`, a folder, a built-in name or `org/name[@version]`.
        out: The folder to write. It may be the release's own.
        thresholds: As in `build`. The old rule is not carried over.
        filter: As in `build`. With stored embeddings and no pixels, "verified" drops wrong labels only.
        by: The column that divides IP from OOP. A matched split takes the margin in place of the score.
        prompt: One or more templates to score the images under. By default, the release's own stay.
        wording: Other words for some classes, added to those that the release has.
        embeddings: True stores the embeddings, and False leaves them out. By default, stored ones stay.
        force: Accept a rule that drops more than half of a dataset.
        store_images: False leaves the pixels out.
        version: `X.Y.Z`; by default, the next minor version.
        images: Your copy of the images, where pixels are needed and the release has none.
        model: Where the release's model is now, if it has moved.
        control: As in `build`. It needs the pixels, unless the release holds this control's margins already.

    Returns:
        The new release.

    Example:
        >>> dgsplits.resplit("pacs-siglip", "releases/pacs-matched")
    """
    old = as_release(release)
    scorer = old.manifest.model
    if scorer is None:
        raise DgsplitsError(f"{old.name} has no scores to split by. Make them with `dgsplits build`.")
    check_choice("--filter", filter, FILTERS)
    check_control(thresholds, control, by)
    check_choice("--by column", by, [name for name in SPLIT_COLUMNS if name == MARGIN or _has_column(old, name)])
    is_default = thresholds is None
    stores_embeddings = old.has_embeddings if embeddings is None else embeddings
    reads_text = filter == "verified" and _should_read_text(old, images)
    if reads_text:
        require_ocr()
    with next_version(old, out, version, images) as revision:
        manifest = revision.manifest
        has_new_texts = set_texts(manifest, prompt, wording or {})
        if thresholds is None and control is None and by == SCORE:
            known = [dataset.known for dataset in manifest.datasets.values()]
            thresholds = default_thresholds(scorer.model_dump(), known, manifest.prompt)
        lacks_margin = split_column(thresholds, by) == MARGIN and not _has_column(old, MARGIN)
        if lacks_margin and is_default:
            logger.warning(
                "%s lacks the %s that the matched split ranks by, so the model and the pixels are needed once. "
                "--thresholds quantile, preset or LOW,SPLIT,HIGH need neither.",
                old.name,
                MARGIN,
            )
        control_name = None if control is None else stored_control(manifest, control)
        if control is not None and control_name is None:
            features = ControlFeatures(control, scorer)
            control_name = add_control_margins(manifest, revision.tables, revision.pixels, features)
        # New texts outdate stored evidence, since the zero-shot classifier is one of its witnesses.
        weighs_labels = has_new_texts if WRONG_LABELS in manifest.methods else filter == "verified"
        lacks_embeddings = stores_embeddings and not old.has_embeddings
        if has_new_texts or weighs_labels or lacks_embeddings or lacks_margin:
            rescore(
                revision,
                ReleaseFeatures(old, model),
                has_new_texts=has_new_texts,
                weighs_labels=weighs_labels,
                stores_embeddings=stores_embeddings,
            )
        if reads_text or (has_new_texts and WRITTEN_LABELS in manifest.methods):
            for name, table in revision.tables.items():
                revision.tables[name] = add_written_label_evidence(manifest, name, table, revision.pixels[name])
        if not stores_embeddings:
            revision.embeddings = {}
        rule = choose_rule(
            revision.tables,
            thresholds,
            model=scorer.model_dump(),
            prompts=manifest.prompt,
            filter=filter,
            column=by,
            control=control_name,
        )
        _warn_about_rule(old, rule, is_default)
        return revision.write(rule, force=force, store_images=store_images)


def _has_column(release: Release, column: str) -> bool:
    return all(column in dataset.columns for dataset in release.manifest.datasets.values())


def _should_read_text(old: Release, images: PathLike | None) -> bool:
    """Pixels are asked for unless the text is known already, or wrong labels can be found without them."""
    if WRITTEN_LABELS in old.manifest.methods:
        return False
    has_pixels = old.manifest.images or images is not None
    works_without_pixels = old.has_embeddings or WRONG_LABELS in old.manifest.methods
    return has_pixels or not works_without_pixels


def _warn_about_rule(release: Release, new: Rule, is_default: bool) -> None:
    if new.text_unread:
        logger.warning(
            "%s holds no pixels, so wrong labels are dropped but written labels are not looked for. "
            "To drop those too, add --images FOLDER.",
            release.name,
        )
    old = release.manifest.thresholds
    assert old
    # Options that are left out take their defaults, not the old release's values.
    loses_split = is_default and _split_flags(old) != _split_flags(new)
    loses_filter = old.filter == "verified" and new.filter == "score"
    loses_control = old.control is not None and new.control is None
    if loses_split or loses_filter or loses_control:
        logger.warning("The old rule is not kept. It was --filter %s %s.", old.filter, _split_flags(old))


def _split_flags(rule: Rule) -> str:
    by = "" if rule.column == (MARGIN if rule.is_matched else SCORE) else f"--by {rule.column} "
    if rule.is_matched:
        return by + rule.matched_flags()
    if rule.origin in ("preset", "quantile"):
        return f"{by}--thresholds {rule.origin}"
    cuts = ",".join(str(cut).lower() for cut in (rule.low, rule.split, rule.high))
    return f"{by}--thresholds={cuts}"
