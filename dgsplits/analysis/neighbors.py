"""Perceptual similarity: the cosine to the nearest image in a pretraining corpus, or in the source domains."""

from dataclasses import dataclass
from os import fspath
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from dgsplits._utils.figure_style import panels, short_names, styled
from dgsplits._utils.files import PathLike, scratch_dir
from dgsplits._utils.vectors import unit
from dgsplits.analysis.corpus.index_folder import read_notes
from dgsplits.analysis.corpus.locate import Corpus, open_corpus
from dgsplits.analysis.corpus.search import Neighbors, check_width
from dgsplits.analysis.corpus.service import Service
from dgsplits.analysis.distances import median_distance, mmd
from dgsplits.analysis.figures import add_legend, axis_label
from dgsplits.analysis.finding import Finding
from dgsplits.analysis.image_features import ImageFeatures
from dgsplits.building.revision import next_version
from dgsplits.errors import DgsplitsError
from dgsplits.release.read import Release, ReleaseLike, as_release

_LARGEST_COMPRESSED_COSINE = 1.25
_COSINES_AT_ONCE = 2**26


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
    """Write the release's next version, with each image's nearest neighbour.

    Args:
        release: A release, its folder, or its name.
        out: The folder to write.
        corpus: Add `perceptual_similarity` and `neighbor_id`, from a folder of images, a clip-retrieval embedding or
            index folder, or the URL of a clip-retrieval service.
        sources: Add `source_similarity`, the cosine to the nearest image of another domain.
        model: The model that embedded the corpus. By default, the one that scored the release, whose stored
            embeddings serve if it has them.
        index_name: Which of a service's indices to search.
        timeout: How many seconds to wait for a service's answer.
        images: Your copy of the images, for a release with neither pixels nor embeddings.
        version: `X.Y.Z`. By default, the next minor version.

    Returns:
        The new `release`, and a `finding` with each domain's mean similarities and MMD.

    Example:
        >>> dgsplits.analysis.similarity("releases/pacs", "releases/pacs-near", sources=True).finding.table
    """
    old = as_release(release)
    _check_request(old, corpus is not None, sources)
    features = ImageFeatures(old, model, "--model")
    rows = []
    with next_version(old, out, version, images) as revision, scratch_dir() as scratch:
        methods = revision.manifest.methods
        where = None if corpus is None else fspath(corpus)
        searcher = None if where is None else open_corpus(where, features, scratch, index_name, timeout)
        for name, table in revision.tables.items():
            read = revision.pixels[name]
            if searcher and not isinstance(searcher, Service):  # on one image, before the long work
                check_width(searcher.width, features.of(name, table.head(1), read).shape[1])
            queries = unit(features.of(name, table, read, f"Encoding {name}"))
            found = None
            if searcher and where:
                found = _search(searcher, queries)
                cosines = pl.Series(found.similarities.clip(-1, 1), dtype=pl.Float32)
                table = table.with_columns(perceptual_similarity=cosines, neighbor_id=pl.Series(found.ids))
                methods[f"perceptual_similarity of {name}"] = _describe(searcher, where, features) | found.settings
            if sources:
                table = table.with_columns(source_similarity=_source_similarity(name, queries, table["domain"]))
                methods["source_similarity"] = {"model": features.model_name}
            revision.tables[name] = table
            rows += _describe_domains(name, table, queries, found)
        return SimilarityResult(revision.write(), _finding(rows))


def _check_request(release: Release, has_corpus: bool, sources: bool) -> None:
    if not has_corpus and not sources:
        raise DgsplitsError(
            "Give --corpus, --sources or both. There is no default corpus: LAION's public service is down."
        )
    rule = release.manifest.thresholds
    is_written = {"perceptual_similarity": has_corpus, "source_similarity": sources}
    if rule and is_written.get(rule.column):
        raise DgsplitsError(f"{release.name} is split by {rule.column}, which would change. Start from its parent.")


def _search(corpus: Corpus, queries: np.ndarray) -> Neighbors:
    found = corpus.search(queries)
    largest = np.abs(found.similarities).max()
    if np.isnan(largest) or largest > _LARGEST_COMPRESSED_COSINE:
        raise DgsplitsError(
            f"The corpus gives a similarity of {largest:.3g}, which is no cosine. Index vectors of unit length."
        )
    return found


def _describe(corpus: Corpus, where: str, features: ImageFeatures) -> dict[str, Any]:
    """A release may be published, so it names the corpus without the user's folders or password."""
    if isinstance(corpus, Service):
        name = corpus.host
        claimed_model = None
    else:
        name = Path(where).resolve().name
        claimed_model = read_notes(corpus.folder).get("model")
    return {
        "corpus": name,
        "said_to_be_embedded_by": claimed_model or features.model_name,
        "queries_embedded_by": features.model_name,
    }


def _source_similarity(name: str, queries: np.ndarray, domains: pl.Series) -> np.ndarray:
    if domains.n_unique() < 2:
        raise DgsplitsError(f"{name} has one domain, so --sources has nothing to compare it with.")
    cosines = np.empty(len(queries), np.float32)
    for domain in domains.unique():
        is_own = (domains == domain).to_numpy()
        others = queries[~is_own]
        block_count = 1 + int(is_own.sum()) * len(others) // _COSINES_AT_ONCE
        for block in np.array_split(np.flatnonzero(is_own), block_count):
            cosines[block] = (queries[block] @ others.T).max(1)
    return cosines.clip(-1, 1)


def _describe_domains(name: str, table: pl.DataFrame, queries: np.ndarray, found: Neighbors | None) -> list[dict]:
    bandwidth = median_distance(queries)

    def distance(first: np.ndarray, second: np.ndarray) -> float | None:
        return mmd(first, second, bandwidth) if min(len(first), len(second)) > 1 else None

    rows = []
    for domain in table["domain"].unique().sort():
        is_own = (table["domain"] == domain).to_numpy()
        row: dict[str, Any] = {"config": name, "domain": domain}
        for column in ("perceptual_similarity", "source_similarity"):
            if column in table:
                row[f"mean_{column}"] = table[column].filter(is_own).mean()
        row["mmd_to_sources"] = distance(queries[is_own], queries[~is_own])
        row["mmd_to_neighbors"] = None
        if found and found.vectors is not None:
            row["mmd_to_neighbors"] = distance(queries[is_own], found.vectors[is_own])
        rows.append(row)
    return rows


@styled
def _finding(rows: list[dict]) -> Finding:
    table = pl.DataFrame(rows, schema_overrides={"mmd_to_sources": pl.Float64, "mmd_to_neighbors": pl.Float64})
    figure, (panel,) = panels(size=(5.5, 1.5 + 0.35 * min(len(rows), 40)))
    places = np.arange(len(table))
    handles = {}
    for column, offset in (("mmd_to_neighbors", -0.2), ("mmd_to_sources", 0.2)):
        handles[axis_label(column)] = panel.barh(places + offset, table[column].to_numpy(), 0.4)
    panel.set_yticks(places, short_names([f"{row['config']}/{row['domain']}" for row in rows], 60))
    panel.set_xlabel(axis_label("mmd"))
    add_legend(figure, handles)
    notes = []
    if table["mmd_to_neighbors"].is_null().all():
        notes.append("mmd_to_neighbors needs the corpus's own embeddings.")
    return Finding("similarity", table, figure, notes)
