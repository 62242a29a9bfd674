"""A folder of images as a corpus."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from dgsplits._utils.files import scratch_dir
from dgsplits._utils.walking import divide_files, report_unread_files, walk
from dgsplits.analysis.corpus.shards import Shards, write_shard
from dgsplits.errors import DgsplitsError, examples
from dgsplits.release.pixels.lookup import FilePixels
from dgsplits.sources.deep_images import scale_deep_images
from dgsplits.sources.inspection import inspect_files

if TYPE_CHECKING:
    from dgsplits.encoders.embed import Embedder

logger = logging.getLogger(__name__)


def embed_folder(root: Path, embedder: "Embedder", out: Path) -> Shards:
    """Write the images' embeddings to `out` in clip-retrieval's layout. Scraped data has bad files; they are named."""
    names, others = divide_files(root, walk(root))
    report_unread_files(root, names, others)
    if not names:
        raise DgsplitsError(f"The corpus {root} holds no images, no img_emb folder and no image.index.")
    files = inspect_files("the corpus", pl.DataFrame({"name": names, "path": [f"{root}/{name}" for name in names]}))
    good = files.filter(pl.col("problem").is_null())
    if len(good) < len(files):
        bad = files.filter(pl.col("problem").is_not_null())["name"]
        logger.warning("Left %d unreadable file(s) out of the corpus: %s.", len(bad), examples(bad))
    with scratch_dir() as scratch:
        good, _ = scale_deep_images("the corpus", good.with_columns(domain=pl.lit(root.name)), scratch)
        batches = embedder.stream(good["sha256"].to_list(), FilePixels.of_source(good), "Encoding the corpus")
        start = 0
        for number, vectors in enumerate(batches):
            write_shard(out, number, vectors, good["name"].slice(start, len(vectors)).to_list())
            start += len(vectors)
    return Shards(out)
