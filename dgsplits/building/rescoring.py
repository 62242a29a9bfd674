"""What a release's next version gains from its embeddings: new scores, the margin, and evidence of wrong labels."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from dgsplits._utils.vectors import unit
from dgsplits.building.evidence import add_wrong_label_evidence
from dgsplits.building.features import ReleaseFeatures, describe_model, record_encoding
from dgsplits.building.given_wording import match_wording
from dgsplits.building.revision import Revision
from dgsplits.errors import DgsplitsError
from dgsplits.release.embeddings import Embeddings, half_precision
from dgsplits.release.manifest import Manifest
from dgsplits.splits.rule import MARGIN, SCORE
from dgsplits.splits.scores import class_indices, score_columns

_CHUNK_ROWS = 4096
_LARGEST_DRIFT = 0.01  # of a score; other hardware or precision moves it by less


def set_texts(manifest: Manifest, prompt: str | Sequence[str], wording: Mapping[str, str]) -> bool:
    """Put the given prompts and wording in the manifest, and tell whether any was given."""
    if prompt or isinstance(prompt, str):
        from dgsplits.encoders.prompts import check_prompts

        manifest.prompt = [prompt] if isinstance(prompt, str) else list(prompt)
        check_prompts(manifest.prompt)
    classes = {name: dataset.classes for name, dataset in manifest.datasets.items()}
    for name, matched in match_wording(classes, wording).items():
        manifest.datasets[name].wording |= matched
    return bool(prompt or wording)


def rescore(
    revision: Revision, features: ReleaseFeatures, *, has_new_texts: bool, weighs_labels: bool, stores_embeddings: bool
) -> None:
    """Change `revision` in place, one dataset at a time."""
    for name in revision.tables:
        embedded = _update_scores(revision, features, name, has_new_texts)
        if weighs_labels:
            revision.tables[name] = add_wrong_label_evidence(revision.manifest, name, revision.tables[name], embedded)
        if stores_embeddings:
            images = half_precision(embedded.images)
            revision.embeddings[name] = Embeddings(images, embedded.classes, embedded.logit_scale)
    if not features.release.has_embeddings:
        _record_inputs(revision.manifest, features)
        if has_new_texts:  # the scores now come from this machine's embeddings
            record_encoding(revision.manifest, features.embedder, revision.tables, revision.pixels)


def _update_scores(revision: Revision, features: ReleaseFeatures, name: str, has_new_texts: bool) -> Embeddings:
    """Under new texts every score is replaced. Otherwise the scores stay, and a missing margin is added."""
    manifest = revision.manifest
    table = revision.tables[name]
    texts, logit_scale = features.classes(manifest, name)
    stored = revision.embeddings.get(name)  # already in memory
    images = stored.images if stored else features.images(name, revision.pixels[name])
    embedded = Embeddings(images, texts, logit_scale)
    scores = _scores(table, embedded, manifest.datasets[name].classes)
    if has_new_texts:
        revision.tables[name] = table.with_columns(scores)
        if features.release.has_embeddings:
            manifest.methods["scores"] = {"computed from": "the stored half-precision embeddings"}
        return embedded
    drift = np.abs((scores[SCORE] - table[SCORE]).to_numpy()).max()
    if drift > _LARGEST_DRIFT:
        raise DgsplitsError(
            f"The model no longer gives the scores that {features.release.name} records for {name}: they differ by "
            f"up to {drift:.3f}. To score every row again, add --prompt {manifest.prompt[0]!r}."
        )
    if MARGIN not in table:
        revision.tables[name] = table.with_columns(scores[MARGIN])
    return embedded


def _scores(table: pl.DataFrame, embedded: Embeddings, classes: list[str]) -> pl.DataFrame:
    labels = class_indices(table["label"], classes)
    parts = []
    for start in range(0, len(table), _CHUNK_ROWS):
        rows = slice(start, start + _CHUNK_ROWS)
        images = unit(embedded.images[rows])
        parts.append(score_columns(images, labels[rows], embedded.classes, embedded.logit_scale, classes))
    return pl.concat(parts, rechunk=True)


def _record_inputs(manifest: Manifest, features: ReleaseFeatures) -> None:
    """Format 1 did not record the model's input size and statistics, which a run on stored embeddings needs."""
    assert manifest.model
    inputs = describe_model(features.embedder.engine.model).model_dump(exclude={"name", "revision"})
    manifest.model = manifest.model.model_copy(update=inputs)
