"""clip-retrieval's index folder: a faiss index, usually approximate, and `metadata/`."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from dgsplits._utils.files import read_json
from dgsplits._utils.vectors import unit
from dgsplits.analysis.corpus.search import Neighbors, check_width, exact_search, load_faiss, without_chatter
from dgsplits.analysis.corpus.shards import Shards, row_names
from dgsplits.analysis.distances import thin
from dgsplits.errors import DgsplitsError, first_line

logger = logging.getLogger(__name__)
NOTES_FILE = "dgsplits_index.json"
_RECALL_QUERIES = 500
_HALF_PRECISION_ERROR = 0.005


def read_notes(folder: Path) -> dict[str, Any]:
    """What `dgsplits index` recorded; nothing for another tool's index."""
    return read_json(folder / NOTES_FILE) if (folder / NOTES_FILE).is_file() else {}


class IndexFolder:
    def __init__(self, folder: Path) -> None:
        faiss = load_faiss()
        path = folder / "image.index"
        try:
            if path.is_dir():  # the lists stay on disk
                with without_chatter():
                    self.index = faiss.read_index(str(path / "populated.index"), faiss.IO_FLAG_ONDISK_SAME_DIR)
            else:
                self.index = faiss.read_index(str(path), faiss.IO_FLAG_MMAP | faiss.IO_FLAG_READ_ONLY)
        except RuntimeError as error:
            raise DgsplitsError(f"{path} is not a faiss index: {first_line(error)[-200:]}") from error
        if self.index.metric_type != faiss.METRIC_INNER_PRODUCT:
            raise DgsplitsError(f"{path} does not rank by inner product, so its scores are not cosines.")
        if lists := faiss.try_extract_index_ivf(self.index):
            on_disk = faiss.downcast_InvertedLists(lists.invlists)
            if hasattr(on_disk, "prefetch_nthread"):
                on_disk.prefetch_nthread = 0  # its threads would read each probed list once more
        self.folder = folder
        self.notes = read_notes(folder)
        # Our older indexes, which record no order, took their shards by number.
        self.by_number = "lists" in self.notes and "shard_order" not in self.notes
        self.width = self.index.d
        self.is_exact = isinstance(self.index, faiss.IndexFlat)
        self.is_lossless = isinstance(self.index, faiss.IndexFlat | faiss.IndexIVFFlat | faiss.IndexHNSWFlat)
        self.shards = self._find_embeddings()

    def search(self, queries: np.ndarray) -> Neighbors:
        check_width(self.width, queries.shape[1])
        cosines, rows = (values[:, 0] for values in self.index.search(queries, 1))
        if (rows < 0).any():
            raise DgsplitsError(
                f"The index in {self.folder} found no neighbour for some images. It probes too few lists."
            )
        search = "exact" if self.is_exact else "approximate"
        settings: dict[str, Any] = {"search": search, "corpus_rows": self.index.ntotal}
        vectors = self._vectors(rows)
        if vectors is not None:
            exact = (queries * unit(vectors)).sum(1)  # free of the index's compression
            if self.is_lossless and np.abs(exact - cosines).max() > _HALF_PRECISION_ERROR:
                raise DgsplitsError(
                    f"The scores of the index in {self.folder} are not the cosines of its embeddings. Either its "
                    "vectors are not of unit length, or img_emb has changed since. Build the index again."
                )
            cosines = exact
        if self.shards and not self.is_exact:
            settings["recall"] = _measure_recall(queries, cosines, self.shards)
        elif not self.is_exact:
            logger.warning("The index is approximate, and without its img_emb folder its recall cannot be measured.")
        return Neighbors(cosines, row_names(self.folder, rows, self.index.ntotal, self.by_number), vectors, settings)

    def _vectors(self, rows: np.ndarray) -> np.ndarray | None:
        if self.shards:
            return self.shards.take(rows)
        return self.index.reconstruct_batch(rows) if self.is_exact else None

    def _find_embeddings(self) -> Shards | None:
        for folder in (self.folder, Path(self.notes.get("embeddings") or self.folder)):
            if (folder / "img_emb").is_dir():
                shards = Shards(folder, self.by_number)
                if shards.size == self.index.ntotal:
                    return shards
        return None


def _measure_recall(queries: np.ndarray, cosines: np.ndarray, shards: Shards) -> float:
    sample = thin(np.arange(len(queries)), _RECALL_QUERIES)
    truth = exact_search(queries[sample], shards.blocks())[0][:, 0]
    recall = float(np.mean(cosines[sample] >= truth - 1e-5))
    level = logging.WARNING if recall < 0.9 else logging.INFO
    logger.log(level, "Top-1 recall against exact search: %.3f, on %d images.", recall, len(sample))
    return recall
