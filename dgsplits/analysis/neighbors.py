"""Perceptual similarity: the cosine to the nearest image in a pretraining corpus, or in the source domains."""

import logging
from dataclasses import dataclass
from os import fspath
from pathlib import Path

import numpy as np
import polars as pl

from dgsplits._utils.files import PathLike, scratch_dir
from dgsplits.analysis.corpus.image_folder import embed_folder
from dgsplits.analysis.corpus.index_folder import IndexFolder, read_notes
from dgsplits.analysis.corpus.search import Neighbors, check_width, exact_search, load_faiss
from dgsplits.analysis.corpus.service import Service
from dgsplits.analysis.corpus.shards import Shards
from dgsplits.analysis.distances import median_distance, mmd
from dgsplits.analysis.finding import Finding, add_legend, panels, styled
from dgsplits.building.features import release_embedder
from dgsplits.building.revision import next_version
from dgsplits.encoders.embed import Embedder, unit
from dgsplits.encoders.engine import Engine
from dgsplits.encoders.load import load_model
from dgsplits.errors import DgsplitsError
from dgsplits.release.read import Release, ReleaseLike, as_release

logger = logging.getLogger(__name__)
_LARGEST_COMPRESSED_COSINE = 1.25


@dataclass(frozen=True)
class SimilarityResult:
    release: Release
    finding: Finding  # by domain: mean similarities, and MMD to the neighbours and to the other domains


def similarity(
    release: ReleaseLike,
    out: PathLike,
    *,
    corpus: PathLike | None = None,
    sources: bool = False,
    model: PathLike | None = None,
    index_name: str | None = None,
    timeout: float = 30.0,
    images: PathLike | None = None,
    version: str | None = None,
) -> SimilarityResult:
    """Write the release's next version with each image's nearest neighbour.

    `corpus` adds `perceptual_similarity` and `neighbor_id`. It is a folder of images, a clip-retrieval embedding
    or index folder, or the URL of a clip-retrieval service. `sources` adds `source_similarity`, to the other
    domains. `model` must be the one that embedded the corpus; by default, the one that scored the release.
    """
    old = as_release(release)
    if corpus is None and not sources:
        raise DgsplitsError(
            "Give --corpus, --sources or both. There is no default corpus: LAION's public service is down."
        )
    rule = old.manifest.thresholds
    is_written = {"perceptual_similarity": corpus is not None, "source_similarity": sources}
    if rule and is_written.get(rule.column):
        raise DgsplitsError(f"{old.name} is split by {rule.column}, which would change. Start from its parent.")
    with next_version(old, out, version, images) as revision, scratch_dir() as scratch:
        manifest, tables, pixels = revision.manifest, revision.tables, revision.pixels
        embedder = Embedder(Engine(load_model(fspath(model)))) if model else release_embedder(old)
        made_by = embedder.engine.model.describe()
        rows = []
        searcher = _open_corpus(fspath(corpus), embedder, scratch, index_name, timeout) if corpus else None
        for name, table in tables.items():
            digests, found = table["sha256"].to_list(), None
            if isinstance(searcher, Shards | IndexFolder):
                check_width(searcher.width, embedder.all(digests[:1], pixels[name]).shape[1])
            queries = unit(embedder.all(digests, pixels[name], f"Encoding {name}"))
            if searcher and corpus:
                found = searcher.search(queries)
                if not (largest := np.abs(found.similarities).max()) <= _LARGEST_COMPRESSED_COSINE:
                    raise DgsplitsError(
                        f"The corpus gives a similarity of {largest:.3g}, which is no cosine. "
                        "Index vectors of unit length."
                    )
                claimed = None if isinstance(searcher, Service) else read_notes(searcher.folder).get("model")
                table = table.with_columns(
                    perceptual_similarity=pl.Series(found.similarities.clip(-1, 1), dtype=pl.Float32),
                    neighbor_id=pl.Series(found.ids),
                )
                where = searcher.host if isinstance(searcher, Service) else Path(corpus).resolve().name
                manifest.methods[f"perceptual_similarity of {name}"] = {
                    "corpus": where,
                    "said_to_be_embedded_by": claimed or made_by["name"],
                    "queries_embedded_by": made_by["name"],
                    **found.settings,
                }
            if sources:
                table = table.with_columns(
                    source_similarity=_source_similarity(name, queries, table["domain"].to_numpy())
                )
                manifest.methods["source_similarity"] = {"model": made_by["name"]}
            tables[name] = table
            rows += _describe_domains(name, table, queries, found)
        return SimilarityResult(revision.write(), _finding(rows))


