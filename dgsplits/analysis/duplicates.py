"""Images that the pretraining corpus holds, or nearly."""

import polars as pl

from dgsplits._utils.figure_style import panels, styled
from dgsplits.analysis.figures import axis_label
from dgsplits.analysis.finding import Finding
from dgsplits.errors import DgsplitsError
from dgsplits.release.read import ReleaseLike, as_release

_SIMILARITY = "perceptual_similarity"


@styled
def near_duplicates(release: ReleaseLike, *, config: str | None = None, threshold: float = 0.95) -> Finding:
    """List the images whose nearest neighbour in the corpus is very close.

    Args:
        release: A release to which `similarity` has added a corpus.
        config: The config, if the release has several.
        threshold: The least cosine that counts. The right one depends on the model.

    Returns:
        Those images and their neighbours, closest first.

    Example:
        >>> dgsplits.analysis.near_duplicates("releases/pacs-near", threshold=0.98).table
    """
    opened = as_release(release)
    table = opened.table(config)
    if _SIMILARITY not in table:
        raise DgsplitsError(f"{opened.name} has no {_SIMILARITY}. Add it with `dgsplits similarity --corpus`.")
    if not -1 <= threshold <= 1:
        raise DgsplitsError(f"--threshold {threshold} is a cosine, so it must lie between -1 and 1.")
    least = min(threshold, 1 - 1e-5)  # an exact copy's cosine can round to just under 1
    close = table.filter(pl.col(_SIMILARITY) >= least).sort(_SIMILARITY, "id", descending=[True, False])
    figure, (panel,) = panels()
    panel.hist(table[_SIMILARITY], 50, log=True)
    panel.axvline(threshold, color="C3")
    panel.set(xlabel=axis_label(_SIMILARITY), ylabel="images")
    note = f"{len(close):,} of {len(table):,} images reach {threshold}. The right threshold depends on the model."
    return Finding("near_duplicates", close.select("id", "neighbor_id", _SIMILARITY), figure, [note])
