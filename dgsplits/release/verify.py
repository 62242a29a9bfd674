"""Check that a release is what its manifest says."""

import logging
from collections.abc import Iterator
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq
import yaml

from dgsplits._utils.files import bytes_digest, file_digest
from dgsplits.errors import DgsplitsError, examples
from dgsplits.release.card import card_header
from dgsplits.release.manifest import CARD_FILE, MANIFEST_FILE, DatasetInfo, Manifest, config_digest
from dgsplits.release.pixels.packed import stored_images
from dgsplits.release.read import Release, ReleaseLike, as_release
from dgsplits.release.schema import COLUMNS, NULLABLE, arrow_types, stored_classes
from dgsplits.release.write import split_of
from dgsplits.splits.rule import ADOPTED_SUBSETS

logger = logging.getLogger(__name__)


def verify(release: ReleaseLike) -> Release:
    """Check a release's files, card, rows and embeddings against its manifest, and its subsets against its rule.

    Args:
        release: A `Release`, a folder, a built-in name or `org/name[@version]`.

    Returns:
        The release, if it is sound. Otherwise a `DgsplitsError` names each file or row at fault.

    Example:
        >>> dgsplits.verify("releases/pacs").version
        '1.0.0'
    """
    opened = as_release(release)
    # Each stage reads what the one before has shown to be safe to read.
    for stage in (_column_faults, _stored_faults, _all_row_faults, _embedding_faults):
        if faults := list(stage(opened)):
            raise DgsplitsError(f"{opened.name} is not sound:" + "".join(f"\n  {fault}" for fault in faults))
    if (opened.manifest.preprocessing or {}).get("decoded_and_resized_on") == "cuda":
        logger.warning(
            "%s was scored through a JPEG decoder on the GPU, which can corrupt images in silence. Build it again.",
            opened.name,
        )
    return opened


def _column_faults(release: Release) -> Iterator[str]:
    rule = release.manifest.thresholds
    for name, dataset in release.manifest.datasets.items():
        if rule and (absent := sorted(set(rule.columns) - set(dataset.columns))):
            yield f"{MANIFEST_FILE}: {name} lacks the column {examples(absent)}, which its rule needs"
        if unknown := sorted(set(dataset.columns) - set(COLUMNS) - set(dataset.kept_columns)):
            yield f"{MANIFEST_FILE}: {name} has the unknown column {examples(unknown)}"


def _stored_faults(release: Release) -> Iterator[str]:
    manifest = release.manifest
    for name, dataset in manifest.datasets.items():
        files = release.data_files(name)
        for file, path in zip(files, release.local_paths(files), strict=True):
            if fault := _file_fault(path, manifest.files[file], manifest, dataset):
                yield f"{file}: {fault}"
    for path in sorted((release.folder / "data").rglob("*.parquet")):
        file = path.relative_to(release.folder).as_posix()
        if file not in manifest.files:
            yield f"{file}: not listed in {MANIFEST_FILE}"
    yield from _card_faults(release)


def _file_fault(path: Path, digest: str, manifest: Manifest, dataset: DatasetInfo) -> str | None:
    if not path.is_file():
        return "missing"
    if file_digest(path) != digest:
        return f"its digest is not the one in {MANIFEST_FILE}"
    schema = pq.read_schema(path)
    if [(field.name, field.type) for field in schema] != arrow_types(dataset.columns, manifest.embedding_width):
        return f"its columns or their types are not those in {MANIFEST_FILE}"
    if stored_classes(schema) != dataset.classes:
        return f"its class table is not the one in {MANIFEST_FILE}"
    if manifest.images:
        # A lossless copy stands in for some originals, and has another digest.
        odd = [sha for sha, data in stored_images(path) if bytes_digest(data) != sha and data[:4] != b"\x89PNG"]
        if odd:
            return f"the image does not match its sha256 in {examples(odd, 2)}"
    return None


def _card_faults(release: Release) -> Iterator[str]:
    (path,) = release.local_paths([CARD_FILE])
    try:
        text = "\n" + path.read_text(encoding="utf-8")
        header = yaml.safe_load(text.split("\n---\n")[1])
    except (OSError, IndexError, ValueError, yaml.YAMLError):
        header = None
    expected = card_header(release.manifest)
    for key in ("configs", "dataset_info"):
        if not isinstance(header, dict) or header.get(key) != expected[key]:
            yield f"{CARD_FILE}: `{key}` is missing or differs from {MANIFEST_FILE}, so load_dataset would too"


def _embedding_faults(release: Release) -> Iterator[str]:
    try:
        release.dataset_embeddings()
    except DgsplitsError as error:
        yield str(error).partition(" Run `dgsplits verify`")[0]


def _all_row_faults(release: Release) -> Iterator[str]:
    for config in release.configs:
        for fault in _row_faults(release, config):
            yield f"{config}: {fault}"


def _row_faults(release: Release, config: str) -> Iterator[str]:
    info = release.manifest.configs[config]
    table = release.unchecked_table(config)
    required = [column for column in table.columns if column in COLUMNS and column not in NULLABLE]
    has_null = pl.any_horizontal(pl.col(required).is_null())
    has_nan = pl.any_horizontal(False, pl.col(pl.Float32).is_nan())
    checks = {
        "a value is missing": has_null | has_nan,
        "the id is repeated within a split": pl.struct("id", "split").is_duplicated(),
        "the row is in two splits": pl.col("split").n_unique().over("id") > 1,
        "the row is in the wrong split": pl.col("split") != split_of(info),
    }
    rule = release.manifest.thresholds
    if rule:
        checks["the subset does not follow from the recorded rule"] = pl.col("subset") != rule.apply(table)["subset"]
    elif "subset" in table:
        checks["the subset is not one that an adopted split has"] = ~pl.col("subset").is_in(ADOPTED_SUBSETS)
    for fault, condition in checks.items():
        ids = table.filter(condition)["id"].unique(maintain_order=True)
        if len(ids):
            yield f"{fault}: {examples(ids)}"
    counts = dict(table["split"].value_counts().rows())
    if counts != info.counts:
        yield f"the splits hold {counts}, but {MANIFEST_FILE} records {info.counts}"
    if config_digest(table) != info.digest:
        yield f"the rows do not match their digest in {MANIFEST_FILE}"
