"""Write tables, and the images that go with them, as a release."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from tqdm import tqdm

from dgsplits import __version__
from dgsplits._utils.files import PathLike, file_digest, write_json
from dgsplits._utils.workers import progress
from dgsplits.release.card import render_card
from dgsplits.release.embeddings import (
    EMBEDDING,
    Embeddings,
    class_file,
    embeddings_digest,
    half_precision,
    to_arrow,
    write_classes,
)
from dgsplits.release.local_models import remember_local_paths, without_local_paths
from dgsplits.release.manifest import (
    CARD_FILE,
    FORMAT_VERSION,
    MANIFEST_FILE,
    ConfigInfo,
    EmbeddingInfo,
    Manifest,
    config_digest,
    rows_digest,
)
from dgsplits.release.read import Release
from dgsplits.release.schema import CLASS_COLUMNS, IMAGE_TYPE, LARGE_COLUMNS, features, ordered_columns
from dgsplits.release.staging import staged
from dgsplits.splits.cwdg import split_of_assignment
from dgsplits.splits.rule import split_of_subset
from dgsplits.splits.scores import class_indices

Reader = Callable[[str], bytes]
SHARD_BYTES = 500 * 2**20
_ROW_GROUP_BYTES = 32 * 2**20
_ROW_NUMBER = "__row_number__"
_SPLIT_ORDER = ("ip", "oop", "dropped", "train", "test")


def write_release(
    out: PathLike,
    manifest: Manifest,
    tables: Mapping[str, pl.DataFrame],
    readers: Mapping[str, Reader] | None,
    embeddings: Mapping[str, Embeddings] | None = None,
) -> Release:
    """`tables`, `readers` and `embeddings` are by dataset. The manifest's files, counts and digests are filled in."""
    changes = {
        "format_version": FORMAT_VERSION,
        "dgsplits_version": __version__,
        "images": readers is not None,
        "embeddings": None,
        "files": {},
    }
    manifest = manifest.model_copy(deep=True, update=changes)
    with staged(out) as folder:
        for name, dataset in manifest.datasets.items():
            table = tables[name].sort("id")
            dataset.rows_digest = rows_digest(table)
            dataset.embeddings_digest = None
            vectors = _record_embeddings(folder, manifest, name, embeddings[name]) if embeddings else None
            read = readers[name] if readers else None
            for path in _write_dataset(folder, manifest, name, table, _LargeColumns(read, vectors)):
                manifest.files[path] = file_digest(folder / path)
        remember_local_paths(manifest)
        manifest = without_local_paths(manifest)
        (folder / CARD_FILE).write_text(render_card(manifest, tables), encoding="utf-8")
        write_json(folder / MANIFEST_FILE, manifest.model_dump(mode="json"))
    return Release(out)


def split_of(config: ConfigInfo) -> pl.Expr:
    return split_of_assignment(config.assignment) if config.assignment else split_of_subset()


@dataclass(frozen=True)
class _LargeColumns:
    read_image: Reader | None
    embeddings: np.ndarray | None  # in the order of the ids

    @property
    def names(self) -> list[str]:
        origins = {"image": self.read_image, EMBEDDING: self.embeddings}
        return [name for name, origin in origins.items() if origin is not None]


def _record_embeddings(folder: Path, manifest: Manifest, name: str, embedded: Embeddings) -> np.ndarray:
    """Write the classes' embeddings, and give back those of the images as they are to be stored."""
    images = half_precision(embedded.images)
    dataset = manifest.datasets[name]
    write_classes(folder / class_file(name), dataset.classes, embedded.classes)
    manifest.files[class_file(name)] = file_digest(folder / class_file(name))
    manifest.embeddings = EmbeddingInfo(width=images.shape[1], logit_scale=embedded.logit_scale)
    dataset.embeddings_digest = embeddings_digest(images)
    return images


