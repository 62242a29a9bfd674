"""Build an approximate index from shards, with its lists on disk."""

import shutil
from os import fspath
from pathlib import Path
from typing import Any

import numpy as np

from dgsplits._utils.files import PathLike, scratch_dir, write_json
from dgsplits._utils.workers import progress
from dgsplits.analysis.corpus.image_folder import embed_folder
from dgsplits.analysis.corpus.index_folder import NOTES_FILE, IndexFolder
from dgsplits.analysis.corpus.search import exact_search, load_faiss, without_chatter
from dgsplits.analysis.corpus.shards import Shards, metadata_files
from dgsplits.building.features import load_embedder
from dgsplits.errors import DgsplitsError

_TRAINING_ROWS_PER_LIST = 40
_RECALL_QUERIES = 1000


def index_corpus(
    corpus: PathLike, out: PathLike, *, model: PathLike | None = None, recall: float = 0.97
) -> dict[str, Any]:
    """Build an approximate index of a corpus, for `similarity`.

    Args:
        corpus: A folder of images, or clip-retrieval's embedding folder.
        out: The index folder to write, new or empty.
        model: The model that embeds the images. For embeddings, it is recorded as their maker.
        recall: The top-1 recall to reach against exact search, on corpus rows that search for each other. The index
            probes as few lists as give it.

    Returns:
        What was recorded beside the index: its rows, lists, probes and measured recall.

    Example:
        >>> dgsplits.analysis.index_corpus("laion-embeddings", "laion-index")["recall"]
    """
    faiss = load_faiss()
    source = Path(corpus).expanduser().resolve()
    folder = Path(out).expanduser().resolve()
    if not 0 < recall <= 1:
        raise DgsplitsError("--recall must be above 0 and at most 1.")
    if not source.is_dir():
        raise DgsplitsError(f"The corpus {corpus} is not a folder.")
    if folder.is_file() or any(folder.glob("*")):
        raise DgsplitsError(f"--out {out} is not empty. Choose a new or empty folder.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    notes: dict[str, Any] = {"model": model and fspath(model), "shard_order": "text"}
    with scratch_dir(folder.parent, f".{folder.name}.building-") as staging:
        if (source / "img_emb").is_dir():
            shards = Shards(source)
            shards.check_metadata()
            notes["embeddings"] = str(source)
            (staging / "metadata").mkdir()
            for number, path in enumerate(metadata_files(source)):
                shutil.copy(path, staging / "metadata" / f"metadata_{number:06d}.parquet")
        elif model is None:
            raise DgsplitsError(f"{corpus} has no img_emb folder. To index its images, choose a --model.")
        else:
            embedder = load_embedder(fspath(model))
            shards = embed_folder(source, embedder, staging)
            notes["weights_digest"] = embedder.engine.model.weights_digest
        _fill(faiss, shards, staging / "image.index")
        index = IndexFolder(staging).index
        reached = _tune(index, shards, recall)
        notes |= {"rows": shards.size, "lists": index.nlist, "recall": reached, "probes": index.nprobe}
        faiss.write_index(index, str(staging / "image.index" / "populated.index"))
        write_json(staging / NOTES_FILE, notes)
        staging.replace(folder)
    return notes


def _fill(faiss: Any, shards: Shards, folder: Path) -> None:
    from faiss.contrib.ondisk import merge_ondisk

    lists = max(1, min(round(shards.size**0.5), shards.size // _TRAINING_ROWS_PER_LIST))
    index = faiss.index_factory(shards.width, f"IVF{lists},Flat", faiss.METRIC_INNER_PRODUCT)
    index.cp.min_points_per_centroid = 1
    training_rows = min(shards.size, lists * _TRAINING_ROWS_PER_LIST)
    sample = np.random.default_rng(0).choice(shards.size, training_rows, replace=False)
    index.train(shards.take(np.sort(sample)))
    folder.mkdir()
    parts: list[Path] = []
    start = 0
    with progress("Indexing", shards.size, "row") as bar:
        for block in shards.blocks():
            index.add_with_ids(block, np.arange(start, start + len(block)))
            parts.append(folder / f"part-{len(parts)}.index")
            faiss.write_index(index, str(parts[-1]))
            index.reset()
            start += len(block)
            bar.update(len(block))
    with without_chatter():
        merge_ondisk(index, [str(part) for part in parts], str(folder / "merged_index.ivfdata"))
    faiss.write_index(index, str(folder / "populated.index"))
    for part in parts:
        part.unlink()


def _tune(index: Any, shards: Shards, wanted: float) -> float:
    """Raise the probes until the recall is reached. A row finds itself first, so its second result is what counts."""
    rows = np.random.default_rng(1).choice(shards.size, min(shards.size, _RECALL_QUERIES), replace=False)
    queries = shards.take(rows)
    truth = exact_search(queries, shards.blocks(), k=2)[0][:, 1]
    index.nprobe = 1
    while True:
        found = float(np.mean(index.search(queries, 2)[0][:, 1] >= truth - 1e-5))
        if found >= wanted or index.nprobe >= index.nlist:
            return found
        index.nprobe = min(index.nlist, max(index.nprobe + 1, round(1.3 * index.nprobe)))