@styled
def near_duplicates(release: ReleaseLike, *, config: str | None = None, threshold: float = 0.95) -> Finding:
    """The images whose neighbour in the corpus has a cosine of at least `threshold`, closest first."""
    opened = as_release(release)
    table = opened.table(config)
    if "perceptual_similarity" not in table:
        raise DgsplitsError(f"{opened.name} has no perceptual_similarity. Add it with `dgsplits similarity --corpus`.")
    if not -1 <= threshold <= 1:
        raise DgsplitsError(f"--threshold {threshold} is a cosine, so it must lie between -1 and 1.")
    least = min(threshold, 1 - 1e-5)  # an exact copy's cosine can round to just under 1
    close = table.filter(pl.col("perceptual_similarity") >= least).sort(
        "perceptual_similarity", "id", descending=[True, False]
    )
    figure, (panel,) = panels()
    panel.hist(table["perceptual_similarity"], 50, log=True)
    panel.axvline(threshold, color="C3")
    panel.set(xlabel="perceptual_similarity", ylabel="images")
    note = f"{len(close):,} of {len(table):,} images reach {threshold}. The right threshold depends on the model."
    return Finding("near_duplicates", close.select("id", "neighbor_id", "perceptual_similarity"), figure, [note])


def _open_corpus(
    where: str, embedder: Embedder, scratch: Path, index_name: str | None, timeout: float
) -> Service | IndexFolder | Shards:
    if where.startswith(("http://", "https://")):
        return Service(where, index_name, timeout)
    if index_name:
        raise DgsplitsError("--index-name chooses among a service's indices, and --corpus is not a URL.")
    load_faiss()
    folder = Path(where).expanduser()
    if not folder.is_dir():
        raise DgsplitsError(f"--corpus {where} is neither a folder nor the URL of a clip-retrieval service.")
    notes, model = read_notes(folder), embedder.engine.model
    if notes.get("weights_digest", model.weights_digest) != model.weights_digest:
        raise DgsplitsError(
            f"{where} was embedded by {notes['model']}, not {model.name}. Name that model with --model."
        )
    if "weights_digest" not in notes and notes.get("model") not in (None, model.name):
        logger.warning("%s is said to be embedded by %s, and the images are by %s.", where, notes["model"], model.name)
    if (folder / "image.index").exists():
        return IndexFolder(folder)
    return Shards(folder) if (folder / "img_emb").is_dir() else embed_folder(folder, embedder, scratch)


def _source_similarity(name: str, queries: np.ndarray, domains: np.ndarray) -> np.ndarray:
    names, cosines = np.unique(domains), np.empty(len(queries), np.float32)
    if len(names) < 2:
        raise DgsplitsError(f"{name} has one domain, so --sources has nothing to compare it with.")
    for domain in names:
        others = (queries[domains == other] for other in names if other != domain)
        cosines[domains == domain] = exact_search(queries[domains == domain], others)[0][:, 0].clip(-1, 1)
    return cosines


def _describe_domains(name: str, table: pl.DataFrame, queries: np.ndarray, found: Neighbors | None) -> list[dict]:
    bandwidth, rows = median_distance(queries), []
    for domain in table["domain"].unique().sort():
        own = (table["domain"] == domain).to_numpy()
        sides = {
            "mmd_to_sources": queries[~own],
            "mmd_to_neighbors": found.vectors[own] if found and found.vectors is not None else [],
        }
        means = {
            f"mean_{c}": table.filter(own)[c].mean()
            for c in ("perceptual_similarity", "source_similarity")
            if c in table
        }
        distances = {
            key: mmd(queries[own], np.asarray(side), bandwidth) if min(own.sum(), len(side)) > 1 else None
            for key, side in sides.items()
        }
        rows.append({"config": name, "domain": domain, **means, **distances})
    return rows


@styled
def _finding(rows: list[dict]) -> Finding:
    table = pl.DataFrame(rows, schema_overrides={"mmd_to_sources": pl.Float64, "mmd_to_neighbors": pl.Float64})
    figure, (panel,) = panels(size=(5.5, 1.5 + 0.35 * min(len(rows), 40)))
    places = np.arange(len(table))
    handles = {
        column: panel.barh(places + offset, table[column].to_numpy(), 0.4)
        for column, offset in (("mmd_to_neighbors", -0.2), ("mmd_to_sources", 0.2))
    }
    panel.set_yticks(places, [f"{row['config']}/{row['domain']}" for row in rows])
    panel.set_xlabel("squared MMD")
    add_legend(figure, handles)
    return Finding(
        "similarity",
        table,
        figure,
        ["mmd_to_neighbors needs the corpus's own embeddings."] * table["mmd_to_neighbors"].is_null().all(),
    )
