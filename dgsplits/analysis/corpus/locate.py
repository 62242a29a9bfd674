"""Tell which kind of corpus a user means, and open it."""

import logging
from pathlib import Path

from dgsplits.analysis.corpus.image_folder import embed_folder
from dgsplits.analysis.corpus.index_folder import IndexFolder, read_notes
from dgsplits.analysis.corpus.search import load_faiss
from dgsplits.analysis.corpus.service import Service
from dgsplits.analysis.corpus.shards import Shards
from dgsplits.analysis.image_features import ImageFeatures
from dgsplits.errors import DgsplitsError

logger = logging.getLogger(__name__)
Corpus = Service | IndexFolder | Shards


def open_corpus(where: str, features: ImageFeatures, scratch: Path, index_name: str | None, timeout: float) -> Corpus:
    if where.startswith(("http://", "https://")):
        return Service(where, index_name, timeout)
    if index_name:
        raise DgsplitsError("--index-name chooses among a service's indices, and --corpus is not a URL.")
    load_faiss()
    folder = Path(where).expanduser()
    if not folder.is_dir():
        raise DgsplitsError(f"--corpus {where} is neither a folder nor the URL of a clip-retrieval service.")
    _check_model(folder, features)
    if (folder / "image.index").exists():
        return IndexFolder(folder)
    if (folder / "img_emb").is_dir():
        return Shards(folder)
    return embed_folder(folder, features.embedder, scratch)


def _check_model(folder: Path, features: ImageFeatures) -> None:
    notes = read_notes(folder)
    own = features.model_name
    if "weights_digest" in notes:
        if notes["weights_digest"] != features.weights_digest:
            raise DgsplitsError(f"{folder} was embedded by {notes['model']}, not {own}. Name that model with --model.")
    elif notes.get("model") not in (None, own):
        logger.warning("%s is said to be embedded by %s, and the images are by %s.", folder, notes["model"], own)
