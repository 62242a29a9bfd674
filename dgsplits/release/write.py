"""Write tables, and the images that go with them, as a release."""

from collections.abc import Callable, Iterator, Mapping
from itertools import groupby
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from tqdm import tqdm

from dgsplits import __version__
from dgsplits._utils.files import PathLike, file_digest, write_json
from dgsplits._utils.workers import progress
from dgsplits.release.card import render_card
from dgsplits.release.manifest import (
    CARD_FILE,
    MANIFEST_FILE,
    ConfigInfo,
    DatasetInfo,
    Manifest,
    config_digest,
    rows_digest,
)
from dgsplits.release.read import Release
from dgsplits.release.schema import CLASS_COLUMNS, IMAGE_TYPE, features, ordered_columns
from dgsplits.release.staging import staged
from dgsplits.splits.cwdg import split_of_assignment
from dgsplits.splits.rule import split_of_subset
from dgsplits.splits.scores import class_indices

Reader = Callable[[str], bytes]
SHARD_BYTES = 500 * 2**20
_ROW_GROUP_BYTES = 32 * 2**20
_SPLIT_ORDER = ("ip", "oop", "dropped", "train", "test")


def write_release(
    out: PathLike, manifest: Manifest, tables: Mapping[str, pl.DataFrame], readers: Mapping[str, Reader] | None
) -> Release:
    """`tables` and `readers` are by dataset. The manifest's files, counts and digests are filled in here."""
    manifest = manifest.model_copy(deep=True, update={"files": {}, "images": readers is not None})
    manifest.dgsplits_version = __version__
    with staged(out) as folder:
        for name, dataset in manifest.datasets.items():
            table = tables[name].sort("id")
            dataset.columns = ordered_columns(table.columns, manifest.images)
            dataset.rows_digest = rows_digest(table)
            configs = [config for config in manifest.configs.values() if config.dataset == name]
            for path in _write_dataset(folder, name, table, dataset, configs, readers[name] if readers else None):
                manifest.files[path] = file_digest(folder / path)
        (folder / CARD_FILE).write_text(render_card(manifest, tables), encoding="utf-8")
        write_json(folder / MANIFEST_FILE, manifest.model_dump(mode="json"))
    return Release(out)


def split_of(config: ConfigInfo) -> pl.Expr:
    return split_of_assignment(config.assignment) if config.assignment else split_of_subset()


def _write_dataset(
    folder: Path, name: str, table: pl.DataFrame, dataset: DatasetInfo, configs: list[ConfigInfo], read: Reader | None
) -> list[str]:
    """Rows that fall in the same split under every config share files, so no image is stored twice."""
    for config in configs:
        placed = table.with_columns(split=split_of(config))
        counts = dict(placed["split"].value_counts().rows())
        config.counts = {split: counts[split] for split in _SPLIT_ORDER if split in counts}
        config.splits = {split: [] for split in config.counts}
        config.digest = config_digest(placed)
    places = table.select(pl.concat_str(map(split_of, configs), separator=",")).to_series()
    (folder / "data" / name).mkdir(parents=True)
    written, schema = [], features(dataset.columns, dataset.classes).arrow_schema
    with progress(f"Writing {name}", len(table)) as bar:
        for number, place in enumerate(places.unique().sort()):
            stem = f"data/{name}/{place if len(configs) == 1 else f'group{number:03d}'}"
            paths = _write_shards(
                folder, stem, schema, _row_groups(table.filter(places == place), dataset, schema, read, bar)
            )
            for config, split in zip(configs, place.split(","), strict=True):
                config.splits[split] += paths
            written += paths
    return written


def _write_shards(folder: Path, stem: str, schema: pa.Schema, row_groups: Iterator[pa.Table]) -> list[str]:
    def numbered() -> Iterator[tuple[int, pa.Table]]:
        shard = size = 0
        for group in row_groups:
            if size and size + group.nbytes > SHARD_BYTES:
                shard, size = shard + 1, 0
            size += group.nbytes
            yield shard, group

    paths, scalars = [], [name for name in schema.names if name != "image"]
    options = {"use_dictionary": scalars, "write_statistics": scalars, "write_page_index": True}
    for shard, groups in groupby(numbered(), key=lambda pair: pair[0]):
        paths.append(f"{stem}-{shard:05d}.parquet")
        with pq.ParquetWriter(folder / paths[-1], schema, **options) as writer:
            for _, group in groups:
                writer.write_table(group)
    return paths


def _row_groups(
    rows: pl.DataFrame, dataset: DatasetInfo, schema: pa.Schema, read: Reader | None, bar: tqdm
) -> Iterator[pa.Table]:
    rows = rows.with_columns(
        pl.Series(name, class_indices(rows[name], dataset.classes)) for name in CLASS_COLUMNS if name in rows
    )
    for some in rows.iter_slices(1000 if read else 100_000):
        start = 0
        for images in _image_groups(some["sha256"], read) if read else [None]:
            part = some.slice(start, len(images) if images else None)
            columns = {name: part[name].to_arrow() for name in dataset.columns if name != "image"}
            if images:
                columns["image"] = pa.array([{"bytes": data, "path": None} for data in images], IMAGE_TYPE)
            yield pa.table({name: columns[name] for name in dataset.columns}).cast(schema)
            start += len(part)
            bar.update(len(part))


def _image_groups(digests: pl.Series, read: Reader) -> Iterator[list[bytes]]:
    images: list[bytes] = []
    size = 0
    for digest in digests:
        if size > _ROW_GROUP_BYTES:
            yield images
            images, size = [], 0
        images.append(read(digest))
        size += len(images[-1])
    yield images
