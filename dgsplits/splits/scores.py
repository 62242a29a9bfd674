"""The score columns, from unit embeddings."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from scipy.special import softmax


def score_columns(
    images: np.ndarray, labels: np.ndarray, texts: np.ndarray, logit_scale: float, classes: Sequence[str]
) -> pl.DataFrame:
    # In float64, so that a row's float32 score does not depend on which rows share its batch.
    cosines = images.astype(np.float64) @ texts.astype(np.float64).T
    rows = np.arange(len(labels))
    own = cosines[rows, labels]
    is_own = labels[:, None] == np.arange(len(classes))
    best_other = np.where(is_own, -np.inf, cosines).max(1)
    return pl.DataFrame(
        {
            "alignment_score": own.astype(np.float32),
            "alignment_margin": (own - best_other).astype(np.float32),
            "calibrated_score": softmax(logit_scale * cosines, axis=1)[rows, labels].astype(np.float32),
            "zero_shot_label": pl.Series(list(classes)).gather(cosines.argmax(1)),
        }
    )


def class_indices(names: pl.Series, classes: Sequence[str]) -> np.ndarray:
    return names.replace_strict(list(classes), list(range(len(classes))), return_dtype=pl.Int64).to_numpy()
