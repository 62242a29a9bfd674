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
from dgsplits.analysis.corpus.shards import Shards, metadata_files, row_names
from dgsplits.errors import DgsplitsError

_TRAINING_ROWS_PER_LIST = 40
_RECALL_QUERIES = 1000


def index_corpus(
    corpus: PathLike, out: PathLike, *, model: PathLike | None = None, recall: float = 0.97
) -> dict[str, Any]:
    """Index a folder of images, or clip-retrieval's embedding folder, into a new index folder.

    `model` embeds the images, or is recorded as the maker of the embeddings. The index probes as few lists as
    give `recall` (top-1, against exact search) on corpus rows searching for each other. Returns what it recorded.
    """
    faiss, source, folder = load_faiss(), Path(corpus).expanduser().resolve(), Path(out).expanduser().resolve()
    if not 0 < recall <= 1:
        raise DgsplitsError("--recall must be above 0 and at most 1.")
    if not source.is_dir():
        raise DgsplitsError(f"The corpus {corpus} is not a folder.")
    if folder.is_file() or any(folder.glob("*")):
        raise DgsplitsError(f"--out {out} is not empty. Choose a new or empty folder.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    notes: dict[str, Any] = {"model": model and fspath(model)}
    with scratch_dir(folder.parent, f".{folder.name}.building-") as staging:
        if (source / "img_emb").is_dir():
            shards, notes["embeddings"] = Shards(source), str(source)
            row_names(source, np.zeros(0, int), shards.size)
            (staging / "metadata").mkdir()
            for path in metadata_files(source):
                shutil.copy(path, staging / "metadata")
        elif model is None:
            raise DgsplitsError(f"{corpus} has no img_emb folder. To index its images, choose a --model.")
        else:
            from dgsplits.encoders.embed import Embedder
            from dgsplits.encoders.engine import Engine
            from dgsplits.encoders.load import load_model

            embedder = Embedder(Engine(load_model(fspath(model))))
            shards, notes["weights_digest"] = (
                embed_folder(source, embedder, staging),
                embedder.engine.model.weights_digest,
            )
        _fill(faiss, shards, staging / "image.index")
        index = IndexFolder(staging).index
        notes |= {
            "rows": shards.size,
            "lists": index.nlist,
            "recall": _tune(index, shards, recall),
            "probes": index.nprobe,
        }
        faiss.write_index(index, str(staging / "image.index" / "populated.index"))
        write_json(staging / NOTES_FILE, notes)
        staging.replace(folder)
    return notes


def _fill(faiss: Any, shards: Shards, folder: Path) -> None:
    from faiss.contrib.ondisk import merge_ondisk

    lists = max(1, min(round(shards.size**0.5), shards.size // _TRAINING_ROWS_PER_LIST))
    index = faiss.index_factory(shards.width, f"IVF{lists},Flat", faiss.METRIC_INNER_PRODUCT)
    index.cp.min_points_per_centroid = 1
    sample = np.random.default_rng(0).choice(
        shards.size, min(shards.size, lists * _TRAINING_ROWS_PER_LIST), replace=False
    )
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
    while (
        found := float(np.mean(index.search(queries, 2)[0][:, 1] >= truth - 1e-5))
    ) < wanted and index.nprobe < index.nlist:
        index.nprobe = min(index.nlist, max(index.nprobe + 1, round(1.3 * index.nprobe)))
    return found