def _write_dataset(folder: Path, manifest: Manifest, name: str, table: pl.DataFrame, large: _LargeColumns) -> list[str]:
    """Rows that fall in the same split under every config share files, so no image is stored twice."""
    assert large.embeddings is None or len(large.embeddings) == len(table)
    dataset = manifest.datasets[name]
    dataset.columns = ordered_columns([*table.columns, *large.names], dataset.kept_columns)
    schema = features(dataset.columns, dataset.classes, manifest.embedding_width).arrow_schema
    configs = [config for config in manifest.configs.values() if config.dataset == name]
    for config in configs:
        _record_splits(config, table)
    places = table.select(pl.concat_str(map(split_of, configs), separator=",")).to_series()
    indices = [pl.Series(key, class_indices(table[key], dataset.classes)) for key in CLASS_COLUMNS if key in table]
    stored = table.with_columns(indices).with_row_index(_ROW_NUMBER)
    (folder / "data" / name).mkdir(parents=True)
    written = []
    with progress(f"Writing {name}", len(table)) as bar:
        for number, place in enumerate(places.unique().sort()):
            stem = place if len(configs) == 1 else f"group{number:03d}"
            row_groups = _row_groups(stored.filter(places == place), schema, large, bar)
            paths = _write_shards(folder, f"data/{name}/{stem}", schema, row_groups)
            for config, split in zip(configs, place.split(","), strict=True):
                config.splits[split] += paths
            written += paths
    return written


def _record_splits(config: ConfigInfo, table: pl.DataFrame) -> None:
    placed = table.with_columns(split=split_of(config))
    counts = dict(placed["split"].value_counts().rows())
    config.counts = {split: counts[split] for split in _SPLIT_ORDER if split in counts}
    config.splits = {split: [] for split in config.counts}
    config.digest = config_digest(placed)


def _write_shards(folder: Path, stem: str, schema: pa.Schema, row_groups: Iterator[pa.Table]) -> list[str]:
    scalars = [name for name in schema.names if name not in LARGE_COLUMNS]
    options = {"use_dictionary": scalars, "write_statistics": scalars, "write_page_index": True}
    paths = []
    for shard, numbered_groups in groupby(_with_shard_numbers(row_groups), key=itemgetter(0)):
        paths.append(f"{stem}-{shard:05d}.parquet")
        with pq.ParquetWriter(folder / paths[-1], schema, **options) as writer:
            for _, group in numbered_groups:
                writer.write_table(group)
    return paths


def _with_shard_numbers(row_groups: Iterator[pa.Table]) -> Iterator[tuple[int, pa.Table]]:
    shard = 0
    size = 0
    for group in row_groups:
        if size and size + group.nbytes > SHARD_BYTES:
            shard += 1
            size = 0
        size += group.nbytes
        yield shard, group


def _row_groups(rows: pl.DataFrame, schema: pa.Schema, large: _LargeColumns, bar: tqdm) -> Iterator[pa.Table]:
    for part, images in _parts(rows, large):
        columns = {name: part[name].to_arrow() for name in schema.names if name not in LARGE_COLUMNS}
        if images:
            columns["image"] = pa.array([{"bytes": data, "path": None} for data in images], IMAGE_TYPE)
        if large.embeddings is not None:
            columns[EMBEDDING] = to_arrow(large.embeddings[part[_ROW_NUMBER].to_numpy()])
        yield pa.table(columns).select(schema.names).cast(schema)
        bar.update(len(part))


def _parts(rows: pl.DataFrame, large: _LargeColumns) -> Iterator[tuple[pl.DataFrame, list[bytes]]]:
    """The rows of each row group, with their images where those are stored."""
    if large.read_image is None:
        for part in rows.iter_slices(100_000 if large.embeddings is None else 10_000):
            yield part, []
        return
    for some in rows.iter_slices(1000):
        start = 0
        for images in _image_groups(some["sha256"], large.read_image):
            yield some.slice(start, len(images)), images
            start += len(images)


def _image_groups(digests: pl.Series, read: Reader) -> Iterator[list[bytes]]:
    images: list[bytes] = []
    size = 0
    for digest in digests:
        if size > _ROW_GROUP_BYTES:
            yield images
            images = []
            size = 0
        images.append(read(digest))
        size += len(images[-1])
    yield images
